/*
 * wakeup.c
 *	  Waking readers when a commit may have given them something to read.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "meta/tables.h"
#include "read/timeline.h"
#include "read/wakeup.h"
#include "store/database_schedule.h"
#include "store/shmem.h"
#include "util/millis.h"

#define MAX_RECHECK_DELAY (25 * USECS_PER_MSEC)

/* A wait lasts this long before it yields to replay, which may be waiting for someone else. */
#define SHORTEST_YIELDING_WAIT (100 * USECS_PER_MSEC)

/* The channels to signal when this transaction ends.  They are static, as nothing may fail then. */
static bool	  is_due[CHANNEL_SLOTS];
static uint16 due[CHANNEL_SLOTS];
static int	  ndue;

int
wakeup_channel(int32 topic_id)
{
	return (int) (topic_slot_hash(topic_id) % CHANNEL_SLOTS);
}

static Channel *
topic_channel(int32 topic_id)
{
	return &shared_state()->channels[wakeup_channel(topic_id)];
}

uint64
wakeup_count(int32 topic_id)
{
	uint64 count = pg_atomic_read_u64(&topic_channel(topic_id)->commits);

	pg_read_barrier();
	return count;
}

void
wakeup_at_end(int32 topic_id)
{
	int number = wakeup_channel(topic_id);

	if (is_due[number])
		return;

	/* Attach to shared memory now, while an error can still abort the transaction. */
	shared_state();
	database_schedule_attach();
	Assert(ndue < CHANNEL_SLOTS);
	is_due[number] = true;
	due[ndue++] = (uint16) number;
}

static void
wake_waiters(Channel *channel)
{
	if (pg_atomic_read_u32(&channel->has_waiters) &&
		pg_atomic_exchange_u32(&channel->has_waiters, 0))
		ConditionVariableBroadcast(&channel->waiters);
}

void
wakeup_end_transaction(void)
{
	if (ndue == 0)
		return;
	while (ndue > 0)
	{
		Channel *channel = &shared_state()->channels[due[--ndue]];

		is_due[due[ndue]] = false;
		pg_atomic_fetch_add_u64(&channel->commits, 1);
		wake_waiters(channel);
		dispatcher_note_commit(due[ndue]);
	}
	wake_waiters(&shared_state()->any_topic);
}

/*
 * We set the flag and then read the count; a committer raises the count and then
 * reads the flag.  Both are full barriers, so one of us sees the other.
 */
static void
join_waiters(Channel *channel)
{
	ConditionVariablePrepareToSleep(&channel->waiters);
	pg_atomic_exchange_u32(&channel->has_waiters, 1);
}

void
wakeup_arm(void)
{
	join_waiters(&shared_state()->any_topic);
}

void
wakeup_disarm(void)
{
	ConditionVariableCancelSleep();
}

/* Microseconds until the next look, for a wait that began at the given time. */
static int64
recheck_delay(TimestampTz waiting_since)
{
	int64 delay = (GetCurrentTimestamp() - waiting_since) / 8;

	return Max(USECS_PER_MSEC, Min(delay, MAX_RECHECK_DELAY));
}

/* One of the topics of a wait. */
typedef struct Watch
{
	int32		topic_id;
	uint64		count;	 /* before the last look */
	TimestampTz look_at; /* when to look again, if no commit comes first */
} Watch;

static bool
has_news(const Watch *watches, int count)
{
	for (int i = 0; i < count; i++)
	{
		if (wakeup_count(watches[i].topic_id) != watches[i].count)
			return true;
	}
	return false;
}

/*
 * A process can sleep on only one channel, so several topics need the one that
 * every commit signals.  Another topic's commit then costs a look at the counters.
 */
static void
sleep_until(const Watch *watches, int count, TimestampTz until)
{
	Channel *channel = count == 1 ? topic_channel(watches->topic_id) : &shared_state()->any_topic;

	for (int i = 0; i < count; i++)
		until = Min(until, watches[i].look_at);
	for (;;)
	{
		long timeout = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), until);

		join_waiters(channel);
		if (timeout == 0 || has_news(watches, count) ||
			ConditionVariableTimedSleep(&channel->waiters, timeout, PG_WAIT_EXTENSION))
			break;
	}
	ConditionVariableCancelSleep();
}

/* Replay may be waiting for our statement's snapshot, and then no record can come. */
static bool
replay_is_held_up(void)
{
	for (int i = 0; i < NUM_AUXILIARY_PROCS; i++)
	{
		const volatile PGPROC *process = &ProcGlobal->allProcs[MaxBackends + i];

		if (process->wait_event_info == WAIT_EVENT_RECOVERY_CONFLICT_SNAPSHOT)
			return true;
	}
	return false;
}

typedef struct Wait
{
	LookFunction look;
	void		*context;
	TimestampTz	 began;
	TimestampTz	 deadline;
	TimeLineID	 timeline;
} Wait;

static bool
look_at_topic(Wait *wait, const char *name, Watch *watch)
{
	Topic	  *topic = topic_open(name, TOPIC_READ);
	Snapshot   snapshot;
	LookResult result = LOOK_NOTHING;

	*watch = (Watch){topic->id, wakeup_count(topic->id), wait->deadline};
	snapshot = register_latest_snapshot();

	/* After a failover, the caller must get to check its position first. */
	if (current_timeline() != wait->timeline)
		wait->deadline = wait->began;
	else
		result = wait->look(topic, snapshot, &watch->look_at, wait->context);
	UnregisterSnapshot(snapshot);
	if (result == LOOK_DONE)
		return true;

	UnlockRelationOid(topic->relid, AccessShareLock);
	if (result == LOOK_BLOCKED || RecoveryInProgress())
		watch->look_at = Min(watch->look_at, GetCurrentTimestamp() + recheck_delay(wait->began));
	return false;
}

int
wakeup_wait_any(const char *const *topic_names, int ntopics, TimestampTz deadline,
				LookFunction look, void *context)
{
	Wait		  wait = {look, context, GetCurrentTimestamp(), deadline, current_timeline()};
	Watch		 *watches = palloc0(sizeof(Watch) * ntopics);
	MemoryContext round =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics wait", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(round);
	uint64		  mark = topic_cache_mark();
	TimestampTz	  now = wait.began;
	int			  done = -1;

	for (;;)
	{
		for (int i = 0; i < ntopics && done < 0; i++)
		{
			if ((watches[i].look_at <= now || has_news(&watches[i], 1)) &&
				look_at_topic(&wait, topic_names[i], &watches[i]))
				done = i;
		}
		if (done >= 0 || now >= wait.deadline)
			break;
		if (RecoveryInProgress() && now >= wait.began + SHORTEST_YIELDING_WAIT &&
			replay_is_held_up())
			break;

		sleep_until(watches, ntopics, wait.deadline);
		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(round);
		topic_cache_release(mark);
		now = GetCurrentTimestamp();
	}

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(round);
	pfree(watches);
	return done;
}

bool
wakeup_wait(const char *topic_name, TimestampTz deadline, LookFunction look, void *context)
{
	return wakeup_wait_any(&topic_name, 1, deadline, look, context) >= 0;
}
