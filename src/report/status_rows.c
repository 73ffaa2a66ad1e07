/*
 * status_rows.c
 *	  Opening a topic for a status view, and building the view's rows.
 *
 * The views show the present, whatever the caller's snapshot.  They release each
 * topic's lock when its rows are made, because one query may cover more topics
 * than the lock table has room for.
 */
#include "postgres.h"

#include "access/subtrans.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "meta/tables.h"
#include "report/status_rows.h"
#include "util/monitor.h"

bool
status_begin(Status *status, FunctionCallInfo fcinfo, int32 topic_id)
{
	Topic *topic = topic_find_by_id(topic_id);

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	if (topic == NULL || !(topic_allows(topic, GetUserId(), TOPIC_DESCRIBE) || user_is_monitor()))
		return false;
	topic = topic_lock(topic, AccessShareLock, true);
	if (topic == NULL)
		return false;

	*status = (Status){.result = (ReturnSetInfo *) fcinfo->resultinfo, .topic = topic};
	status->snapshot = register_latest_snapshot();
	status->reader = reader_open(topic, status->snapshot);
	return true;
}

void
status_end(Status *status)
{
	Assert(status->ncolumns == 0);
	reader_close(status->reader);
	UnregisterSnapshot(status->snapshot);
	UnlockRelationOid(status->topic->relid, AccessShareLock);
}

void
status_add_if(Status *status, bool present, Datum value)
{
	Assert(status->ncolumns < MAX_STATUS_COLUMNS);
	status->nulls[status->ncolumns] = !present;
	status->values[status->ncolumns++] = value;
}

void
status_add(Status *status, Datum value)
{
	status_add_if(status, true, value);
}

void
status_add_null(Status *status)
{
	status_add_if(status, false, 0);
}

void
status_add_text(Status *status, const char *string)
{
	status_add_if(status, string != NULL, string != NULL ? CStringGetTextDatum(string) : 0);
}

void
status_add_time(Status *status, TimestampTz time)
{
	status_add_if(status, time != 0, TimestampTzGetDatum(time));
}

void
status_add_ints(Status *status, const Bitmapset *set)
{
	ArrayBuildState *array = initArrayResult(INT4OID, CurrentMemoryContext, false);

	for (int i = bms_next_member(set, -1); i >= 0; i = bms_next_member(set, i))
		accumArrayResult(array, Int32GetDatum(i), false, INT4OID, CurrentMemoryContext);
	status_add(status, makeArrayResult(array, CurrentMemoryContext));
}

void
status_add_write_time(Status *status, int partition, int64 offset, int64 timestamp)
{
	if (status->write_times == NULL)
		status->write_times = write_times_load(status->reader);
	status_add_time(status, write_time(status->write_times, partition, offset, timestamp));
}

void
status_add_transaction(Status *status, TransactionId xid)
{
	int pid;

	/* pg_subtrans may have been truncated below TransactionXmin. */
	if (TransactionIdIsNormal(xid) && TransactionIdFollowsOrEquals(xid, TransactionXmin))
		xid = SubTransGetTopmostTransaction(xid);
	pid = BackendXidGetPid(xid);
	status_add_if(status, TransactionIdIsValid(xid), TransactionIdGetDatum(xid));
	status_add_if(status, pid != 0, Int32GetDatum(pid));
}

void
status_put_row(Status *status)
{
	if (status->ncolumns != status->result->setDesc->natts)
		elog(ERROR, "function's result does not have the expected columns");
	tuplestore_putvalues(status->result->setResult, status->result->setDesc, status->values,
						 status->nulls);
	status->ncolumns = 0;
	CHECK_FOR_INTERRUPTS();
}
