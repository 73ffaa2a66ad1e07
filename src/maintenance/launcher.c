/*
 * launcher.c
 *	  The process that starts maintenance in databases that nobody is using.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "maintenance/launcher.h"
#include "store/database_schedule.h"

#define NAP_MS			1000
#define SHORT_NAP_MS	20
#define RESTART_SECONDS 5

/* What an interrupted DROP DATABASE leaves in datconnlimit. */
#define INVALID_DATABASE (-2)

void
launcher_init(void)
{
	BackgroundWorker launcher = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = RESTART_SECONDS,
		.bgw_library_name = "pg_topics",
		.bgw_function_name = "topics_launcher_main",
		.bgw_name = "pg_topics launcher",
		.bgw_type = "pg_topics launcher",
	};

	if (process_shared_preload_libraries_in_progress && !IsBinaryUpgrade)
		RegisterBackgroundWorker(&launcher);
}

/* Returns the database that has waited longest, or InvalidOid if none is due. */
static Oid
most_overdue_database(void)
{
	TimestampTz	  earliest = GetCurrentTimestamp();
	Oid			  found = InvalidOid;
	Relation	  databases;
	TableScanDesc scan;
	HeapTuple	  row;

	StartTransactionCommand();
	(void) GetTransactionSnapshot();
	databases = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(databases, 0, NULL);
	while ((row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(row);
		TimestampTz		 due_at;

		if (!database->datallowconn || database->datistemplate ||
			database->datconnlimit == INVALID_DATABASE)
			continue;
		due_at = schedule_database_due_at(database->oid);
		if (due_at <= earliest)
		{
			earliest = due_at;
			found = database->oid;
		}
	}
	table_endscan(scan);
	table_close(databases, AccessShareLock);
	CommitTransactionCommand();
	return found;
}

void
topics_launcher_main(Datum arg)
{
	pqsignal(SIGTERM, die);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);

	for (;;)
	{
		Oid database = InvalidOid;

		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}

		/* Idle databases can wait their turn for a worker slot. */
		if (maintenance_enabled && schedule_running_workers() <= max_worker_processes / 2)
			database = most_overdue_database();
		if (OidIsValid(database) && !schedule_wake_worker(database, WORKER_RETENTION))
			database = InvalidOid;

		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  OidIsValid(database) ? SHORT_NAP_MS : NAP_MS, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
}
