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

/* Gives up the share's bytes and its place in the queue. */
extern void share_release(Share *share);

/* Whether the share may grow now, by one request or response.  If not, it joins the queue. */
extern bool share_may_grow(Share *share);

/*
 * These keep track of a client's pace.  The first counts bytes sent or
 * received.  The second restarts the clock, when there is something new to move
 * or the delay is not the client's fault.
 */
extern void share_note_moved(Share *share, int64 bytes);
extern void share_note_start(Share *share);

/* Whether others wait for memory while this share holds some and moves too few bytes. */
extern bool share_is_hoarding(const Share *share, Millis now);

/* A budget is tight when over half is used.  Connections then take only what they need. */
extern bool budget_is_tight(Budget budget);
extern bool budget_is_spent(Budget budget);

/* Whether budget_next would return a connection. */
extern bool budget_can_admit(Budget budget);

/*
 * Takes the first connection from the queue, and lets its share grow until the
 * next call.  Returns NULL if the queue is empty or the budget is spent.
 */
extern struct Connection *budget_next(Budget budget);

#endif
