/*
 * reader.c
 *	  The one reader: a partition's committed records, in offset order.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "read/batch_cache.h"
#include "read/offset_search.h"
#include "read/reader.h"
#include "store/maintenance_request.h"
#include "store/segment_ddl.h"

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
	reader->open_segment = -1;
	reader->finished = true;
	initStringInfo(&reader->inflated);
	MemoryContextSwitchTo(caller);
	maintenance_note_read(topic);
	return reader;
}

/* Unlocks it too: a topic may have more segments than the lock table has room for. */
static void
close_segment(Reader *reader)
{
	if (reader->open_segment < 0)
		return;
	maintenance_note_aborted(reader->topic, reader->layout->segments[reader->open_segment].id,
							 reader->scan.aborted_rows);
	reader->open_segment = -1;
	segment_scan_end(&reader->scan);
	segment_close(reader->scan.open, AccessShareLock);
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

		/* So few bytes may be in a page. */
		if (rest < BLCKSZ)
		{
			decoder->next =
				memcpy(MemoryContextAlloc(reader->batch_context, rest), decoder->next, rest);
			decoder->end = decoder->next + rest;
		}
	}
	close_segment(reader);
	reader->segment = -1;
	reader->positioned = false;
}

void
reader_close(Reader *reader)
{
	if (reader->decoding && reader->open_segment >= 0)
		batch_cache_save(reader);
	close_segment(reader);
	MemoryContextDelete(reader->context);
}

SegmentScan *
reader_use_segment(Reader *reader, int segment)
{
	Segment		 *stored = &reader->layout->segments[segment];
	MemoryContext caller;
	OpenSegment	  open;

	if (reader->open_segment == segment)
		return &reader->scan;

	close_segment(reader);
	if (!reader->impatient)
		open = segment_open(reader->topic, stored, AccessShareLock);
	else if (!segment_try_open(stored, AccessShareLock, &open))
	{
		reader->gave_up = true;
		return NULL;
	}
	caller = MemoryContextSwitchTo(reader->context);
	segment_scan_begin(&reader->scan, open, reader->snapshot);
	MemoryContextSwitchTo(caller);
	reader->open_segment = segment;
	return &reader->scan;
}

/*
 * With synchronous_commit off, a commit is visible before it is on disk.  If a
 * crash undid it after we had delivered its records, their offsets would be
 * given out again.
 */
void
reader_await_durable(Reader *reader, TransactionId xid)
{
	XLogRecPtr commit;

	if (reader->all_flushed || xid == reader->durable_xid || !TransactionIdIsNormal(xid))
		return;
	if (!TransactionIdIsValid(reader->durable_xid) &&
		(RecoveryInProgress() || !XLogNeedsFlush(GetXLogInsertRecPtr())))
	{
		reader->all_flushed = true;
		return;
	}
	commit = TransactionIdGetCommitLSN(xid);
	if (!XLogRecPtrIsInvalid(commit))
		XLogFlush(commit);
	reader->durable_xid = xid;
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
reader_corrupt(const Reader *reader, const char *problem)
{
	int segment = reader->open_segment >= 0 ? reader->open_segment
											: layout_find_segment(reader->layout, reader->partition,
																  reader->scan.row.last_offset);

	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("corrupt batch ending at offset " INT64_FORMAT
					" in partition %d of topic \"%s\": %s",
					reader->scan.row.last_offset, reader->partition, reader->topic->name, problem),
			 errdetail("It is in table topics_data.%s.",
					   segment_table_name(reader->layout->segments[segment].id)),
			 errhint("Restore from a backup, or move past it with topics.commit_offset().")));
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

static void
load_batch(Reader *reader, bool header_only)
{
	MemoryContext caller;
	const char	 *problem;

	reader_await_durable(reader, reader->scan.xmin);
	MemoryContextReset(reader->batch_context);
	caller = MemoryContextSwitchTo(reader->batch_context);
	problem = segment_scan_header(&reader->scan, &reader->batch);
	MemoryContextSwitchTo(caller);

	if (problem != NULL)
		reader_corrupt(reader, problem);
	if (!header_only)
		reader_load_records(reader, NULL);
	if (reader->batch.last_offset_delta > reader->scan.row.last_offset)
		reader_corrupt(reader, "it starts below offset 0");
	reader->base_offset = reader->scan.row.last_offset - reader->batch.last_offset_delta;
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
		if (!forward)
		{
			/* The batch that holds the last offset may end beyond it. */
			segment_scan_seek(scan, partition, from, ForwardScanDirection);
			if (segment_scan_next(scan) && scan->state == ROW_COMMITTED)
				from = scan->row.last_offset;
		}
		segment_scan_seek(scan, partition, from, direction);
		return true;
	}
	return false;
}

/* Moves to the next row, which is committed, or ends the range. */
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

	/* Most seeks at the end of a partition find nothing, and skip this. */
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
open_batch(Reader *reader)
{
	if (reader->offsets_only)
	{
		if (!load_if_in_range(reader, true))
			return false;
		reader->counting = reader->batch.count - 1 == reader->batch.last_offset_delta;
		if (reader->counting)
		{
			reader->position = Max(reader->position, reader->base_offset);
			return true;
		}
	}
	if (!batch_cache_restore(reader))
	{
		if (!load_if_in_range(reader, false))
			return false;
		reader_decode_batch(reader);
	}
	if (reader->position > reader->base_offset)
		batch_decoder_skip_to(&reader->decoder, reader->position);
	reader->decoding = true;
	return true;
}

bool
reader_next(Reader *reader, Record *record)
{
	do
	{
		if (reader->decoding)
		{
			if (likely(batch_decoder_next(&reader->decoder, record)))
			{
				if (likely(record->offset < reader->end))
				{
					reader->position = record->offset + 1;
					return true;
				}
			}
			else if (reader->decoder.error != NULL)
				reader_corrupt(reader, reader->decoder.error);

			/* Compaction may have left a hole at the batch's end. */
			reader->position = Min(reader->scan.row.last_offset + 1, reader->end);
		}
		else if (reader->counting && reader->position <= reader->scan.row.last_offset &&
				 reader->position < reader->end)
		{
			*record = (Record){reader->position++, -1, NULL_BYTES, NULL_BYTES, NULL_BYTES};
			return true;
		}
		reader->decoding = reader->counting = false;
	} while (next_readable_row(reader) && open_batch(reader));
	return false;
}
