/*
 * segment_scan.c
 *	  Scanning one partition's rows in a segment, and judging each by its inserter.
 *
 * A reader must stop at a row that its snapshot cannot see yet, so the scan uses
 * SnapshotAny and looks at xmin itself.  Rows are never updated or deleted, so
 * xmax does not matter.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/relscan.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "batch/batch.h"
#include "store/segment_scan.h"

void
segment_scan_begin(SegmentScan *scan, OpenSegment open, Snapshot snapshot)
{
	scan->open = open;
	scan->snapshot = snapshot;
	scan->slot = indexed_slot(open);
	scan->index_scan = index_beginscan_compat(open.heap, open.index, SnapshotAny, 3);
	scan->aborted_rows = 0;
	scan->known_committed = InvalidTransactionId;
	scan->strategy = NULL;
	scan->segment_id = 0;
}

void
segment_scan_range(SegmentScan *scan, int partition, int64 lowest, int64 highest,
				   ScanDirection direction)
{
	ScanKeyData keys[3];

	indexed_scan_key(&keys[0], 1, INT4OID, BTEqualStrategyNumber, Int32GetDatum(partition));
	indexed_scan_key(&keys[1], 2, INT8OID, BTGreaterEqualStrategyNumber, Int64GetDatum(lowest));
	indexed_scan_key(&keys[2], 2, INT8OID, BTLessEqualStrategyNumber, Int64GetDatum(highest));
	index_rescan(scan->index_scan, keys, lengthof(keys), NULL, 0);
	scan->partition = partition;
	scan->direction = direction;
}

void
segment_scan_seek(SegmentScan *scan, int partition, int64 offset, ScanDirection direction)
{
	if (ScanDirectionIsForward(direction))
		segment_scan_range(scan, partition, offset, PG_INT64_MAX, direction);
	else
		segment_scan_range(scan, partition, 0, offset, direction);
}

static void
set_hint(SegmentScan *scan, HeapTupleHeader header, uint16 hint, TransactionId xid)
{
	Buffer buffer = ((BufferHeapTupleTableSlot *) scan->slot)->buffer;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	HeapTupleSetHintBits(header, buffer, hint, xid);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
}

static RowState
row_state(SegmentScan *scan, HeapTupleHeader header)
{
	TransactionId xmin = scan->xmin;
	Snapshot	  snapshot = scan->snapshot;

	if (HeapTupleHeaderXminInvalid(header))
		return ROW_ABORTED;
	if (xmin == scan->known_committed)
		return ROW_COMMITTED;
	if (HeapTupleHeaderXminCommitted(header))
		return snapshot == NULL || XidInMVCCSnapshot(xmin, snapshot) ? ROW_UNDECIDED
																	 : ROW_COMMITTED;
	if (TransactionIdIsCurrentTransactionId(xmin))
		return ROW_UNDECIDED;

	if (snapshot != NULL ? XidInMVCCSnapshot(xmin, snapshot) : TransactionIdIsInProgress(xmin))
	{
		/*
		 * Once a backend has more than 64 subtransactions, a snapshot shows its
		 * rolled-back savepoints as running.  The commit log knows better.
		 */
		if (!TransactionIdDidAbort(xmin))
			return ROW_UNDECIDED;
	}
	else if (TransactionIdDidCommit(xmin))
	{
		set_hint(scan, header, HEAP_XMIN_COMMITTED, xmin);
		return snapshot == NULL ? ROW_UNDECIDED : ROW_COMMITTED;
	}
	set_hint(scan, header, HEAP_XMIN_INVALID, InvalidTransactionId);
	return ROW_ABORTED;
}

SegmentRow
segment_row_from_values(const Datum *values, const bool *nulls)
{
	return (SegmentRow){
		.partition = DatumGetInt32(values[SEGMENT_COLUMN_PARTITION]),
		.last_offset = DatumGetInt64(values[SEGMENT_COLUMN_LAST_OFFSET]),
		.summary.max_timestamp = DatumGetInt64(values[SEGMENT_COLUMN_MAX_TIMESTAMP]),
		.summary.lateness = DatumGetInt32(values[SEGMENT_COLUMN_LATENESS]),
		.summary.strays = DatumGetBool(values[SEGMENT_COLUMN_STRAYS]),
		.saved_watermark = nulls[SEGMENT_COLUMN_WATERMARK]
							   ? NO_WATERMARK
							   : DatumGetInt64(values[SEGMENT_COLUMN_WATERMARK]),
	};
}

static void
judge_kafka_transaction(SegmentScan *scan)
{
	scan->fate = BATCH_COMMITTED;
	if (scan->segment_id == 0 || scan->state != ROW_COMMITTED ||
		likely(!stored_is_transactional(segment_scan_bytes(scan))))
		return;
	scan->fate = uncommitted_fate(scan->segment_id, scan->partition, scan->row.last_offset,
								  scan->snapshot, NULL);
	if (scan->fate == BATCH_OPEN)
		scan->state = ROW_UNDECIDED;
}

/*
 * An index scan cannot be given a buffer access strategy.  So we pin the page
 * with ours first, and the scan's own pin then does not count as another use.
 */
static bool
fetch_row(SegmentScan *scan)
{
	Buffer buffer;
	bool   found;

	if (scan->strategy == NULL)
		return index_fetch_heap(scan->index_scan, scan->slot);
	buffer = ReadBufferExtended(scan->open.heap, MAIN_FORKNUM,
								ItemPointerGetBlockNumber(&scan->index_scan->xs_heaptid),
								RBM_NORMAL, scan->strategy);
	found = index_fetch_heap(scan->index_scan, scan->slot);
	ReleaseBuffer(buffer);
	return found;
}

bool
segment_scan_next(SegmentScan *scan)
{
	IndexScanDesc index_scan = scan->index_scan;

	while (index_getnext_tid(index_scan, scan->direction) != NULL)
	{
		HeapTupleHeader header;

		CHECK_FOR_INTERRUPTS();
		if (!fetch_row(scan))
			continue;
		header = ((BufferHeapTupleTableSlot *) scan->slot)->base.tuple->t_data;
		scan->xmin = HeapTupleHeaderGetXmin(header);
		scan->state = row_state(scan, header);
		if (scan->state == ROW_ABORTED)
		{
			/* No snapshot will ever see this row, so later scans may skip its index entry. */
			index_scan->kill_prior_tuple = !index_scan->xactStartedInRecovery;
			scan->aborted_rows++;
			continue;
		}

		/* On a standby, replay may have vacuumed the row and put another in its place. */
		slot_getallattrs(scan->slot);
		scan->row = segment_row_from_values(scan->slot->tts_values, scan->slot->tts_isnull);
		if (scan->row.partition == scan->partition)
		{
			judge_kafka_transaction(scan);
			return true;
		}
	}
	return false;
}

Bytes
segment_scan_bytes(const SegmentScan *scan)
{
	if (scan->slot->tts_isnull[SEGMENT_COLUMN_BATCH])
		return (Bytes){"", 0};
	return bytes_from_bytea(scan->slot->tts_values[SEGMENT_COLUMN_BATCH]);
}

void
segment_scan_end(SegmentScan *scan)
{
	ExecDropSingleTupleTableSlot(scan->slot);
	index_endscan(scan->index_scan);
}
