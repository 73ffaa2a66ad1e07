/*
 * dispatcher.c
 *	  The process that starts a database's runners and delivers its scheduled records.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"

#include "maintenance/worker.h"
#include "pipeline/dispatcher.h"
#include "store/database_schedule.h"

void
topics_dispatcher_main(Datum database_oid)
{
	worker_connect(DatumGetObjectId(database_oid), true);
	schedule_dispatcher(MyDatabaseId)->start_at = NEVER;
	proc_exit(0);
}
