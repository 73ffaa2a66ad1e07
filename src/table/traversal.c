/*
 * traversal.c
 *	  Pruning partitions and segments, and reading what is left in either
 *	  direction.
 *
 * Every span ends at or below the high watermark.  Else a scan that jumped
 * over an undecided row would find records that a full scan does not.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "log/position.h"
#include "table/traversal.h"

/* Listed offsets this close are likely to share a batch, so one span takes them. */
#define MAX_GAP_IN_SPAN 256

Traversal *
traversal_open(const Topic *topic, Snapshot snapshot)
{
	Traversal *traversal = palloc0(sizeof(Traversal));

	traversal->context = CurrentMemoryContext;
	traversal->reader = reader_open(topic, snapshot);
	traversal->watermarks = palloc0(sizeof(int64) * traversal->reader->layout->width);
	return traversal;
}

void
traversal_close(Traversal *traversal)
{
	reader_close(traversal->reader);
	if (traversal->stack != NULL)
		pfree(traversal->stack);
	pfree(traversal->watermarks);
	pfree(traversal);
}

void
traversal_start(Traversal *traversal, const Selection *selection)
{
	const Layout *layout = traversal->reader->layout;

	traversal->selection = selection;
	traversal->next_partition = traversal->order.partitions_descend ? layout->width - 1 : 0;
	traversal->rest_from = traversal->rest_end = 0;
	traversal->in_span = false;
	traversal->mode = BATCH_FINISHED;
	if (layout->nsegments == 0 || selection_is_empty(selection))
		traversal->next_partition = -1;
}

int64
traversal_watermark(Traversal *traversal, int partition)
{
	if (traversal->watermarks[partition] == 0)
		traversal->watermarks[partition] =
			1 + (traversal->estimating ? end_offset(traversal->reader, partition)
									   : high_watermark(traversal->reader, partition));
	return traversal->watermarks[partition] - 1;
}

/* Returns -1 when there is none left. */
static int
choose_partition(Traversal *traversal)
{
	const IntSet *wanted = &traversal->selection->partitions;
	int			  width = traversal->reader->layout->width;
	bool		  down = traversal->order.partitions_descend;
	int64		  partition = traversal->next_partition;

	if (partition < 0)
		return -1;
	if (traversal->claims != NULL)
	{
		do
			partition = pg_atomic_fetch_add_u32(traversal->claims, 1);
		while (partition < width && !intset_contains(wanted, partition));
	}
	else if (!intset_round(wanted, &partition, down))
		partition = width;

	if (partition >= width)
		return (int) (traversal->next_partition = -1);
	traversal->next_partition = down ? partition - 1 : partition + 1;
	return (int) partition;
}

static bool
enter_next_partition(Traversal *traversal)
{
	const IntSet *offsets = &traversal->selection->offsets;
	int			  partition = choose_partition(traversal);

	if (partition < 0)
		return false;
	traversal->partition = partition;
	traversal->partition_counted = false;
	traversal->rest_from = Max(offsets->min, traversal->reader->layout->start_offsets[partition]);
	traversal->rest_end = Min(offsets->max + 1, traversal_watermark(traversal, partition));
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

/* Cuts the next span off what is left of the partition. */
static bool
cut_span(Traversal *traversal)
{
	const Layout *layout = traversal->reader->layout;
	const IntSet *offsets = &traversal->selection->offsets;
	int			  partition = traversal->partition;
	bool		  down = traversal->order.offsets_descend;
	int64		  first = down ? traversal->rest_end - 1 : traversal->rest_from;
	int64		  last;
	int			  segment;

	if (traversal->rest_from >= traversal->rest_end || !intset_round(offsets, &first, down) ||
		first < traversal->rest_from || first >= traversal->rest_end)
		return false;

	segment = layout_find_segment(layout, partition, first);
	if (down)
		last = Max(traversal->rest_from,
				   segment == 0 ? 0 : layout->segments[segment].start_offsets[partition]);
	else
		last = Min(traversal->rest_end, layout_segment_end(layout, segment, partition)) - 1;
	if (offsets->members != NULL)
		last = end_of_cluster(offsets, first, last, down);

	traversal->segment = segment;
	traversal->from = Min(first, last);
	traversal->end = Max(first, last) + 1;
	if (down)
		traversal->rest_end = traversal->from;
	else
		traversal->rest_from = traversal->end;
	return true;
}

/*
 * A key is where it hashed to when the segment was written, unless the writer
 * noted that the partition has keys from elsewhere.
 */
static bool
span_may_have_keys(Traversal *traversal)
{
	const Segment *segment = &traversal->reader->layout->segments[traversal->segment];
	RunningSummary summary;

	if (selection_hashes_to(traversal->selection, traversal->partition, segment->partitions))
		return true;
	return segment_summary(traversal->reader, traversal->segment, traversal->partition, &summary) &&
		   summary.strays;
}

static bool
narrow_span_by_time(Traversal *traversal)
{
	const IntSet *times = &traversal->selection->times;

	return segment_time_range(traversal->reader, traversal->segment, traversal->partition,
							  times->min <= MINUS_INFINITY_MILLIS ? PG_INT64_MIN : times->min,
							  times->max >= INFINITY_MILLIS ? PG_INT64_MAX : times->max,
							  &traversal->from, &traversal->end);
}

bool
traversal_next_span(Traversal *traversal)
{
	const Selection *selection = traversal->selection;

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (!cut_span(traversal))
		{
			if (!enter_next_partition(traversal))
				return false;
		}
		else if ((!selection->by_key || span_may_have_keys(traversal)) &&
				 (!selection->by_time || narrow_span_by_time(traversal)))
			break;
	}
	traversal->counts.partitions += !traversal->partition_counted;
	traversal->partition_counted = true;
	return true;
}

