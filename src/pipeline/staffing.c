/*
 * staffing.c
 *	  The dispatcher's care of its runners: starting them, and clearing up after them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "pipeline/eviction.h"
#include "pipeline/failure.h"
#include "pipeline/runner.h"
#include "pipeline/staffing.h"
#include "pipeline/turn_note.h"
#include "util/millis.h"

/* While all runners are busy a commit wakes nobody, so we look this often. */
#define BUSY_TICK (10 * USECS_PER_MSEC)
#define IDLE_TICK (100 * USECS_PER_MSEC)

/* A runner whose turn has lasted this long no longer counts against the setting. */
#define STUCK_AFTER USECS_PER_SEC

static BackgroundWorkerHandle *handles[MAX_RUNNERS];

typedef struct Headcount
{
	int all;
	int busy;
	int stuck;
	int starting;
} Headcount;

static void
blame_records_of(int slot)
{
	Taken	   taken;
	ErrorData *error;

	if (turn_note_take(slot, &taken) && (error = failure_of_worker(&taken)) != NULL)
		ereport(WARNING,
				(errcode(error->sqlerrcode),
				 errmsg("could not note the end of a handler's worker: %s", error->message)));
}

void
staffing_recover(void)
{
	for (int slot = 0; slot < MAX_RUNNERS; slot++)
		blame_records_of(slot);
}

/* The claim goes last, so that nobody takes the records before they are marked. */
static void
clear_slot(RunnerPool *pool, int slot)
{
	if (pool->slots[slot].evicted)
		(void) turn_note_take(slot, &(Taken){0});
	else
		blame_records_of(slot);
	pool_release(pool, slot, NULL);
	pfree(handles[slot]);
	handles[slot] = NULL;
	pool->slots[slot].pid = 0;
	pool->slots[slot].in_use = pool->slots[slot].evicted = false;
	pool_choose_listener(pool);
}

static Headcount
count_runners(RunnerPool *pool, TimestampTz now)
{
	Headcount count = {0};

	for (int i = 0; i < MAX_RUNNERS; i++)
	{
		const RunnerSlot *slot = &pool->slots[i];
		pid_t			  pid;

		if (slot->in_use && GetBackgroundWorkerPid(handles[i], &pid) == BGWH_STOPPED)
			clear_slot(pool, i);
		if (!slot->in_use)
			continue;
		count.all++;
		count.starting += slot->pid == 0;
		count.busy += slot->idle == NULL;
		count.stuck += slot->entry != NO_ENTRY && now >= slot->turn_began + STUCK_AFTER;
	}
	return count;
}

static bool
start_runner(RunnerPool *pool, dsm_handle handle)
{
	BackgroundWorker worker =
		schedule_describe_worker(MyDatabaseId, "pg_topics subscription", "topics_runner_main");
	RunnerOrders  orders = {handle, 0};
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	while (pool->slots[orders.slot].in_use)
		orders.slot++;
	memcpy(worker.bgw_extra, &orders, sizeof(orders));
	worker.bgw_notify_pid = MyProcPid;
	pool->slots[orders.slot].in_use = true;
	pool->refused = !RegisterDynamicBackgroundWorker(&worker, &handles[orders.slot]);
	pool->slots[orders.slot].in_use = !pool->refused;
	pool_choose_listener(pool);
	MemoryContextSwitchTo(caller);
	return !pool->refused;
}

typedef enum Need
{
	NEED_NONE,
	NEED_NEW,  /* work is due, and a runner may be about to take it */
	NEED_HELP, /* a subscription has a runner, and has had work for more since our last look */
	NEED_FIRST /* one has been without any */
} Need;

static Need
find_need(RunnerPool *pool, TimestampTz now)
{
	Need need = NEED_NONE;

	for (PoolEntry *entry = pool->entries; entry < pool->entries + pool->nentries; entry++)
	{
		TimestampTz since = entry->due_since;

		if (!pool_entry_is_due(entry, now))
			entry->due_since = 0;
		else if (since == 0 || now < since + BUSY_TICK / 2)
		{
			entry->due_since = since == 0 ? now : since;
			need = Max(need, NEED_NEW);
		}
		else
			need = Max(need, entry->running > 0 ? NEED_HELP : NEED_FIRST);
	}
	return need;
}

/* So that handlers which loop hold up no others, one runner is allowed beside those that are stuck. */
static bool
may_add_runner(Headcount count, Need need)
{
	if (count.all == 0)
		return subscription_workers > 0;
	if (need == NEED_NEW || count.starting > 0 || schedule_others_need_slot())
		return false;
	return count.all < subscription_workers ||
		   (need == NEED_FIRST && count.stuck == count.all && count.all < 2 * subscription_workers);
}

static void
evict(const RunnerPool *pool, int slot)
{
	ereport(WARNING,
			(errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			 errmsg("ending process %d, whose handler is taking long, as it holds up other work",
					pool->slots[slot].pid),
			 errdetail("Its records will be tried again, and this counts as no attempt."),
			 errhint("If the handler is only slow, lower its max_records, or raise "
					 "pg_topics.subscription_workers and max_worker_processes.")));
	TerminateBackgroundWorker(handles[slot]);
}

TimestampTz
staffing_check(RunnerPool *pool, dsm_handle handle)
{
	TimestampTz now = GetCurrentTimestamp();
	Headcount	count = count_runners(pool, now);
	Need		need = find_need(pool, now);
	int			victim = eviction_check(pool, now);

	if (victim != NO_RUNNER)
		evict(pool, victim);
	if (need != NEED_NONE && !pool_wake_runner(pool) && may_add_runner(count, need))
	{
		if (start_runner(pool, handle))
			return now + BUSY_TICK;
		if (count.stuck == count.all && need != NEED_HELP)
			schedule_note_slot_needed();
	}
	if (count.all == 0 && !eviction_has_set_aside(pool))
		return NEVER;
	return now + (count.busy > 0 || need != NEED_NONE ? BUSY_TICK : IDLE_TICK);
}

void
staffing_dismiss(RunnerPool *pool)
{
	SpinLockAcquire(&pool->mutex);
	pool->closing = true;
	SpinLockRelease(&pool->mutex);
	for (int slot = 0; slot < MAX_RUNNERS; slot++)
	{
		if (handles[slot] != NULL)
			TerminateBackgroundWorker(handles[slot]);
	}
}
