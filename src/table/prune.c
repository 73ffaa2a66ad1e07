/*
 * prune.c
 *	  Pruning partitions and segments, and reading what is left in either
 *	  direction.
 *
 * Every span ends at or below the high watermark.  Otherwise a scan that jumped
 * over an undecided row would find records that a full scan does not.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "read/offset_search.h"
#include "read/watermark_cache.h"
#include "table/prune.h"

/* Listed offsets this close are likely to share a batch, so one span takes them. */
#define MAX_GAP_IN_SPAN 256

/* A key that is in more batches than this is found sooner by reading than by listing them all. */
#define MAX_RANGES_FOR_FEW 1000

PrunedScan *
pruned_scan_open(const Topic *topic, Snapshot snapshot)
{
	PrunedScan *pruned = palloc0(sizeof(PrunedScan));

	pruned->context = CurrentMemoryContext;
	pruned->reader = reader_open(topic, snapshot);
	pruned->watermarks = palloc0(sizeof(int64) * pruned->reader->layout->width);
	return pruned;
}

void
pruned_scan_close(PrunedScan *pruned)
{
	reader_close(pruned->reader);
	if (pruned->stack != NULL)
		pfree(pruned->stack);
	if (pruned->key_ranges.items != NULL)
		pfree(pruned->key_ranges.items);
	bms_free(pruned->indexed);
	bms_free(pruned->dropped);
	pfree(pruned->watermarks);
	pfree(pruned);
}

void
pruned_scan_start(PrunedScan *pruned, const Selection *selection)
{
	const Layout *layout = pruned->reader->layout;

	pruned->selection = selection;
	pruned->next_partition = pruned->order.partitions_descend ? layout->width - 1 : 0;
	pruned->rest_from = pruned->rest_end = 0;
	pruned->in_span = false;
	pruned->mode = BATCH_FINISHED;
	if (layout->nsegments == 0 || selection_is_empty(selection))
		pruned->next_partition = -1;
	pruned->first_segment = 0;
	pruned->last_segment = layout->nsegments - 1;
	pruned->looked_up = false;
}

void
pruned_scan_start_segment(PrunedScan *pruned, const Selection *selection, int segment)
{
	pruned_scan_start(pruned, selection);
	pruned->first_segment = pruned->last_segment = segment;
}

void
pruned_scan_drop_partition(PrunedScan *pruned)
{
	MemoryContext caller = MemoryContextSwitchTo(pruned->context);

	pruned->dropped = bms_add_member(pruned->dropped, pruned->partition);
	pruned->rest_end = pruned->rest_from;
	pruned->in_span = false;
	pruned->mode = BATCH_FINISHED;
	MemoryContextSwitchTo(caller);
}

int64
pruned_scan_watermark(PrunedScan *pruned, int partition)
{
	if (pruned->watermarks[partition] == 0)
		pruned->watermarks[partition] =
			1 + (pruned->estimating ? end_offset(pruned->reader, partition)
									: high_watermark(pruned->reader, partition));
	return pruned->watermarks[partition] - 1;
}

/* The next selected partition, or -1 when there is none left. */
static int
choose_partition(PrunedScan *pruned)
{
	const IntSet *wanted = &pruned->selection->partitions;
	int			  width = pruned->reader->layout->width;
	bool		  down = pruned->order.partitions_descend;
	int64		  partition = pruned->next_partition;

	if (partition < 0)
		return -1;
	if (pruned->shared_partition != NULL)
	{
		do
			partition = pg_atomic_fetch_add_u32(pruned->shared_partition, 1);
		while (partition < width && !intset_contains(wanted, partition));
	}
	else if (!intset_round(wanted, &partition, down))
		partition = width;

	if (partition >= width)
		return (int) (pruned->next_partition = -1);
	pruned->next_partition = down ? partition - 1 : partition + 1;
	return (int) partition;
}

static bool
enter_next_partition(PrunedScan *pruned)
{
	const Layout *layout = pruned->reader->layout;
	const IntSet *offsets = &pruned->selection->offsets;
	int			  partition = choose_partition(pruned);

	if (partition < 0)
		return false;
	pruned->partition = partition;
	pruned->partition_counted = false;
	pruned->rest_from = Max(Max(offsets->min, layout->start_offsets[partition]),
							layout->segments[pruned->first_segment].start_offsets[partition]);
	pruned->rest_end =
		Min(offsets->max + 1, layout_segment_end(layout, pruned->last_segment, partition));
	if (bms_is_member(partition, pruned->dropped))
		pruned->rest_end = pruned->rest_from;
	return true;
}

/* The last of the listed offsets that follow closely on "first". */
static int64
end_of_cluster(const IntSet *offsets, int64 first, int64 limit, bool down)
{
	int64 last = first;

	while (down ? last > limit : last < limit)
	{
		int64 next = down ? last - 1 : last + 1;

		if (!intset_round(offsets, &next, down) ||
			(down ? last - next : next - last) > MAX_GAP_IN_SPAN)
			return last;
		last = next;
	}
	return limit;
}