static pg_attribute_always_inline bool
decode_selected(Traversal *traversal, Record *record)
{
	const Selection *selection = traversal->selection;
	BatchDecoder	*decoder = &traversal->reader->decoder;

	while (batch_decoder_next(decoder, record) && record->offset < traversal->end)
	{
		if ((!selection->by_key || selection_has_key(selection, record->key)) &&
			(!selection->by_time ||
			 intset_contains(&selection->times, clamp_millis(record->timestamp))) &&
			(selection->offsets.members == NULL ||
			 intset_contains(&selection->offsets, record->offset)))
			return true;
	}
	if (decoder->error != NULL)
		reader_corrupt(traversal->reader, decoder->error);
	return false;
}

static void
stack_batch(Traversal *traversal)
{
	Record record;

	traversal->remaining = 0;
	while (decode_selected(traversal, &record))
	{
		if (traversal->stack == NULL)
		{
			traversal->stack_size = 128;
			traversal->stack = palloc(sizeof(Record) * traversal->stack_size);
		}
		else if (traversal->remaining == traversal->stack_size)
		{
			traversal->stack_size *= 2;
			traversal->stack =
				repalloc_huge(traversal->stack, sizeof(Record) * traversal->stack_size);
		}
		traversal->stack[traversal->remaining++] = record;
	}
}

static BatchMode
begin_batch(Traversal *traversal)
{
	const Selection *selection = traversal->selection;
	Reader			*reader = traversal->reader;
	const Batch		*batch = &reader->batch;

	if (clamp_millis(batch->max_timestamp) < selection->times.min)
		return BATCH_FINISHED;

	if (traversal->offsets_only && !selection->by_key && !selection->by_time &&
		selection->offsets.members == NULL && batch->count - 1 == batch->last_offset_delta)
	{
		int64 from = Max(traversal->from, reader->base_offset);
		int64 end = Min(traversal->end, reader->base_offset + batch->count);

		traversal->next_offset = traversal->order.offsets_descend ? end - 1 : from;
		traversal->remaining = end - from;
		return BATCH_COUNTING;
	}

	reader_decode_batch(reader);
	if (reader->base_offset < traversal->from)
		batch_decoder_skip_to(&reader->decoder, traversal->from);
	if (!traversal->order.offsets_descend)
		return BATCH_DECODING;
	stack_batch(traversal);
	return BATCH_REVERSED;
}

static bool
read_batch(Traversal *traversal)
{
	Reader *reader = traversal->reader;

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (traversal->in_span &&
			(traversal->order.offsets_descend ? reader_previous_batch(reader)
											  : reader_next_batch(reader, false)))
			return true;
		traversal->in_span = traversal_next_span(traversal);
		if (!traversal->in_span)
			return false;
		reader_resume(reader, traversal->partition, traversal->from, traversal->end);
	}
}

static pg_noinline bool
next_batch(Traversal *traversal)
{
	MemoryContext caller = MemoryContextSwitchTo(traversal->context);
	bool		  found = read_batch(traversal);

	traversal->mode = found ? begin_batch(traversal) : BATCH_FINISHED;
	traversal->counts.batches += found;
	MemoryContextSwitchTo(caller);
	return found;
}

bool
traversal_next(Traversal *traversal, Record *record)
{
	do
	{
		switch (traversal->mode)
		{
			case BATCH_DECODING:
				if (decode_selected(traversal, record))
					return true;
				break;
			case BATCH_REVERSED:
				if (traversal->remaining == 0)
					break;
				*record = traversal->stack[--traversal->remaining];
				return true;
			case BATCH_COUNTING:
				if (traversal->remaining <= 0)
					break;
				traversal->remaining--;
				*record = (Record){traversal->next_offset, 0, NULL_BYTES, NULL_BYTES, {NULL, 0}};
				traversal->next_offset += traversal->order.offsets_descend ? -1 : 1;
				return true;
			case BATCH_FINISHED:
				break;
		}
	} while (next_batch(traversal));
	return false;
}
