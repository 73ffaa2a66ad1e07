/*
 * epoch_scan.c
 *	  Reading a topic for a report: partition by partition, and each epoch by epoch.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "group/lane_scan.h"
#include "meta/placement.h"
#include "read/offset_search.h"
#include "read/record_values.h"
#include "report/epoch_scan.h"

EpochScan *
epoch_scan_begin(const Topic *topic, int64 since, const ConsumerGroup *group)
{
	EpochScan *scan = palloc0(sizeof(EpochScan));

	scan->reader = reader_open(topic, GetActiveSnapshot());
	scan->partitioner = (Partitioner) topic->config.partitioner;
	scan->since = since;
	scan->partition = -1;
	scan->epoch = scan->reader->layout->nresizes;
	if (group != NULL)
	{
		scan->group = group;
		scan->positions = palloc(group->lanes * sizeof(LanePosition));
		scan->position_context = AllocSetContextCreate(CurrentMemoryContext, "pg_topics positions",
													   ALLOCSET_SMALL_SIZES);
	}
	else if (topic_is_distributed(topic))
	{
		scan->pruned = pruned_scan_open(topic, GetActiveSnapshot());
		scan->cluster = cluster_scan_open(scan->pruned, ALL_COLUMNS);
		selection_init(&scan->selection, topic);
		scan->selection.by_time = since != ALL_TIMES;
		scan->selection.times.min = clamp_millis(since);
	}
	return scan;
}

/* Reads the group's positions in the current partition, and returns the least. */
static int64
read_positions(EpochScan *scan)
{
	MemoryContext  caller = MemoryContextSwitchTo(scan->position_context);
	int64		   least = END_OF_LOG;
	PositionStore *store;

	MemoryContextReset(scan->position_context);
	store = positions_open(scan->reader->topic, scan->group, false);
	for (int lane = 0; lane < scan->group->lanes; lane++)
	{
		position_read(store, scan->partition, lane, &scan->positions[lane]);
		least = Min(least, scan->positions[lane].next_offset);
	}
	positions_close(store);
	MemoryContextSwitchTo(caller);
	return least;
}

static int64
find_first_offset(EpochScan *scan)
{
	int64  first;
	Record record;

	if (!layout_owns(scan->reader->layout, scan->partition))
		return END_OF_LOG;
	first = scan->group != NULL ? read_positions(scan) : 0;
	if (scan->since == ALL_TIMES)
		return first;
	if (!find_by_time(scan->reader, scan->partition, scan->since, &record))
		return END_OF_LOG;
	return Max(first, record.offset);
}

/* A distributed topic has one epoch. */
static bool
start_at_next_owner(EpochScan *scan)
{
	scan->hashed_over = scan->reader->layout->partitions;
	if (++scan->partition >= scan->hashed_over)
		return false;
	scan->selection.partitions = (IntSet){.min = scan->partition, .max = scan->partition};
	cluster_scan_start(scan->cluster, &scan->selection);
	return true;
}

bool
epoch_scan_next_epoch(EpochScan *scan)
{
	const Layout *layout = scan->reader->layout;

	if (scan->cluster != NULL)
		return start_at_next_owner(scan);
	for (;;)
	{
		int64 from;
		int64 end = END_OF_LOG;

		CHECK_FOR_INTERRUPTS();
		if (scan->epoch < layout->nresizes)
		{
			from = layout->resizes[scan->epoch++].end_offsets[scan->partition];
			from = Max(from, scan->first_offset);
		}
		else if (scan->partition + 1 < layout->width)
		{
			scan->partition++;
			scan->epoch = 0;
			from = scan->first_offset = find_first_offset(scan);
		}
		else
			return false;

		scan->hashed_over = layout->partitions;
		if (scan->epoch < layout->nresizes)
		{
			scan->hashed_over = layout->resizes[scan->epoch].from_partitions;
			end = layout->resizes[scan->epoch].end_offsets[scan->partition];
		}

		/* A partition takes no records in an epoch that has fewer partitions. */
		if (from < end && scan->partition < scan->hashed_over)
		{
			reader_seek(scan->reader, scan->partition, from, end);
			return true;
		}
	}
}

static bool
is_unread(const EpochScan *scan, const Record *record)
{
	int lanes = scan->group->lanes;

	return lane_wants(&scan->positions[record_lane(record, lanes)], lanes, record);
}

bool
epoch_scan_next_record(EpochScan *scan, Record *record)
{
	Assert(scan->partition >= 0 && scan->partition < scan->hashed_over);
	if (scan->cluster != NULL)
		return cluster_scan_next(scan->cluster, record);
	while (reader_next(scan->reader, record))
	{
		CHECK_FOR_INTERRUPTS();
		if (record->timestamp >= scan->since && (scan->group == NULL || is_unread(scan, record)))
			return true;
	}
	return false;
}

void
epoch_scan_end(EpochScan *scan)
{
	if (scan->group != NULL)
		MemoryContextDelete(scan->position_context);
	if (scan->cluster != NULL)
	{
		cluster_scan_close(scan->cluster);
		pruned_scan_close(scan->pruned);
	}
	reader_close(scan->reader);
}

int64
since_arg(FunctionCallInfo fcinfo, int n)
{
	return PG_ARGISNULL(n) ? ALL_TIMES : timestamp_to_millis_up(PG_GETARG_TIMESTAMPTZ(n));
}
