/*
 * dispatcher_request.c
 *	  Starting and waking a database's dispatcher.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "store/database_schedule.h"
#include "store/shmem.h"

StaticAssertDecl(WATCHED_WORDS * 64 == CHANNEL_SLOTS, "each channel needs a bit");

/* What this transaction asks for.  A savepoint's rollback leaves it, which costs only a look. */
static TimestampTz deliver_at = NEVER;
static bool		   reload;

void
dispatcher_request_at_commit(TimestampTz time)
{
	database_schedule_attach();
	deliver_at = Min(deliver_at, time);
}

void
dispatcher_reload_at_commit(void)
{
	database_schedule_attach();
	reload = true;
}

static void
send_request(bool prepared)
{
	DispatcherState *state = schedule_dispatcher(MyDatabaseId);
	TimestampTz		 now = GetCurrentTimestamp();
	bool			 is_news;

	SpinLockAcquire(&state->mutex);
	is_news = reload || prepared || deliver_at < state->deliver_at || now >= state->start_at;
	state->deliver_at = Min(state->deliver_at, deliver_at);
	state->reload |= reload || prepared;
	if (prepared)
		state->prepared_at = now;
	SpinLockRelease(&state->mutex);
	if (is_news)
		dispatcher_wake(MyDatabaseId);
}

void
dispatcher_end_transaction(bool aborted, bool prepared)
{
	if (!aborted && (reload || deliver_at != NEVER))
		send_request(prepared);
	deliver_at = NEVER;
	reload = false;
}

static bool
may_start_dispatcher(void)
{
	return IsUnderPostmaster && !IsBinaryUpgrade && !RecoveryInProgress();
}

bool
dispatcher_wake(Oid database)
{
	DispatcherState *state = schedule_dispatcher(database);
	TimestampTz		 now = GetCurrentTimestamp();
	Latch			*latch;
	bool			 starts;

	if (!may_start_dispatcher())
		return false;

	SpinLockAcquire(&state->mutex);
	latch = state->latch;
	starts = latch == NULL && now >= state->start_after;
	if (latch == NULL)
		state->start_at = 0;
	if (starts)
		state->start_after = now + ASK_AGAIN;
	SpinLockRelease(&state->mutex);

	if (latch != NULL)
		SetLatch(latch);
	else if (starts)
	{
		BackgroundWorker worker =
			schedule_describe_worker(database, "pg_topics dispatcher", "topics_dispatcher_main");

		state->refused = !RegisterDynamicBackgroundWorker(&worker, NULL);
		if (state->refused)
		{
			/* Idle runners of other databases make room at once. */
			schedule_note_slot_needed();
			SpinLockAcquire(&state->mutex);
			state->start_after = now + ASK_AGAIN / 10;
			SpinLockRelease(&state->mutex);
		}
	}
	return latch != NULL || !state->refused;
}

bool
dispatcher_start_if_due(Oid database)
{
	const DispatcherState *state = schedule_dispatcher(database);

	if (state->start_at == NEVER || !may_start_dispatcher() ||
		GetCurrentTimestamp() < Max(state->start_at, state->start_after))
		return false;
	dispatcher_wake(database);
	return true;
}

/*
 * Whoever stops listening compares the counts once more afterwards.  Raising the
 * count was a full barrier, so either it sees our commit or we see that it has gone.
 */
void
dispatcher_note_commit(int channel)
{
	const volatile DispatcherState *state = schedule_dispatcher(MyDatabaseId);
	Latch						   *listener;

	if ((state->watched[channel / 64] & (UINT64CONST(1) << (channel % 64))) == 0)
	{
		dispatcher_start_if_due(MyDatabaseId);
		return;
	}
	listener = state->listener;
	if (listener != NULL)
		SetLatch(listener);
	else if (state->latch == NULL)
		dispatcher_wake(MyDatabaseId);
}
