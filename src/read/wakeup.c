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

static void
sleep_until(int32 topic_id, uint64 count, TimestampTz until)
{
	Channel *channel = topic_channel(topic_id);
	long	 timeout = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), until);

	join_waiters(channel);
	if (wakeup_count(topic_id) == count)
		ConditionVariableTimedSleep(&channel->waiters, timeout, PG_WAIT_EXTENSION);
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

bool
wakeup_wait(const char *topic_name, TimestampTz deadline, LookFunction look, void *context)
{
	TimestampTz	  began = GetCurrentTimestamp();
	MemoryContext round =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics wait", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(round);
	TimeLineID	  timeline = current_timeline();
	uint64		  mark = topic_cache_mark();
	LookResult	  result;

	for (;;)
	{
		Topic	   *topic = topic_open(topic_name, TOPIC_READ);
		uint64		count = wakeup_count(topic->id);
		Snapshot	snapshot = register_latest_snapshot();
		TimestampTz until = deadline;
		TimestampTz now;

		/* After a failover, the caller must get to check its position first. */
		if (current_timeline() != timeline)
		{
			result = LOOK_NOTHING;
			deadline = began;
		}
		else
			result = look(topic, snapshot, &until, context);
		UnregisterSnapshot(snapshot);
		now = GetCurrentTimestamp();
		if (result == LOOK_DONE || now >= deadline)
			break;
		if (RecoveryInProgress() && now >= began + SHORTEST_YIELDING_WAIT && replay_is_held_up())
			break;

		UnlockRelationOid(topic->relid, AccessShareLock);
		if (result == LOOK_BLOCKED || RecoveryInProgress())
			until = Min(until, now + recheck_delay(began));
		sleep_until(topic->id, count, until);
		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(round);
		topic_cache_release(mark);
	}

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(round);
	return result == LOOK_DONE;
}
