/*
 * status.c
 *	  The rows of topics.list and topics.partitions, and the plumbing of all
 *	  status views.
 *
 * They show the present, whatever the caller's snapshot, and keep no lock: one
 * query may visit more topics than the lock table has room for.
 */
#include "postgres.h"

#include "access/subtrans.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "meta/tables.h"
#include "read/offset_search.h"
#include "report/status.h"

bool
status_begin(Status *status, FunctionCallInfo fcinfo, int32 topic_id, TopicAccess access)
{
	Topic *topic = topic_find_by_id(topic_id);

	InitMaterializedSRF(fcinfo, 0);
	if (topic == NULL || !topic_allows(topic, GetUserId(), access))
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
status_add_text(Status *status, const char *string)
{
	status_add_if(status, string != NULL, string != NULL ? CStringGetTextDatum(string) : 0);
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
status_add_transaction(Status *status, TransactionId xid)
{
	int pid;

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

PG_FUNCTION_INFO_V1(topics_topic_status);
Datum
topics_topic_status(PG_FUNCTION_ARGS)
{
	Status status;

	if (!status_begin(&status, fcinfo, PG_GETARG_INT32(0), TOPIC_DESCRIBE))
		return 0;
	status_add(&status, Int32GetDatum(status.topic->layout.partitions));
	status_add(&status, ObjectIdGetDatum(status.topic->relid));
	status_add(&status, ObjectIdGetDatum(status.topic->key_type));
	status_add(&status, ObjectIdGetDatum(status.topic->value_type));
	status_add(&status,
			   JsonbPGetDatum(options_with_defaults(topic_options, status.topic->stored_config)));
	status_put_row(&status);
	status_end(&status);
	return 0;
}

PG_FUNCTION_INFO_V1(topics_partition_status);
Datum
topics_partition_status(PG_FUNCTION_ARGS)
{
	Status		  status;
	const Layout *layout;

	if (!status_begin(&status, fcinfo, PG_GETARG_INT32(0), TOPIC_DESCRIBE))
		return 0;
	layout = status.reader->layout;
	for (int partition = 0; partition < layout->width; partition++)
	{
		int64		  watermark = high_watermark(status.reader, partition);
		TransactionId blocker = status.reader->blocker;

		status_add(&status, Int32GetDatum(partition));
		status_add(&status, Int64GetDatum(layout->start_offsets[partition]));
		status_add(&status, Int64GetDatum(watermark));
		status_add(&status, Int64GetDatum(TransactionIdIsValid(blocker)
											  ? end_offset(status.reader, partition)
											  : watermark));
		status_add_transaction(&status, blocker);
		status_add(&status, BoolGetDatum(partition < layout->partitions));
		status_put_row(&status);
	}
	status_end(&status);
	return 0;
}
