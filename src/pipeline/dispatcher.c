/*
 * dispatcher.c
 *	  The process that starts a database's runners and delivers its scheduled records.
 *
 * It runs no code of any user's, so nothing holds it up.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "maintenance/launcher.h"
#include "maintenance/worker.h"
#include "meta/extension_version.h"
#include "pipeline/delivery.h"
#include "pipeline/dispatcher.h"
#include "pipeline/restore_hold.h"
#include "pipeline/staffing.h"
#include "util/transact.h"

/* After a request it stays this long, as more are likely to follow. */
#define LINGER USECS_PER_SEC

/* How often it looks for what sends no wake-up: the end of a restore or a prepared transaction. */
#define RELOAD_PAUSE USECS_PER_SEC

/* How often it tries again for a worker slot, and for how long if others need its own. */
#define SLOT_PAUSE	  (USECS_PER_SEC / 10)
#define SLOT_PATIENCE (2 * ASK_AGAIN)

/* The launcher starts it this long before it is needed, if that is worth leaving for. */
#define HEAD_START	  (3 * USECS_PER_SEC)
#define SHORTEST_REST (10 * USECS_PER_SEC)

static DispatcherState *state;
static RunnerPool	   *pool; /* made for the first subscription */
static dsm_handle		pool_handle;

static bool		   has_catalog;
static bool		   awaits_prepared;
static TimestampTz reload_at;
static TimestampTz linger_until;
static TimestampTz unstaffed_since;

static void
unregister(TimestampTz start_at)
{
	if (pool != NULL)
		staffing_dismiss(pool);
	SpinLockAcquire(&state->mutex);
	if (state->latch == MyLatch)
	{
		state->latch = state->listener = NULL;
		state->pool = DSM_HANDLE_INVALID;
		state->start_at = start_at;
	}
	SpinLockRelease(&state->mutex);
}

static void
unregister_at_exit(int code, Datum arg)
{
	unregister(0);
}

/* Returns false if the database has a dispatcher already. */
static bool
register_as_dispatcher(void)
{
	bool vacant;

	state = schedule_dispatcher(MyDatabaseId);
	before_shmem_exit(unregister_at_exit, 0);
	SpinLockAcquire(&state->mutex);
	vacant = state->latch == NULL;
	if (vacant)
	{
		state->latch = state->listener = MyLatch;
		state->start_at = NEVER;
		state->start_after = state->deliver_at = 0;
	}
	SpinLockRelease(&state->mutex);
	return vacant;
}

/* The prepared transactions are looked for first, so that we see what those that have gone did. */
static bool
read_subscriptions(void *argument)
{
	List	**runnable = argument;
	ListCell *cell;

	has_catalog =
		OidIsValid(get_extension_oid(EXTENSION_NAME, true)) && extension_version_matches();
	awaits_prepared = has_catalog && state->prepared_at != 0 &&
					  catalog_execute("SELECT FROM pg_prepared_xacts"
									  " WHERE database = current_database() AND prepared <= $1",
									  TIME_ARG(state->prepared_at)) > 0;
	reload_at = awaits_prepared ? GetCurrentTimestamp() + RELOAD_PAUSE : NEVER;

	foreach (cell, has_catalog ? subscription_list() : NIL)
	{
		ConsumerGroup *group = lfirst(cell);

		if (group->config.suspended != SUSPENDED_NO || group->paused)
			continue;
		if (restore_hold_try_release(group))
			*runnable = lappend(*runnable, group);
		else
			reload_at = GetCurrentTimestamp() + RELOAD_PAUSE;
	}
	return true;
}

static void
reload_subscriptions(void)
{
	static int failures;
	List	  *groups = NIL;
	ErrorData *error = try_transaction(read_subscriptions, &groups);

	failures = error != NULL ? failures + 1 : 0;
	if (error != NULL)
	{
		/* One failure may only mean that the extension was being dropped or updated. */
		ereport(failures == 2 ? WARNING : DEBUG1,
				(errcode(error->sqlerrcode),
				 errmsg("could not read the list of subscriptions: %s", error->message)));
		reload_at = GetCurrentTimestamp() + RELOAD_PAUSE;
		return;
	}
	if (pool == NULL && groups != NIL)
	{
		staffing_recover();
		pool = pool_create(&pool_handle);
		state->pool = pool_handle;
	}
	if (pool != NULL)
		pool_set_subscriptions(pool, groups);
	else
		memset(state->watched, 0, sizeof(state->watched));
}

