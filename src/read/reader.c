/*
 * reader.c
 *	  The one reader: a partition's committed records, in offset order.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "read/batch_cache.h"
#include "read/reader.h"
#include "read/watermark.h"
#include "store/maintenance_request.h"

Reader *
reader_open(const Topic *topic, Snapshot snapshot)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics reader", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Reader		 *reader = palloc0(sizeof(Reader));

	reader->context = context;
	reader->batch_context =
		AllocSetContextCreate(context, "pg_topics batch", ALLOCSET_DEFAULT_SIZES);
	reader->topic = topic;
	reader->snapshot = snapshot;
	reader->layout = topic_layout(topic, snapshot);
	reader->erasing = reader->layout->erasing_since != 0;
	reader->erased = erased_list(topic->id, snapshot);
	reader->open_segment = -1;
	reader->finished = true;
	initStringInfo(&reader->inflated);
	MemoryContextSwitchTo(caller);
	maintenance_note_read(topic);
	return reader;
}

void
reader_show_erased(Reader *reader)
{
	reader->erasing = false;
}

void
reader_pause(Reader *reader)
{
	BatchDecoder *decoder = &reader->decoder;
	int			  rest = (int) (decoder->end - decoder->next);

	if (reader->open_segment < 0)
		return;
	if (reader->decoding)
	{
		batch_cache_save(reader);

		/* A small batch is decoded in place, in the page that we are about to unpin. */
		if (rest < BLCKSZ)
		{
			decoder->next =
				memcpy(MemoryContextAlloc(reader->batch_context, rest), decoder->next, rest);
			decoder->end = decoder->next + rest;
		}
	}
	reader_close_segment(reader);
	reader->segment = -1;
	reader->positioned = false;
}

void
reader_close(Reader *reader)
{
	if (reader->decoding && reader->open_segment >= 0)
		batch_cache_save(reader);
	reader_close_segment(reader);
	MemoryContextDelete(reader->context);
}

void
reader_resume(Reader *reader, int partition, int64 from, int64 end)
{
	const Layout *layout = reader->layout;

	/* A partition may be newer than the snapshot. */
	reader->finished = partition >= layout->width || layout->nsegments == 0;
	reader->partition = partition;
	reader->position = reader->finished ? from : Max(from, layout->start_offsets[partition]);
	reader->end = end;
	reader->last_row_end = END_OF_LOG;
	reader->blocker = InvalidTransactionId;
	reader->segment = -1;
	reader->positioned = false;
	reader->decoding = reader->counting = false;
	reader->offsets_only = reader->needs_keys = false;
	reader->checked_below = true;
}

void
reader_jump(Reader *reader, int partition, int64 from)
{
	if (reader->decoding && reader->end == END_OF_LOG && partition == reader->partition &&
		from >= reader->position && from <= reader->scan.row.last_offset)
	{
		batch_decoder_skip_to(&reader->decoder, from);
		reader->position = from;
	}
	else
		reader_resume(reader, partition, from, END_OF_LOG);
}

void
reader_seek(Reader *reader, int partition, int64 from, int64 end)
{
	reader_resume(reader, partition, from, end);
	reader->checked_below = reader->finished || from <= reader->layout->start_offsets[partition];
}

void
reader_load_records(Reader *reader, char *room)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->batch_context);
	const char	 *problem = segment_scan_records(&reader->scan, &reader->batch, room);

	MemoryContextSwitchTo(caller);
	if (problem != NULL)
		reader_corrupt(reader, problem);
}

/* Whether the current row has an erased record from that offset on. */
static inline bool
row_has_erased(Reader *reader, int64 from)
{
	return unlikely(reader->erasing) &&
		   erased_next(&reader->erased, reader->partition, from) <= reader->scan.row.last_offset;
}

/* Even a caller that wants only the header then gets that of what is left, with its records. */
static void
remove_erased(Reader *reader)
{
	MemoryContext caller;
	const char	 *problem;

	reader_load_records(reader, NULL);
	caller = MemoryContextSwitchTo(reader->batch_context);
	problem = erased_remove(&reader->erased, reader->partition, reader->base_offset, CODEC_NONE,
							&reader->batch);
	MemoryContextSwitchTo(caller);
	if (problem != NULL)
		reader_corrupt(reader, problem);
}

static void
load_batch(Reader *reader, bool header_only)
{
	MemoryContext caller;
	const char	 *problem;

	Assert(reader->scan.state == ROW_COMMITTED);
	reader_await_durable(reader, reader->scan.xmin);
	MemoryContextReset(reader->batch_context);
	caller = MemoryContextSwitchTo(reader->batch_context);
	problem = segment_scan_header(&reader->scan, &reader->batch);
	MemoryContextSwitchTo(caller);

	if (problem != NULL)
		reader_corrupt(reader, problem);
	if (reader->batch.last_offset_delta > reader->scan.row.last_offset)
		reader_corrupt(reader, "it starts below offset 0");
	reader->base_offset = reader->scan.row.last_offset - reader->batch.last_offset_delta;

	reader->lost_records = row_has_erased(reader, reader->base_offset);
	if (reader->lost_records)
		remove_erased(reader);
	else if (!header_only)
		reader_load_records(reader, NULL);
}

