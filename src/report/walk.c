/*
 * walk.c
 *	  A report's pass over a topic: partition by partition, epoch by epoch.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "group/lanes.h"
#include "log/position.h"
#include "log/rows.h"
#include "report/walk.h"

Walk *
walk_begin(const Topic *topic, int64 since, const ConsumerGroup *group)
{
	Walk *walk = palloc0(sizeof(Walk));

	walk->reader = reader_open(topic, GetActiveSnapshot());
	walk->partitioner = (Partitioner) topic->config.partitioner;
	walk->since = since;
	walk->partition = -1;
	walk->epoch = walk->reader->layout->nresizes;
	if (group != NULL)
	{
		walk->group = group;
		walk->cursors = palloc(group->lanes * sizeof(Cursor));
		walk->cursor_context =
			AllocSetContextCreate(CurrentMemoryContext, "report cursors", ALLOCSET_SMALL_SIZES);
	}
	return walk;
}

/* Returns the least of the partition's cursors. */
static int64
read_cursors(Walk *walk)
{
	MemoryContext caller = MemoryContextSwitchTo(walk->cursor_context);
	int64		  least = END_OF_LOG;
	CursorStore	 *store;

	MemoryContextReset(walk->cursor_context);
	store = cursors_open(walk->reader->topic, walk->group, false);
	for (int lane = 0; lane < walk->group->lanes; lane++)
	{
		cursor_read(store, walk->partition, lane, &walk->cursors[lane]);
		least = Min(least, walk->cursors[lane].next_offset);
	}
	cursors_close(store);
	MemoryContextSwitchTo(caller);
	return least;
}

static int64
find_first_offset(Walk *walk)
{
	int64  first = walk->group != NULL ? read_cursors(walk) : 0;
	Record record;

	if (walk->since == ALL_TIMES)
		return first;
	if (!find_by_time(walk->reader, walk->partition, walk->since, &record))
		return END_OF_LOG;
	return Max(first, record.offset);
}

bool
walk_next_stretch(Walk *walk)
{
	const Layout *layout = walk->reader->layout;

	for (;;)
	{
		int64 from;
		int64 end = END_OF_LOG;

		CHECK_FOR_INTERRUPTS();
		if (walk->epoch < layout->nresizes)
		{
			from = layout->resizes[walk->epoch++].end_offsets[walk->partition];
			from = Max(from, walk->first_offset);
		}
		else if (walk->partition + 1 < layout->width)
		{
			walk->partition++;
			walk->epoch = 0;
			from = walk->first_offset = find_first_offset(walk);
		}
		else
			return false;

		walk->hashed_over = layout->partitions;
		if (walk->epoch < layout->nresizes)
		{
			walk->hashed_over = layout->resizes[walk->epoch].from_partitions;
			end = layout->resizes[walk->epoch].end_offsets[walk->partition];
		}
		if (from < end && walk->partition < walk->hashed_over)
		{
			reader_seek(walk->reader, walk->partition, from, end);
			return true;
		}
	}
}

static bool
is_unread(const Walk *walk, const Record *record)
{
	int lanes = walk->group->lanes;

	return lane_wants(&walk->cursors[record_lane(record, lanes)], lanes, record);
}

bool
walk_next_record(Walk *walk, Record *record)
{
	while (reader_next(walk->reader, record))
	{
		CHECK_FOR_INTERRUPTS();
		if (record->timestamp >= walk->since && (walk->group == NULL || is_unread(walk, record)))
			return true;
	}
	return false;
}

void
walk_end(Walk *walk)
{
	if (walk->group != NULL)
		MemoryContextDelete(walk->cursor_context);
	reader_close(walk->reader);
}

int64
since_arg(FunctionCallInfo fcinfo, int n)
{
	return PG_ARGISNULL(n) ? ALL_TIMES : timestamp_to_millis_up(PG_GETARG_TIMESTAMPTZ(n));
}
