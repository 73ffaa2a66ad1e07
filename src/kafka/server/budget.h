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

/* Clients' default settings keep requests below this.  A larger one gets no part of the reserve. */
#define USUAL_REQUEST_BYTES (2 * 1024 * 1024)

typedef enum Budget
{
	BUDGET_INPUT,
	BUDGET_OUTPUT,
	BUDGET_COUNT
} Budget;

/* One connection's part in one budget, or the part of the jobs that workers have. */
typedef struct Share
{
	Budget			   budget;
	struct Connection *connection;
	bool	   proven; /* its client has shown that it keeps up, so it may use the reserve */
	int64	   bytes;
	int64	   moved; /* since "moved_at" */
	Millis	   moved_at;
	bool	   queued;
	dlist_node node;
} Share;

extern void share_set(Share *share, int64 bytes);
extern void share_set_proven(Share *share, bool proven);

/* Gives up the share's bytes and its place in the queue. */
extern void share_release(Share *share);

/* Whether any is left of the part of the budget that this share may use. */
extern bool share_has_room(const Share *share);

/* Whether the share may grow now, by one request or response.  If not, the second queues it. */
extern bool share_could_grow(const Share *share);
extern bool share_may_grow(Share *share);

/*
 * These keep track of a client's pace.  The first counts bytes sent or
 * received.  The second restarts the clock, when there is something new to move
 * or the delay is not the client's fault.
 */
extern void share_note_moved(Share *share, int64 bytes);
extern void share_note_start(Share *share);

/* Of each budget. */
extern int64 budget_size(void);

/* A budget is tight when over half is used.  Connections then take only what they need. */
extern bool budget_is_tight(Budget budget);
extern bool budget_is_spent(Budget budget);

extern int budget_queue_length(Budget budget);

/* Whether budget_next would return a connection. */
extern bool budget_can_admit(Budget budget);

/* Takes a connection from the queue, and lets its share grow until budget_end_admission. */
extern struct Connection *budget_next(Budget budget);
extern void				  budget_end_admission(Budget budget);

#endif
