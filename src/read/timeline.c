/*
 * timeline.c
 *	  Where a failover cut each partition's log.
 *
 * A promotion starts a timeline, and the offsets of the commits that the new
 * primary never got are given out again.  Nothing of ours runs at a promotion.
 * So a transaction that writes to a topic first stores the topic's high
 * watermarks, unless it finds them stored for this timeline.  Racing writers
 * each store their own, so none waits and none depends on another's commit.
 * The least is where the timeline began.
 */
#include "postgres.h"

#include "access/timeline.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "utils/array.h"
#include "utils/snapmgr.h"

#include "meta/catalog_scan.h"
#include "meta/placement.h"
#include "meta/tables.h"
#include "read/offset_search.h"
#include "read/timeline.h"
#include "store/tail.h"
#include "util/args.h"
#include "util/errcodes.h"

enum
{
	START_TOPIC_ID,
	START_SYSTEM,
	START_TIMELINE,
	START_OFFSETS
};

static const CatalogColumn start_columns[] = {
	[START_TOPIC_ID] = {"topic_id", INT4OID},
	[START_SYSTEM] = {"system", INT8OID},
	[START_TIMELINE] = {"timeline", INT8OID},
	[START_OFFSETS] = {"start_offsets", INT8ARRAYOID},
};

static CatalogTable start_table = CATALOG_TABLE("timeline", start_columns);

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

/* SnapshotSelf sees all that has committed, and takes no predicate locks under SERIALIZABLE. */
static void
begin_scan_of_starts(CatalogScan *scan, const Topic *topic)
{
	catalog_scan_begin(scan, &start_table, "timeline_pkey", SnapshotSelf, START_TOPIC_ID, 1,
					   &(Datum){Int32GetDatum(topic->id)});
}

static bool
next_start_after(CatalogScan *scan, TimeLineID timeline)
{
	while (catalog_scan_next(scan))
	{
		/* A dump or pg_upgrade brings rows whose timelines are another cluster's. */
		if ((uint64) DatumGetInt64(scan->values[START_SYSTEM]) == GetSystemIdentifier() &&
			DatumGetInt64(scan->values[START_TIMELINE]) > timeline)
			return true;
	}
	return false;
}

/* The transaction that stored a start of this timeline; FrozenTransactionId unless it is ours. */
static TransactionId
find_start(const Topic *topic, TimeLineID timeline)
{
	TransactionId xmin = InvalidTransactionId;
	CatalogScan	  scan;

	begin_scan_of_starts(&scan, topic);
	while (!TransactionIdIsValid(xmin) && next_start_after(&scan, timeline - 1))
	{
		if (DatumGetInt64(scan.values[START_TIMELINE]) != timeline)
			continue;
		xmin = HeapTupleHeaderGetXmin(scan.row->t_data);
		if (!TransactionIdIsCurrentTransactionId(xmin))
			xmin = FrozenTransactionId;
	}
	catalog_scan_end(&scan);
	return xmin;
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
		INT4_ARG(topic->id), INT8_ARG(catalog_next_id("timeline_ids")),
		INT8_ARG((int64) GetSystemIdentifier()), INT8_ARG(timeline), INT8S_ARG(offsets, width));
	pfree(offsets);
}

void
timeline_note_write(Topic *topic)
{
	TimeLineID timeline = GetWALInsertionTimeLine();

	if (timeline == 1 || topic->timeline_noted_by == FrozenTransactionId ||
		TransactionIdIsCurrentTransactionId(topic->timeline_noted_by))
		return;

	topic->timeline_noted_by = find_start(topic, timeline);
	if (!TransactionIdIsValid(topic->timeline_noted_by))
	{
		store_start(topic, timeline);
		topic->timeline_noted_by = GetCurrentTransactionId();
	}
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
	int64		end = PG_INT64_MAX;
	CatalogScan scan;

	begin_scan_of_starts(&scan, reader->topic);
	while (next_start_after(&scan, timeline))
	{
		bool  isnull;
		Datum start = array_get_element(scan.values[START_OFFSETS], 1, &(int){partition + 1}, -1,
										sizeof(int64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE, &isnull);

		end = Min(end, isnull ? 0 : DatumGetInt64(start));
	}
	catalog_scan_end(&scan);
	return end != PG_INT64_MAX ? end : high_watermark(reader, partition);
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

	/* Each node has timelines of its own, so the question is not passed on. */
	if (partition < topic->layout.width)
		topic_check_owner(topic, partition);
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

/*
 * A backup that is started without recovery.signal loses commits, yet stays on
 * its timeline.  All that shows it is a position past the end of the log.
 */
static void
check_within_log(const Topic *opened, int partition, int64 position)
{
	Topic *topic = topic_latest(opened);
	int64  end = 0;

	/* A standby may just not have replayed that far. */
	if (RecoveryInProgress())
		return;
	if (partition < topic->layout.width)
	{
		/* With the segment's lock in hand, the bound is never "unknown". */
		OpenSegment open =
			segment_open(topic, layout_active_segment(&topic->layout), AccessShareLock);

		end = tail_upper_bound(topic, partition);
		segment_close(open, AccessShareLock);
	}
	if (position > end)
		ereport(ERROR,
				(errcode(ERRCODE_TOPICS_LOG_CUT),
				 errmsg("offset " INT64_FORMAT " is past the end of partition %d of topic \"%s\"",
						position, partition, topic->name),
				 errdetail("The partition ends at " INT64_FORMAT ". The server may have been "
						   "restored from a backup, or the topic made again.",
						   end),
				 errhint("Find a new position, for example with topics.offset_for_time().")));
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
	if (end == STILL_CURRENT)
		check_within_log(topic, partition, PG_GETARG_INT64(2));
	else if (PG_GETARG_INT64(2) > end)
		ereport(ERROR,
				(errcode(ERRCODE_TOPICS_LOG_CUT),
				 errmsg("a failover cut partition %d of topic \"%s\" below offset " INT64_FORMAT,
						partition, topic->name, PG_GETARG_INT64(2)),
				 errdetail("What was read on timeline %d from offset " INT64_FORMAT " on is lost.",
						   PG_GETARG_INT32(3), end),
				 errhint("Resume at topics.timeline_end(), with the current topics.timeline().")));
	PG_RETURN_DATUM(PG_GETARG_DATUM(2));
}
