/*
 * runner.c
 *	  The background workers that call handlers.
 *
 * Unlike the other workers, a runner is not flagged as autovacuum: whoever waited
 * a second for a row would cancel its handler.  The dispatcher is, and takes its
 * runners with it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "maintenance/worker.h"
#include "pipeline/owner_settings.h"
#include "pipeline/runner.h"
#include "pipeline/runner_pool.h"
#include "pipeline/turn_note.h"
#include "store/shmem.h"

/* How long an idle runner stays, if it is the database's first, and if not. */
#define FIRST_LINGER USECS_PER_MINUTE
#define OTHER_LINGER (5 * USECS_PER_SEC)

/* How often it checks whether another process needs its worker slot. */
#define LONGEST_NAP (USECS_PER_SEC / 2)

/* A shorter obstacle is normal while a schema is loaded, as functions and grants come late. */
#define COMPLAIN_AFTER (10 * USECS_PER_SEC)

static RunnerPool *pool;
static int		   my_slot;
static bool		   has_records;

static void
before_handler(const Turn *turn, const Topic *topic, const ConsumerGroup *group)
{
	turn_note_write(my_slot, &turn->taken);
	has_records = true;
	if (turn->more)
		pool_share(pool, my_slot);
	pgstat_report_activity(STATE_RUNNING, psprintf("handler of group \"%s\" of topic \"%s\"",
												   group->name, topic->name));

	/* This lets the owner cancel or terminate its own handler. */
	MyProc->roleId = group->owner;
	if (StatementTimeout > 0)
		enable_timeout_after(STATEMENT_TIMEOUT, StatementTimeout);
}

static void
after_handler(void)
{
	MyProc->roleId = InvalidOid;
	disable_timeout(STATEMENT_TIMEOUT, false);
	turn_note_write(my_slot, NULL);
	has_records = false;
	pgstat_report_activity(STATE_IDLE, NULL);
}

/* If we are ended along with the dispatcher, our records are not to blame. */
static void
leave_pool(int code, Datum arg)
{
	if (has_records && pool->closing)
		turn_note_write(my_slot, NULL);
	pool->slots[my_slot].pid = 0;
}

static void
report_obstacle(const Turn *turn)
{
	PoolEntry *entry = &pool->entries[pool->slots[my_slot].entry];
	bool	   lasts = turn->obstacle != NULL && entry->stalled_since != 0 &&
				 GetCurrentTimestamp() >= entry->stalled_since + COMPLAIN_AFTER;

	if (lasts && !entry->complained)
		ereport(WARNING, (errmsg("a subscription cannot run: %s", turn->obstacle),
						  errhint("See handler_problem in topics.groups.")));
	entry->complained = lasts;

	/* The group, its topic or the extension may have been dropped. */
	if (turn->gone || turn->error != NULL)
	{
		schedule_dispatcher(MyDatabaseId)->reload = true;
		SetLatch(pool->dispatcher);
	}
}

static int
runners_before_me(void)
{
	int count = 0;

	for (int slot = 0; slot < my_slot; slot++)
		count += pool->slots[slot].in_use;
	return count;
}

/* Returns false if there is nothing to stay for. */
static bool
await_work(TimestampTz idle_since)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz due_at = pool_next_due(pool, now);
	TimestampTz leave_at = idle_since + (runners_before_me() == 0 ? FIRST_LINGER : OTHER_LINGER);

	if (due_at <= now)
		return true;
	if (now >= leave_at || schedule_others_need_slot())
		return false;
	pgstat_report_stat(now >= idle_since + LONGEST_NAP);
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 TimestampDifferenceMilliseconds(now, Min(due_at, now + LONGEST_NAP)),
					 PG_WAIT_EXTENSION);
	return true;
}

static void
serve(void)
{
	MemoryContext context = AllocSetContextCreate(TopMemoryContext, "pg_topics turn", 1024 * 1024,
												  8192, ALLOCSET_DEFAULT_MAXSIZE);
	TimestampTz	  idle_since = GetCurrentTimestamp();

	MemoryContextSwitchTo(context);
	for (;;)
	{
		Turn turn = {.before_handler = before_handler};

		MemoryContextReset(context);
		ResetLatch(MyLatch);

		/* A cancel that comes now was meant for a handler that has returned. */
		QueryCancelPending = false;
		CHECK_FOR_INTERRUPTS();
		worker_reload_config();
		if (pool->closing || subscription_workers == 0)
			return;

		if (!pool_claim(pool, my_slot, &turn))
		{
			if (!await_work(idle_since))
				return;
			continue;
		}
		turn_run(&turn);
		if (has_records)
		{
			after_handler();
			idle_since = GetCurrentTimestamp();
		}
		report_obstacle(&turn);
		pool_release(pool, my_slot, &turn);
		if (turn.more)
			pgstat_report_stat(false);

		/* This comes after a turn, as the need may be the one for which we were started. */
		if (runners_before_me() > 0 && schedule_others_need_slot())
			return;
	}
}

void
topics_runner_main(Datum database_oid)
{
	RunnerOrders orders;

	memcpy(&orders, MyBgworkerEntry->bgw_extra, sizeof(orders));
	worker_connect(DatumGetObjectId(database_oid), false);
	pool = pool_attach(orders.pool);
	if (pool == NULL)
		proc_exit(0);
	my_slot = orders.slot;
	pool->slots[my_slot].pid = MyProcPid;
	before_shmem_exit(leave_pool, 0);

	MemoryContextSwitchTo(TopMemoryContext);
	shared_state();
	database_schedule_attach();
	owner_settings_note_session();
	serve();
	pool_release(pool, my_slot, NULL);
	proc_exit(0);
}
