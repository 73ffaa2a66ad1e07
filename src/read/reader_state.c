/*
 * reader_state.c
 *	  What a reader and its searches share: their state, and one open segment.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xlog.h"

#include "read/reader_state.h"
#include "store/maintenance_request.h"
#include "store/segment_ddl.h"

/* This unlocks it too, as a topic may have more segments than the lock table has room for. */
void
reader_close_segment(Reader *reader)
{
	if (reader->open_segment < 0)
		return;
	maintenance_note_aborted(reader->topic, reader->layout->segments[reader->open_segment].id,
							 reader->scan.aborted_rows);
	reader->open_segment = -1;
	segment_scan_end(&reader->scan);
	segment_close(reader->scan.open, AccessShareLock);
}

SegmentScan *
reader_use_segment(Reader *reader, int segment)
{
	Segment		 *stored = &reader->layout->segments[segment];
	MemoryContext caller;
	OpenSegment	  open;

	Assert(segment >= 0 && segment < reader->layout->nsegments);
	if (reader->open_segment == segment)
		return &reader->scan;

	reader_close_segment(reader);
	if (!reader->impatient)
		open = segment_open(reader->topic, stored, AccessShareLock);
	else if (!segment_try_open(stored, AccessShareLock, &open))
	{
		reader->gave_up = true;
		return NULL;
	}
	caller = MemoryContextSwitchTo(reader->context);
	segment_scan_begin(&reader->scan, open, reader->snapshot);
	reader->scan.segment_id = stored->id;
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

bool
reader_begin_search(Reader *reader, int partition)
{
	reader->partition = partition;
	reader->blocker = InvalidTransactionId;
	reader->finished = true;
	reader->decoding = reader->counting = false;
	return partition < reader->layout->width && reader->layout->nsegments > 0;
}

SegmentScan *
reader_scan_segment(Reader *reader, int segment, int partition, int64 lowest, int64 highest,
					ScanDirection direction)
{
	const Layout *layout = reader->layout;
	int64		  start = layout->segments[segment].start_offsets[partition];
	SegmentScan	 *scan;

	if (layout_segment_end(layout, segment, partition) <=
		Max(start, layout->start_offsets[partition]))
		return NULL;
	scan = reader_use_segment(reader, segment);
	if (scan != NULL)
		segment_scan_range(scan, partition, lowest, highest, direction);
	return scan;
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
