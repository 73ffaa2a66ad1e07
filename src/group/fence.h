/*
 * fence.h
 *	  From a receipt to its lane, for the member that still holds it.
 */
#ifndef TOPICS_FENCE_H
#define TOPICS_FENCE_H

#include "group/member_store.h"
#include "group/position_store.h"
#include "group/receipt.h"

/* The group that a receipt names, open and locked. */
typedef struct Issuer
{
	Topic			 *topic;
	ConsumerGroup	 *group;
	const MemberList *member_list;
} Issuer;

/* Receipts of one lane and lease that adjoin. */
typedef struct Run
{
	Issuer *issuer;
	Receipt receipt; /* the last of them */
	int64	from;
} Run;

/* Raises 22023. */
extern void invalid_receipt(void) __attribute__((noreturn));

/* Checks a receipt's text and opens its group.  "issuers" collects the groups met so far. */
extern Run run_from_receipt(Datum value, List **issuers);

/* These raise TP001 if the lane has another owner, or the receipt's lease has ended. */
extern PositionStore *run_lock_lane(const Run *run, LanePosition *position);
extern void			  run_check_lease(const Run *run, const LanePosition *position);

#endif
