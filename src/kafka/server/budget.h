/*
 * budget.h
 *	  The memory that all connections together may hold.
 */
#ifndef TOPICS_KAFKA_BUDGET_H
#define TOPICS_KAFKA_BUDGET_H

#include "lib/ilist.h"

#include "kafka/process/clock.h"

/* A buffer up to this size is not counted, so small requests never wait. */
#define FREE_BUFFER_BYTES (32 * 1024)

typedef enum Budget
{
	BUDGET_INPUT,
	BUDGET_OUTPUT,
	BUDGET_COUNT
} Budget;

/* One connection's part in one budget. */
typedef struct Share
{
	Budget			   budget;
	struct Connection *connection;
	int64			   bytes;
	int64			   moved; /* since "moved_at" */
	Millis			   moved_at;
	bool			   queued;
	dlist_node		   node;
} Share;

extern void share_set(Share *share, int64 bytes);

/* Gives up its bytes and its place in the queue. */
extern void share_release(Share *share);

/* Whether it may grow now, by one request or response.  If not, it joins the queue. */
extern bool share_may_grow(Share *share);

/* Notes bytes sent or received, or that new ones have become due. */
extern void share_note_moved(Share *share, int64 bytes);
extern void share_note_start(Share *share);

/* Whether others wait for memory that this one holds and makes too little use of. */
extern bool share_is_hoarding(const Share *share, Millis now);

/* More than half is used: take and keep only what is needed. */
extern bool budget_is_tight(Budget budget);
extern bool budget_is_spent(Budget budget);

/* Whether budget_next has somebody. */
extern bool budget_can_admit(Budget budget);

/* Takes the first from the queue, which may grow until the next call.  NULL if none can. */
extern struct Connection *budget_next(Budget budget);

#endif