/* A request that comes while we work is left for the next round. */
static void
serve_requests(TimestampTz now)
{
	bool reload;
	bool deliver;

	SpinLockAcquire(&state->mutex);
	deliver = now >= state->deliver_at;
	reload = state->reload || now >= reload_at || (deliver && !has_catalog);
	deliver |= reload && awaits_prepared;
	state->reload = false;
	if (deliver)
		state->deliver_at = NEVER;
	SpinLockRelease(&state->mutex);

	if (reload)
		reload_subscriptions();
	if (deliver && has_catalog)
	{
		TimestampTz next = deliver_due_records(0, false);

		SpinLockAcquire(&state->mutex);
		state->deliver_at = Min(state->deliver_at, next);
		SpinLockRelease(&state->mutex);
		if (next != NEVER)
			linger_until = GetCurrentTimestamp() + LINGER;
	}
}

static TimestampTz
next_request_at(void)
{
	TimestampTz next;

	SpinLockAcquire(&state->mutex);
	next = state->reload ? 0 : Min(state->deliver_at, reload_at);
	SpinLockRelease(&state->mutex);
	return next;
}

static TimestampTz
next_turn_at(TimestampTz now)
{
	return pool != NULL ? pool_next_due(pool, now) : NEVER;
}

/* Whatever came as we were leaving found us still there, so it is we who must ask for another. */
static void
leave(TimestampTz start_at, bool had_work)
{
	TimestampTz requested_at = next_request_at();
	TimestampTz now = GetCurrentTimestamp();

	unregister(start_at);
	pg_memory_barrier();
	if (next_request_at() < requested_at || requested_at <= now ||
		(!had_work && next_turn_at(now) <= now))
		dispatcher_wake(MyDatabaseId);
	proc_exit(0);
}

/* For a dispatcher that has no runner.  Leaves, or returns when to look again. */
static TimestampTz
rest(TimestampTz now)
{
	TimestampTz turn_at = next_turn_at(now);
	TimestampTz request_at = next_request_at();
	TimestampTz next = Min(turn_at, request_at);

	if (turn_at > now)
		unstaffed_since = 0;
	else
	{
		/* No runner can be had.  Dispatchers that each waited for one could take every slot. */
		unstaffed_since = unstaffed_since != 0 ? unstaffed_since : now;
		if ((request_at == NEVER ||
			 (launcher_is_registered && request_at >= now + SHORTEST_REST)) &&
			(subscription_workers == 0 ||
			 (now >= unstaffed_since + SLOT_PATIENCE && schedule_others_need_slot())))
		{
			state->start_after = now + ASK_AGAIN;
			leave(now + ASK_AGAIN, true);
		}
		return Min(request_at, now + SLOT_PAUSE);
	}

	if (now < linger_until)
		return Min(next, linger_until);
	if (next == NEVER)
		leave(NEVER, false);
	if (launcher_is_registered && next >= now + SHORTEST_REST)
		leave(next - HEAD_START, false);
	return next;
}

void
topics_dispatcher_main(Datum database_oid)
{
	MemoryContext context;

	worker_connect(DatumGetObjectId(database_oid), true);
	if (!register_as_dispatcher())
		proc_exit(0);

	context =
		AllocSetContextCreate(TopMemoryContext, "pg_topics dispatcher", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(context);
	for (;;)
	{
		TimestampTz next = NEVER;
		TimestampTz now;

		MemoryContextReset(context);
		ResetLatch(MyLatch);

		/* A cancel that comes now was meant for a transaction that has ended. */
		QueryCancelPending = false;
		CHECK_FOR_INTERRUPTS();
		worker_reload_config();

		serve_requests(GetCurrentTimestamp());
		if (pool != NULL)
			next = staffing_check(pool, pool_handle);
		now = GetCurrentTimestamp();
		if (next != NEVER)
			unstaffed_since = 0;
		next = next != NEVER ? Min(next, next_request_at()) : rest(now);
		pgstat_report_stat(false);
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 TimestampDifferenceMilliseconds(now, Min(next, now + USECS_PER_MINUTE)),
						 PG_WAIT_EXTENSION);
	}
}