/* Starts on the next segment that can hold some of the range. */
static bool
enter_segment(Reader *reader, ScanDirection direction)
{
	const Layout *layout = reader->layout;
	int			  partition = reader->partition;
	bool		  forward = ScanDirectionIsForward(direction);
	int64		  from = forward ? reader->position : reader->end - 1;

	reader->segment = reader->segment < 0 ? layout_find_segment(layout, partition, from)
										  : reader->segment + direction;
	for (; reader->segment >= 0 && reader->segment < layout->nsegments;
		 reader->segment += direction)
	{
		int64		 start = layout->segments[reader->segment].start_offsets[partition];
		int64		 end = layout_segment_end(layout, reader->segment, partition);
		SegmentScan *scan;

		if (forward ? start >= reader->end : end <= reader->position)
			return false;
		if (start == end || start >= reader->end || end <= reader->position)
			continue;

		scan = reader_use_segment(reader, reader->segment);
		segment_scan_range(scan, partition, from, reader->last_row_end, ForwardScanDirection);
		if (!forward)
		{
			/* The batch that holds the last offset may end beyond it. */
			if (segment_scan_next(scan) && scan->state == ROW_COMMITTED)
				from = scan->row.last_offset;
			segment_scan_range(scan, partition, reader->position, from, direction);
		}
		return true;
	}
	return false;
}

/* Moves to the next committed row.  An undecided one ends the range. */
static bool
next_row(Reader *reader, ScanDirection direction)
{
	while (!reader->finished && reader->position < reader->end)
	{
		if (!reader->positioned && !enter_segment(reader, direction))
			break;
		reader->positioned = segment_scan_next(&reader->scan);
		if (!reader->positioned)
			continue;
		if (reader->scan.state == ROW_COMMITTED)
			return true;
		reader->blocker = reader->scan.xmin;
		break;
	}
	reader->finished = true;
	return false;
}

/* Ends the range if it starts beyond an undecided row. */
static void
check_below(Reader *reader)
{
	int	  partition = reader->partition;
	int64 from = reader->position;
	int64 end = reader->end;

	high_watermark_below(reader, partition, from);
	if (!TransactionIdIsValid(reader->blocker))
		reader_resume(reader, partition, from, end);
	else
	{
		reader->position = from;
		reader->end = end;
	}
}

static bool
next_readable_row(Reader *reader)
{
	if (!next_row(reader, ForwardScanDirection))
		return false;

	/* The check waits until there is a row, as most seeks to a partition's end find none. */
	if (reader->checked_below)
		return true;
	check_below(reader);
	return next_row(reader, ForwardScanDirection);
}

static bool
load_if_in_range(Reader *reader, bool header_only)
{
	load_batch(reader, header_only);
	reader->finished = reader->base_offset >= reader->end;
	return !reader->finished;
}

bool
reader_next_batch(Reader *reader, bool header_only)
{
	reader->decoding = reader->counting = false;
	if (!next_readable_row(reader) || !load_if_in_range(reader, header_only))
		return false;
	reader->position = reader->scan.row.last_offset + 1;
	return true;
}

bool
reader_previous_batch(Reader *reader)
{
	Assert(reader->end != END_OF_LOG);
	reader->decoding = reader->counting = false;
	while (next_row(reader, BackwardScanDirection) &&
		   reader->scan.row.last_offset >= reader->position)
	{
		load_batch(reader, false);
		if (reader->base_offset < reader->end)
		{
			reader->end = reader->base_offset;
			return true;
		}
	}
	reader->finished = true;
	return false;
}

void
reader_decode_batch(Reader *reader)
{
	const char *problem = batch_decoder_open(&reader->decoder, &reader->batch, reader->base_offset,
											 &reader->inflated);

	if (problem != NULL)
		reader_corrupt(reader, problem);
}

/* Unless compaction has left holes, the header alone says which offsets a batch has. */
static bool
can_count_batch(const Reader *reader)
{
	return reader->offsets_only && reader->batch.count - 1 == reader->batch.last_offset_delta;
}

static void
skip_records_below(Reader *reader, int64 from)
{
	if (from > reader->base_offset)
		batch_decoder_skip_to(&reader->decoder, from);
}

void
reader_begin_batch(Reader *reader, int64 from)
{
	reader->counting = can_count_batch(reader);
	if (reader->counting)
	{
		reader->next_counted = Max(from, reader->base_offset);
		return;
	}
	reader_decode_batch(reader);
	skip_records_below(reader, from);
}

/* Starts on the current row's records, and reads no more of it than they need. */
static bool
open_batch(Reader *reader)
{
	if (!reader->offsets_only && !row_has_erased(reader, reader->position) &&
		batch_cache_restore(reader))
		skip_records_below(reader, reader->position);
	else
	{
		if (!load_if_in_range(reader, true))
			return false;
		if (!can_count_batch(reader))
			reader_load_records(reader, NULL);
		reader_begin_batch(reader, reader->position);
	}
	reader->decoding = !reader->counting;
	return true;
}

bool
reader_next(Reader *reader, Record *record)
{
	do
	{
		if (reader->decoding || reader->counting)
		{
			if (likely(reader_next_in_batch(reader, record) && record->offset < reader->end))
			{
				Assert(record->offset >= reader->position);
				reader->position = record->offset + 1;
				return true;
			}

			/* Compaction may have left a hole at the batch's end. */
			reader->position = Min(reader->scan.row.last_offset + 1, reader->end);
		}
		reader->decoding = reader->counting = false;
	} while (next_readable_row(reader) && open_batch(reader));
	return false;
}
