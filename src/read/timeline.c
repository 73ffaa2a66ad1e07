/*
 * timeline.c
 *	  Where a failover cut each partition's log.
 *
 * A promotion starts a timeline, and the offsets of the commits that the new
 * primary never got are given out again.  Nothing of ours runs at a promotion.
 * So a transaction that writes to a topic first stores the topic's high
 * watermarks, unless it sees that one on this timeline has.  Racing writers
 * each store their own, so none waits and none depends on another's commit.
 * The least is where the timeline began.
 */
#include "postgres.h"

#include "access/timeline.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "utils/snapmgr.h"

#include "meta/tables.h"
#include "read/offset_search.h"
#include "read/timeline.h"
#include "util/args.h"
#include "util/errcodes.h"

/* A dump or pg_upgrade brings rows whose timelines are another cluster's. */
#define SYSTEM_ARG INT8_ARG((int64) GetSystemIdentifier())

#define STILL_CURRENT (-1)

TimeLineID
current_timeline(void)
{
	TimeLineID timeline;

	if (!RecoveryInProgress())
		return GetWALInsertionTimeLine();
	GetXLogReplayRecPtr(&timeline);
	return timeline;
}

static void
take_first_column(HeapTuple row, TupleDesc desc, void *value)
{
	bool isnull;

	*(Datum *) value = heap_getattr(row, 1, desc, &isnull);
}

static void
store_start(const Topic *topic, TimeLineID timeline)
{
	Snapshot snapshot = register_latest_snapshot();
	Reader	*reader = reader_open(topic, snapshot);
	int		 width = reader->layout->width;
	int64	*offsets = palloc(sizeof(int64) * width);

	for (int partition = 0; partition < width; partition++)
		offsets[partition] = high_watermark(reader, partition);
	reader_close(reader);
	UnregisterSnapshot(snapshot);

	catalog_execute(
		"INSERT INTO topics_data.timeline (topic_id, id, system, timeline, start_offsets)"
		" VALUES ($1, $2, $3, $4, $5)",
		INT4_ARG(topic->id), INT8_ARG(catalog_next_id("timeline_ids")), SYSTEM_ARG,
		INT8_ARG(timeline), INT8S_ARG(offsets, width));
	pfree(offsets);
}

void
timeline_note_write(Topic *topic)
{
	TimeLineID timeline = GetWALInsertionTimeLine();
	Datum	   xmin = 0;

	if (timeline == 1 || topic->timeline_noted_by == FrozenTransactionId ||
		TransactionIdIsCurrentTransactionId(topic->timeline_noted_by))
		return;

	if (catalog_query("SELECT xmin FROM topics_data.timeline"
					  " WHERE topic_id = $1 AND system = $2 AND timeline = $3 LIMIT 1",
					  SQL_ARGS(INT4_ARG(topic->id), SYSTEM_ARG, INT8_ARG(timeline)),
					  take_first_column, &xmin) == 0)
	{
		store_start(topic, timeline);
		topic->timeline_noted_by = GetCurrentTransactionId();
	}
	else if (TransactionIdIsCurrentTransactionId(DatumGetTransactionId(xmin)))
		topic->timeline_noted_by = DatumGetTransactionId(xmin);
	else
		topic->timeline_noted_by = FrozenTransactionId;
}

static bool
timeline_in_history(TimeLineID timeline)
{
	TimeLineID current = current_timeline();

	return timeline == current ||
		   (timeline < current && tliInHistory(timeline, readTimeLineHistory(current)));
}

/* A start that is stored after the reader's snapshot is no lower than its high watermark. */
int64
timeline_end(Reader *reader, int partition, TimeLineID timeline)
{
	Datum end = 0;

	catalog_query("SELECT least(min(coalesce(start_offsets[$4 + 1], 0)), $5)"
				  " FROM topics_data.timeline"
				  " WHERE topic_id = $1 AND system = $2 AND timeline > $3",
				  SQL_ARGS(INT4_ARG(reader->topic->id), SYSTEM_ARG, INT8_ARG(timeline),
						   INT4_ARG(partition), INT8_ARG(PG_INT64_MAX)),
				  take_first_column, &end);
	return DatumGetInt64(end) != PG_INT64_MAX ? DatumGetInt64(end)
											  : high_watermark(reader, partition);
}

/* The partition need not exist: the failover may have lost the resize that made it. */
static int64
end_of_timeline_arg(const Topic *topic, int partition, FunctionCallInfo fcinfo, int n)
{
	int32	 timeline = DatumGetInt32(required_arg(fcinfo, n, "timeline"));
	Snapshot snapshot;
	Reader	*reader;
	int64	 end;

	topic_check_partition(topic, partition, partition < 0 ? topic->layout.width : MAX_PARTITIONS);
	if (timeline < 1)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("timeline must be at least 1"),
				 errhint("Pass what topics.timeline() returned with the last record read.")));
	if ((TimeLineID) timeline == current_timeline())
		return STILL_CURRENT;
	if (!timeline_in_history(timeline))
		ereport(ERROR,
				(errcode(ERRCODE_TOPICS_LOG_CUT),
				 errmsg("timeline %d is not in this server's history", timeline),
				 errdetail("The server is on timeline %u.", current_timeline()),
				 errhint("If it is a standby that lags, try again. Otherwise find a new position, "
						 "for example with topics.offset_for_time().")));

	snapshot = register_latest_snapshot();
	reader = reader_open(topic, snapshot);
	end = timeline_end(reader, partition, timeline);
	reader_close(reader);
	UnregisterSnapshot(snapshot);
	return end;
}

PG_FUNCTION_INFO_V1(topics_timeline);
Datum
topics_timeline(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT32((int32) current_timeline());
}

PG_FUNCTION_INFO_V1(topics_timeline_end);
Datum
topics_timeline_end(PG_FUNCTION_ARGS)
{
	Topic *topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	int	   partition = DatumGetInt32(required_arg(fcinfo, 1, "partition"));
	int64  end = end_of_timeline_arg(topic, partition, fcinfo, 2);

	if (end == STILL_CURRENT)
		PG_RETURN_NULL();
	PG_RETURN_INT64(end);
}

PG_FUNCTION_INFO_V1(topics_check_position);
Datum
topics_check_position(PG_FUNCTION_ARGS)
{
	Topic *topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	int	   partition = DatumGetInt32(required_arg(fcinfo, 1, "partition"));
	int64  end;

	/* A reader that has read nothing has nothing to lose. */
	if (PG_ARGISNULL(2))
		PG_RETURN_NULL();
	end = end_of_timeline_arg(topic, partition, fcinfo, 3);
	if (end != STILL_CURRENT && PG_GETARG_INT64(2) > end)
		ereport(ERROR,
				(errcode(ERRCODE_TOPICS_LOG_CUT),
				 errmsg("a failover cut partition %d of topic \"%s\" below offset " INT64_FORMAT,
						partition, topic->name, PG_GETARG_INT64(2)),
				 errdetail("What was read on timeline %d from offset " INT64_FORMAT " on is lost.",
						   PG_GETARG_INT32(3), end),
				 errhint("Resume at topics.timeline_end(), with the current topics.timeline().")));
	PG_RETURN_DATUM(PG_GETARG_DATUM(2));
}
