/*
 * read.c
 *	  The SQL functions that read one partition.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "cluster/call.h"
#include "read/offset_search.h"
#include "read/result.h"
#include "read/wakeup.h"
#include "util/args.h"
#include "util/errcodes.h"

#define FROM_EARLIEST (-1)

typedef struct ReadCall
{
	int			 partition;
	int64		 from;
	int			 max_records;
	bool		 only_look; /* return nothing that the transaction's snapshot lacks */
	RecordResult result;
} ReadCall;

static void
check_retained(const Reader *reader, int partition, int64 from)
{
	const Layout *layout = reader->layout;

	if (partition < layout->width && from != FROM_EARLIEST && from < layout->lost_below[partition])
		ereport(ERROR,
				(errcode(ERRCODE_TOPICS_OUT_OF_RANGE),
				 errmsg("offset " INT64_FORMAT " in partition %d of topic \"%s\" has been removed",
						from, partition, reader->topic->name),
				 errdetail("The partition starts at offset " INT64_FORMAT ".",
						   layout->start_offsets[partition]),
				 errhint("Pass a null from_offset to start at the earliest record.")));
}

/* The snapshot would show nothing of a partition that has come from another node since. */
static void
check_was_here(const Reader *reader, int partition)
{
	if (reader->layout->nsegments > 0 && !layout_owns(reader->layout, partition))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("partition %d of topic \"%s\" has moved since the snapshot",
							   partition, reader->topic->name),
						errhint("Retry the transaction.")));
}

static LookResult
read_records(const Topic *topic, Snapshot snapshot, TimestampTz *look_again_at, void *context)
{
	ReadCall  *call = context;
	Reader	  *reader;
	Record	   record;
	LookResult result = LOOK_NOTHING;

	topic_check_partition(topic, call->partition, topic->layout.width);
	topic_check_owner(topic, call->partition);
	reader = reader_open(topic, snapshot);
	check_was_here(reader, call->partition);
	check_retained(reader, call->partition, call->from);
	reader_seek(reader, call->partition, call->from, END_OF_LOG);
	while (call->result.count < call->max_records && reader_next(reader, &record))
	{
		result = LOOK_DONE;
		if (call->only_look)
			break;
		result_take(&call->result, reader, &record, NULL);
	}
	if (result != LOOK_DONE && TransactionIdIsValid(reader->blocker))
		result = LOOK_BLOCKED;
	reader_close(reader);
	return result;
}

PG_FUNCTION_INFO_V1(topics_read);
Datum
topics_read(PG_FUNCTION_ARGS)
{
	Topic	   *topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	TimestampTz deadline = deadline_arg(fcinfo, 4, "wait");
	ReadCall	call = {.partition = DatumGetInt32(required_arg(fcinfo, 1, "partition")),
						.from = PG_ARGISNULL(2) ? FROM_EARLIEST : PG_GETARG_INT64(2),
						.max_records = max_records_arg(fcinfo, 3)};

	if (!PG_ARGISNULL(2) && call.from < 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("from_offset must not be negative"),
						errhint("Pass null to start at the earliest record.")));

	topic_check_partition(topic, call.partition, topic->layout.width);
	if (!layout_owns(&topic->layout, call.partition))
		return call_owner(topic, fcinfo, CALL_READS, call.partition);

	result_begin(&call.result, fcinfo, "read_bytes");
	if (read_records(topic, GetActiveSnapshot(), NULL, &call) != LOOK_DONE && deadline != 0)
	{
		UnlockRelationOid(topic->relid, AccessShareLock);
		call.only_look = IsolationUsesXactSnapshot();
		wakeup_wait(topic->name, deadline, read_records, &call);
	}
	result_end(&call.result);
	return 0;
}

PG_FUNCTION_INFO_V1(topics_offset_for_time);
Datum
topics_offset_for_time(PG_FUNCTION_ARGS)
{
	Topic	   *topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	int			partition = DatumGetInt32(required_arg(fcinfo, 1, "partition"));
	TimestampTz ts = DatumGetTimestampTz(required_arg(fcinfo, 2, "ts"));
	Reader	   *reader;
	int64		offset;

	topic_check_partition(topic, partition, topic->layout.width);
	if (!layout_owns(&topic->layout, partition))
		return call_owner(topic, fcinfo, CALL_READS, partition);
	reader = reader_open(topic, GetActiveSnapshot());
	check_was_here(reader, partition);
	offset = offset_for_time(reader, partition, ts);
	reader_close(reader);
	PG_RETURN_INT64(offset);
}
