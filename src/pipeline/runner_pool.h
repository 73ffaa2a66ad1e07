/*
 * runner_pool.h
 *	  What a database's dispatcher and runners share: which subscriptions may have
 *	  work, and who is running them.
 *
 * It is all hints.  A turn checks everything again, under its locks.
 */
#ifndef TOPICS_RUNNER_POOL_H
#define TOPICS_RUNNER_POOL_H

#include "pipeline/subscription.h"
#include "pipeline/turn.h"
#include "store/database_schedule.h"

#define MAX_RUNNERS		  (2 * MAX_SUBSCRIPTION_WORKERS)
#define MAX_PROBLEM_BYTES 160
#define NO_ENTRY		  (-1)

/* The setting pg_topics.subscription_workers. */
extern int subscription_workers;

typedef struct PoolEntry
{
	int32 group_id; /* 0 if the entry is free */
	int32 topic_id;
	int	  workers;
	int	  running;

	/* It is due once the topic's count has moved, or at that time. */
	uint64		seen;
	TimestampTz look_at;

	Pace		pace;
	TimestampTz stalled_since; /* 0 unless its turns have been blocked or obstructed since */
	TimestampTz due_since;	   /* 0 unless the dispatcher has found it without a runner */
	TimestampTz evicted_at;	   /* 0 unless it is set aside */
	int64		time_lost;	   /* in evicted turns, since one last ended by itself */
	bool		complained;	   /* of the problem, in the log */
	char		problem[MAX_PROBLEM_BYTES];
} PoolEntry;

typedef struct RunnerSlot
{
	bool		in_use; /* from its registration until the dispatcher has seen it end */
	int			pid;	/* 0 until it has started */
	Latch	   *idle;	/* its latch, while it waits for work */
	int			entry;
	TimestampTz turn_began;
	bool		evicted; /* the dispatcher has told it to end */
} RunnerSlot;

typedef struct RunnerPool
{
	slock_t	   mutex;
	Latch	  *dispatcher;
	bool	   closing; /* the dispatcher has ended */
	bool	   refused; /* the last attempt to start a runner found no worker slot */
	int		   nentries;
	int		   next_entry; /* subscriptions take turns */
	RunnerSlot slots[MAX_RUNNERS];
	PoolEntry  entries[MAX_SUBSCRIPTIONS];
} RunnerPool;

extern void runner_pool_init(void);

/* For the dispatcher, and for a runner.  It stays mapped.  The second can return NULL. */
extern RunnerPool *pool_create(dsm_handle *handle);
extern RunnerPool *pool_attach(dsm_handle handle);

/* Makes the entries those of these groups, and has commits to their topics wake the pool. */
extern void pool_set_subscriptions(RunnerPool *pool, List *groups);

/* Whether the entry could use one more runner now. */
extern bool pool_entry_is_due(const PoolEntry *entry, TimestampTz now);

/* When an entry will next be due without a commit; "now" if one is. */
extern TimestampTz pool_next_due(const RunnerPool *pool, TimestampTz now);

/* Takes the next entry that is due and prepares its turn.  Failing that, the runner is idle. */
extern bool pool_claim(RunnerPool *pool, int slot, Turn *turn);

/* Says that the slot's entry has work for another runner. */
extern void pool_share(RunnerPool *pool, int slot);

/* Ends the claim, if there is one.  The turn is NULL if the runner has ended. */
extern void pool_release(RunnerPool *pool, int slot, const Turn *turn);

/* Call it after a change of "in_use" or "idle". */
extern void pool_choose_listener(RunnerPool *pool);

/* Returns false if no runner is idle. */
extern bool pool_wake_runner(RunnerPool *pool);

/* What any session can learn of a subscription. */
typedef struct PoolReport
{
	PoolEntry entry;
	bool	  refused;
	List	 *pids; /* of the runners that are in its turns */
} PoolReport;

/* Returns false if no dispatcher has the group. */
extern bool pool_report(int32 group_id, PoolReport *report);

#endif
