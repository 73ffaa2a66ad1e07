/*
 * fence.h
 *	  Finding a receipt's lane, and refusing a member that no longer holds it.
 */
#ifndef TOPICS_FENCE_H
#define TOPICS_FENCE_H

#include "group/member_store.h"
#include "group/position_store.h"
#include "group/receipt.h"

/* The group that gave out a receipt, open and locked. */
typedef struct ReceiptSource
{
	Topic			 *topic;
	ConsumerGroup	 *group;
	const MemberList *member_list;
} ReceiptSource;

/* One receipt, or several of one lane and lease that cover adjacent offsets. */
typedef struct ReceiptRange
{
	ReceiptSource *source;
	Receipt		   receipt; /* the last of them */
	int64		   from;	/* the first offset that they cover */
} ReceiptRange;

/* Raises 22023. */
extern void invalid_receipt(void) __attribute__((noreturn));

/* Checks a receipt's text and opens its group.  "sources" collects the groups met so far. */
extern ReceiptRange receipt_open(Datum value, List **sources);

/* What the lane's receipts carry as their lease at present. */
extern int32 receipt_lease(const ConsumerGroup *group, const LanePosition *position);

/* These raise TP001 if the lane has another owner, or the receipt's lease has ended. */
extern PositionStore *receipt_lock_lane(const ReceiptRange *range, LanePosition *position);
extern void			  receipt_check_lease(const ReceiptRange *range, const LanePosition *position);

#endif
