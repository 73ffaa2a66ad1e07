/*
 * process.c
 *	  Start-up and housekeeping of the listener and its workers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "kafka/process/process.h"
#include "kafka/process/role_settings.h"
#include "kafka/process/settings.h"

#define MAX_KEPT_SCRATCH_BYTES (16 * 1024 * 1024)

static volatile sig_atomic_t cancels;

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

static void
handle_cancel(SIGNAL_ARGS)
{
	cancels = cancels < SIG_ATOMIC_MAX ? cancels + 1 : 0;
	StatementCancelHandler(postgres_signal_arg);
}

int
process_cancels(void)
{
	int count = cancels;

	QueryCancelPending = false;
	return count;
}

void
process_start(int lock_timeout_ms)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGINT, handle_cancel);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	connect_with_server_settings(kafka_settings.database);

	force_setting("search_path", "pg_catalog, pg_temp");
	force_setting("default_transaction_isolation", "read committed");
	force_setting("lock_timeout", psprintf("%d", lock_timeout_ms));
	pgstat_report_activity(STATE_IDLE, NULL);
}

bool
process_check_signals(void)
{
	/* Between transactions there is nothing to cancel. */
	QueryCancelPending = false;
	CHECK_FOR_INTERRUPTS();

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