/* What is left of the partition is what follows the span, in the scan's direction. */
static void
rest_follows_span(PrunedScan *pruned, bool down)
{
	if (down)
		pruned->rest_end = pruned->from;
	else
		pruned->rest_from = pruned->end;
}

/* Cuts the next span off what is left of the partition. */
static bool
cut_span(PrunedScan *pruned)
{
	const Layout *layout = pruned->reader->layout;
	const IntSet *offsets = &pruned->selection->offsets;
	int			  partition = pruned->partition;
	bool		  down = pruned->order.offsets_descend;
	int64		  first = down ? pruned->rest_end - 1 : pruned->rest_from;
	int64		  last;
	int			  segment;

	if (pruned->rest_from >= pruned->rest_end || !intset_round(offsets, &first, down) ||
		first < pruned->rest_from || first >= pruned->rest_end)
		return false;

	segment = layout_find_segment(layout, partition, first);
	if (down)
		last = Max(pruned->rest_from,
				   segment == 0 ? 0 : layout->segments[segment].start_offsets[partition]);
	else
		last = Min(pruned->rest_end, layout_segment_end(layout, segment, partition)) - 1;
	if (offsets->members != NULL)
		last = end_of_cluster(offsets, first, last, down);

	pruned->segment = segment;
	pruned->last_row_end = END_OF_LOG;
	pruned->from = Min(first, last);
	pruned->end = Max(first, last) + 1;
	rest_follows_span(pruned, down);
	return true;
}

/*
 * A key is where it hashed to when the segment was written, unless the writer
 * noted that the partition has keys from elsewhere.
 */
static bool
span_may_have_keys(PrunedScan *pruned)
{
	const Segment *segment = &pruned->reader->layout->segments[pruned->segment];
	RunningSummary summary;

	if (selection_hashes_to(pruned->selection, pruned->partition, segment->partitions))
		return true;
	return segment_summary(pruned->reader, pruned->segment, pruned->partition, &summary) &&
		   summary.strays;
}

/* Whether any partition has selected offsets in the segment. */
static bool
segment_is_selected(const PrunedScan *pruned, int segment)
{
	const Layout *layout = pruned->reader->layout;
	const IntSet *offsets = &pruned->selection->offsets;

	for (int p = 0; p < layout->segments[segment].partitions; p++)
	{
		if (layout->segments[segment].start_offsets[p] <= offsets->max &&
			layout_segment_end(layout, segment, p) > Max(offsets->min, layout->start_offsets[p]))
			return true;
	}
	return false;
}

static bool
look_up_in_segment(PrunedScan *pruned, int segment, int limit)
{
	SegmentScan *scan = reader_use_segment(pruned->reader, segment);
	int			 before = pruned->key_ranges.count;

	for (int i = 0; i < pruned->selection->nkeys; i++)
	{
		if (!key_index_find(scan, pruned->selection->keys[i].hash, limit, &pruned->key_ranges))
		{
			pruned->key_ranges.count = before;
			return false;
		}
	}
	return true;
}

/* Once the ranges outgrow their memory, the remaining segments are read as if they had no index. */
static void
look_up_keys(PrunedScan *pruned)
{
	MemoryContext caller = MemoryContextSwitchTo(pruned->context);
	int			  limit = pruned->wants_few ? MAX_RANGES_FOR_FEW : key_ranges_in_work_mem();

	bms_free(pruned->indexed);
	pruned->indexed = NULL;
	pruned->key_ranges.count = 0;
	for (int i = pruned->first_segment; i <= pruned->last_segment; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!pruned->reader->layout->segments[i].keys_indexed || !segment_is_selected(pruned, i))
			continue;
		if (!look_up_in_segment(pruned, i, limit))
			break;
		pruned->indexed = bms_add_member(pruned->indexed, i);
	}
	key_ranges_sort(&pruned->key_ranges);
	pruned->looked_up = true;
	MemoryContextSwitchTo(caller);
}

/* Narrows the span to its first range in the scan's direction, and gives back what follows. */
static bool
narrow_span_by_index(PrunedScan *pruned)
{
	const KeyRanges *ranges = &pruned->key_ranges;
	bool			 down = pruned->order.offsets_descend;
	int i = key_ranges_search(ranges, pruned->partition, down ? pruned->end - 1 : pruned->from);

	if (down && (i == ranges->count || ranges->items[i].partition != pruned->partition ||
				 ranges->items[i].from >= pruned->end))
		i--;
	if (i < 0 || i == ranges->count || ranges->items[i].partition != pruned->partition ||
		ranges->items[i].from >= pruned->end || ranges->items[i].end <= pruned->from)
		return false;

	pruned->last_row_end = ranges->items[i].end - 1;
	pruned->from = Max(pruned->from, ranges->items[i].from);
	pruned->end = Min(pruned->end, ranges->items[i].end);
	rest_follows_span(pruned, down);
	return true;
}

