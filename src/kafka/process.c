/*
 * process.c
 *	  What the listener and its workers share: start-up, time and transactions.
 */
#include "postgres.h"

#include <time.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"

#include "kafka/process.h"
#include "kafka/settings.h"

#define MAX_KEPT_SCRATCH_BYTES (16 * 1024 * 1024)

#define KEPT_FREE_BYTES (16 * 1024 * 1024)

Millis
clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (Millis) now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

long
clock_timeout(Millis until)
{
	Millis left = until - clock_now();

	return (long) Max(0, Min(left, PG_INT32_MAX));
}

BackgroundWorker
process_describe(const char *kind, const char *function)
{
	BackgroundWorker worker = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "pg_topics",
	};

	snprintf(worker.bgw_name, BGW_MAXLEN, "pg_topics kafka %s", kind);
	strlcpy(worker.bgw_type, worker.bgw_name, BGW_MAXLEN);
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	return worker;
}

static void
force_setting(const char *name, const char *value)
{
	SetConfigOption(name, value, PGC_SUSET, PGC_S_OVERRIDE);
}

/*
 * Batches pass through buffers of about a megabyte.  Left alone, glibc returns
 * each to the kernel when it is freed, and the next one faults in every page.
 */
static void
keep_freed_memory(void)
{
#ifdef __GLIBC__
	mallopt(M_MMAP_THRESHOLD, KEPT_FREE_BYTES / 2);
	mallopt(M_TRIM_THRESHOLD, KEPT_FREE_BYTES);
#endif
}

void
process_start(int lock_timeout_ms)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(kafka_settings.database, NULL, 0);

	force_setting("search_path", "pg_catalog, pg_temp");
	force_setting("default_transaction_isolation", "read committed");
	force_setting("lock_timeout", psprintf("%d", lock_timeout_ms));
	keep_freed_memory();
	pgstat_report_activity(STATE_IDLE, NULL);
}

static void
check_termination(void)
{
	/* Between transactions there is nothing to cancel. */
	QueryCancelPending = false;
	CHECK_FOR_INTERRUPTS();
}

bool
process_check_signals(void)
{
	check_termination();
	if (!ConfigReloadPending)
		return false;
	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	return true;
}

Millis
process_report_statistics(void)
{
	long delay = pgstat_report_stat(false);

	return delay > 0 ? clock_now() + delay : NEVER;
}

StringInfo
scratch_buffer(void)
{
	static StringInfoData buffer;

	if (buffer.maxlen > MAX_KEPT_SCRATCH_BYTES)
	{
		pfree(buffer.data);
		buffer = (StringInfoData){0};
	}
	if (buffer.data == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

		initStringInfo(&buffer);
		MemoryContextSwitchTo(previous);
	}
	resetStringInfo(&buffer);
	return &buffer;
}

void
become_client(Client client)
{
	if (client.anonymous && superuser_arg(client.role))
		ereport(ERROR, (errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
						errmsg("pg_topics.kafka_anonymous_role has become a superuser")));
	SetUserIdAndSecContext(client.role, SECURITY_LOCAL_USERID_CHANGE);
}

static void
run_transaction(const Client *client, TransactionBody body, void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	Oid			  user;
	int			  security_context;
	bool		  commit;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	MemoryContextSwitchTo(context);
	PushActiveSnapshot(GetTransactionSnapshot());
	GetUserIdAndSecContext(&user, &security_context);
	if (client != NULL)
		become_client(*client);

	commit = body(argument);

	SetUserIdAndSecContext(user, security_context);
	PopActiveSnapshot();
	if (commit)
		CommitTransactionCommand();
	else
		AbortCurrentTransaction();
}

ErrorData *
transact(const Client *client, TransactionBody body, void *argument)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		run_transaction(client, body, argument);
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		disable_all_timeouts(false);
		QueryCancelPending = false;
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);

	/* SIGTERM cuts short the wait for a standby.  Such a commit must not be acknowledged. */
	check_termination();
	return error;
}

bool
error_is_transient(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		   error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
		   ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK;
}

void
log_error(ErrorData *error)
{
	error->elevel = LOG;
	ThrowErrorData(error);
}
