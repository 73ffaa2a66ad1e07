/*
 * launcher.c
 *	  The process that starts maintenance and dispatchers in databases that nobody is using.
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
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "maintenance/launcher.h"
#include "maintenance/worker.h"
#include "store/database_schedule.h"

#define NAP_MS			1000
#define SHORT_NAP_MS	20
#define RESTART_SECONDS 5

/* What an interrupted DROP DATABASE leaves in datconnlimit. */
#define INVALID_DATABASE (-2)

bool launcher_is_registered;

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

	launcher_is_registered = process_shared_preload_libraries_in_progress && !IsBinaryUpgrade;
	if (launcher_is_registered)
		RegisterBackgroundWorker(&launcher);
}

/* The databases in which workers may start unasked. */
static List *
list_databases(void)
{
	MemoryContext caller = CurrentMemoryContext;
	List		 *oids = NIL;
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

		if (!database->datallowconn || database->datistemplate ||
			database->datconnlimit == INVALID_DATABASE)
			continue;
		MemoryContextSwitchTo(caller);
		oids = lappend_oid(oids, database->oid);
		MemoryContextSwitchTo(CurTransactionContext);
	}
	table_endscan(scan);
	table_close(databases, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	return oids;
}

/* Serves the database that has waited longest.  Returns false if there was none, or no slot. */
static bool
start_maintenance(List *databases)
{
	TimestampTz earliest = GetCurrentTimestamp();
	Oid			found = InvalidOid;
	ListCell   *cell;

	/* Idle databases can wait their turn for a worker slot. */
	if (!maintenance_enabled || schedule_running_workers() > max_worker_processes / 2)
		return false;
	foreach (cell, databases)
	{
		TimestampTz due_at = schedule_database_due_at(lfirst_oid(cell));

		if (due_at <= earliest)
		{
			earliest = due_at;
			found = lfirst_oid(cell);
		}
	}
	return OidIsValid(found) && schedule_wake_worker(found, WORKER_RETENTION);
}

/* Starts one at most, as they would otherwise take every slot after a restart.  They take turns. */
static bool
start_dispatcher(List *databases)
{
	static int turn;

	for (int i = 0; i < list_length(databases); i++)
	{
		turn = (turn + 1) % list_length(databases);
		if (dispatcher_start_if_due(list_nth_oid(databases, turn)))
			return true;
	}
	return false;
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
		List *databases;
		bool  started;

		CHECK_FOR_INTERRUPTS();
		worker_reload_config();

		databases = list_databases();
		started = start_maintenance(databases);
		started |= start_dispatcher(databases);
		list_free(databases);

		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  started ? SHORT_NAP_MS : NAP_MS, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
}