static bool
narrow_span_by_key(PrunedScan *pruned)
{
	if (!pruned->looked_up)
		look_up_keys(pruned);
	return bms_is_member(pruned->segment, pruned->indexed) ? narrow_span_by_index(pruned)
														   : span_may_have_keys(pruned);
}

/* This comes after the keys, so that no watermark is searched for in a partition that lacks them. */
static bool
narrow_span_by_watermark(PrunedScan *pruned)
{
	int64 watermark;

	if (pruned->end <= watermark_recalled(pruned->reader, pruned->partition))
		return true;
	watermark = pruned_scan_watermark(pruned, pruned->partition);
	if (!pruned->estimating)
		watermark_remember(pruned->reader, pruned->partition, watermark);
	pruned->rest_end = Min(pruned->rest_end, watermark);
	pruned->end = Min(pruned->end, watermark);
	return pruned->from < pruned->end;
}

static bool
narrow_span_by_time(PrunedScan *pruned)
{
	const IntSet *times = &pruned->selection->times;

	return segment_time_range(pruned->reader, pruned->segment, pruned->partition,
							  times->min <= MINUS_INFINITY_MILLIS ? PG_INT64_MIN : times->min,
							  times->max >= INFINITY_MILLIS ? PG_INT64_MAX : times->max,
							  &pruned->from, &pruned->end);
}

bool
pruned_scan_next_span(PrunedScan *pruned)
{
	const Selection *selection = pruned->selection;

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (!cut_span(pruned))
		{
			if (!enter_next_partition(pruned))
				return false;
		}
		else if ((!selection->by_key || narrow_span_by_key(pruned)) &&
				 narrow_span_by_watermark(pruned) &&
				 (!selection->by_time || narrow_span_by_time(pruned)))
			break;
	}
	Assert(pruned->from < pruned->end);
	pruned->counts.partitions += !pruned->partition_counted;
	pruned->partition_counted = true;
	return true;
}

static pg_attribute_always_inline bool
next_selected(PrunedScan *pruned, Record *record)
{
	const Selection *selection = pruned->selection;

	while (reader_next_in_batch(pruned->reader, record) && record->offset < pruned->end)
	{
		if ((!selection->by_key || selection_has_key(selection, record->key)) &&
			(!selection->by_time ||
			 intset_contains(&selection->times, clamp_millis(record->timestamp))) &&
			(selection->offsets.members == NULL ||
			 intset_contains(&selection->offsets, record->offset)))
			return true;
	}
	return false;
}

/* A batch can only be decoded forward, so a backward scan stacks its records. */
static void
stack_batch(PrunedScan *pruned)
{
	Record record;

	pruned->stacked = 0;
	while (next_selected(pruned, &record))
	{
		if (pruned->stack == NULL)
		{
			pruned->stack_size = 128;
			pruned->stack = palloc(sizeof(Record) * pruned->stack_size);
		}
		else if (pruned->stacked == pruned->stack_size)
		{
			pruned->stack_size *= 2;
			pruned->stack = repalloc_huge(pruned->stack, sizeof(Record) * pruned->stack_size);
		}
		pruned->stack[pruned->stacked++] = record;
	}
}

static BatchMode
begin_batch(PrunedScan *pruned)
{
	const Selection *selection = pruned->selection;
	Reader			*reader = pruned->reader;

	if (clamp_millis(reader->batch.max_timestamp) < selection->times.min)
		return BATCH_FINISHED;

	reader->offsets_only = pruned->offsets_only && !selection->by_key && !selection->by_time;
	reader_begin_batch(reader, pruned->from);
	if (!pruned->order.offsets_descend)
		return BATCH_FORWARD;
	stack_batch(pruned);
	return BATCH_REVERSED;
}

static bool
read_batch(PrunedScan *pruned)
{
	Reader *reader = pruned->reader;

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (pruned->in_span && (pruned->order.offsets_descend ? reader_previous_batch(reader)
															  : reader_next_batch(reader, false)))
			return true;
		pruned->in_span = pruned_scan_next_span(pruned);
		if (!pruned->in_span)
			return false;
		reader_resume(reader, pruned->partition, pruned->from, pruned->end);
		reader->last_row_end = pruned->last_row_end;
	}
}

static pg_noinline bool
next_batch(PrunedScan *pruned)
{
	MemoryContext caller = MemoryContextSwitchTo(pruned->context);
	bool		  found = read_batch(pruned);

	pruned->mode = found ? begin_batch(pruned) : BATCH_FINISHED;
	pruned->counts.batches += found;
	MemoryContextSwitchTo(caller);
	return found;
}

bool
pruned_scan_next(PrunedScan *pruned, Record *record)
{
	do
	{
		switch (pruned->mode)
		{
			case BATCH_FORWARD:
				if (next_selected(pruned, record))
					return true;
				break;
			case BATCH_REVERSED:
				if (pruned->stacked == 0)
					break;
				*record = pruned->stack[--pruned->stacked];
				return true;
			case BATCH_FINISHED:
				break;
		}
	} while (next_batch(pruned));
	return false;
}
