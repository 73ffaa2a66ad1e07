/*
 * segment.c
 *	  Opening a segment, and inserting and scanning its rows.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/relscan.h"
#include "access/xact.h"
#include "common/int.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "meta/tables.h"
#include "store/chunks.h"
#include "store/extend.h"
#include "store/segment.h"

/* With the widest fixed columns and packed header, so many bytes of records fit a page. */
#define MAX_RECORDS_IN_ROW \
	((int) (MaxHeapTupleSize - MAXALIGN(SizeofHeapTupleHeader + 1) - \
			SEGMENT_COLUMN_BATCH * sizeof(int64) - VARHDRSZ - MAX_STORED_HEADER_SIZE))

typedef enum OpenResult
{
	OPENED,
	BUSY_OR_LOADING,
	GONE
} OpenResult;

void
summary_add(RunningSummary *summary, int64 min_timestamp, int64 max_timestamp, bool strays)
{
	int64 lateness;

	summary->max_timestamp = Max(summary->max_timestamp, max_timestamp);
	if (pg_sub_s64_overflow(summary->max_timestamp, min_timestamp, &lateness) ||
		lateness > UNBOUNDED_LATENESS)
		lateness = UNBOUNDED_LATENESS;
	summary->lateness = (int32) Max(summary->lateness, lateness);
	summary->strays |= strays;
}

int
layout_find_segment(const Layout *layout, int partition, int64 offset)
{
	int low = 0;
	int high = layout->nsegments - 1;

	while (low < high)
	{
		int middle = (low + high + 1) / 2;

		if (layout->segments[middle].start_offsets[partition] <= offset)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}

static void
check_shape(Relation heap)
{
	static const int16 lengths[SEGMENT_COLUMNS] = {4, 8, 8, 8, 4, 1, -1};
	TupleDesc		   desc = RelationGetDescr(heap);
	bool matches = heap->rd_tableam == GetHeapamTableAmRoutine() && desc->natts == SEGMENT_COLUMNS;

	for (int i = 0; matches && i < SEGMENT_COLUMNS; i++)
		matches = TupleDescAttr(desc, i)->attlen == lengths[i];
	if (!matches)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("segment table \"%s\" has been altered", RelationGetRelationName(heap)),
				 errhint("Only pg_topics may change the tables in schema %s.", DATA_SCHEMA)));
}

/* The heap first: VACUUM FULL locks in that order. */
static OpenResult
open_table(Segment *segment, LOCKMODE mode, bool wait, OpenSegment *open)
{
	if (!OidIsValid(segment->relid))
		segment->relid = segment_table_oid(segment->id);
	if (!OidIsValid(segment->relid))
		return GONE;

	if (wait)
		LockRelationOid(segment->relid, mode);
	else if (!ConditionalLockRelationOid(segment->relid, mode))
		return BUSY_OR_LOADING;
	open->heap = RelationIdGetRelation(segment->relid);
	if (open->heap == NULL)
	{
		UnlockRelationOid(segment->relid, mode);
		return GONE;
	}
	pgstat_init_relation(open->heap);
	check_shape(open->heap);

	/* A restore builds the index after it has loaded the rows. */
	if (indexed_open(open, mode, wait))
		return OPENED;
	table_close(open->heap, mode);
	return BUSY_OR_LOADING;
}

bool
segment_try_open(Segment *segment, LOCKMODE mode, OpenSegment *open)
{
	return open_table(segment, mode, false, open) == OPENED;
}

OpenSegment
segment_open(const Topic *topic, Segment *segment, LOCKMODE mode)
{
	OpenSegment open = {0};
	OpenResult	result = open_table(segment, mode, true, &open);

	if (result == GONE)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("segment " INT64_FORMAT " of topic \"%s\" has been removed",
							   segment->id, topic->name),
						errhint("Retry the transaction.")));
	if (result == BUSY_OR_LOADING)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("topic \"%s\" is not fully restored", topic->name),
				 errdetail("Segment " INT64_FORMAT " has no index.", segment->id),
				 errhint("Wait for the restore to finish, including its post-data section.")));
	return open;
}

void
segment_close(OpenSegment open, LOCKMODE mode)
{
	indexed_close(open, mode);
}

HeapTuple
segment_form_tuple(OpenSegment open, const Batch *batch, bool has_watermark)
{
	Datum		   values[SEGMENT_COLUMNS] = {0};
	bool		   nulls[SEGMENT_COLUMNS] = {false};
	StringInfoData stored;
	HeapTuple	   tuple;
	Batch		   head = *batch;

	if (batch->records.len > MAX_RECORDS_IN_ROW)
		head.records.data = NULL;
	initStringInfo(&stored);
	appendStringInfoSpaces(&stored, VARHDRSZ);
	batch_pack(&head, &stored);
	SET_VARSIZE(stored.data, stored.len);

	values[SEGMENT_COLUMN_BATCH] = PointerGetDatum(stored.data);
	nulls[SEGMENT_COLUMN_WATERMARK] = !has_watermark;
	tuple = heap_form_tuple(RelationGetDescr(open.heap), values, nulls);
	pfree(stored.data);
	return tuple;
}

/* The fixed-width columns have been checked, so their places are known. */
void
segment_insert(OpenSegment open, HeapTuple tuple, const SegmentRow *row, const Batch *batch)
{
	Datum  key[] = {Int32GetDatum(row->partition), Int64GetDatum(row->last_offset)};
	int32 *partition = (int32 *) GETSTRUCT(tuple);
	int64 *wide = (int64 *) DOUBLEALIGN(partition + 1);
	int32 *lateness;

	*partition = row->partition;
	*wide++ = row->last_offset;
	*wide++ = row->summary.max_timestamp;
	if (HeapTupleHasNulls(tuple))
		Assert(row->saved_watermark == NO_WATERMARK);
	else
		*wide++ = row->saved_watermark;
	lateness = (int32 *) wide;
	*lateness = row->summary.lateness;
	*(bool *) (lateness + 1) = row->summary.strays;

	if (batch->records.len > MAX_RECORDS_IN_ROW)
	{
		chunks_insert(open, row, batch->records);
		indexed_insert(open, tuple, key);
	}
	else
		grow_by_row(open, tuple, key);
}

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
		/* An overflowed snapshot shows a rolled-back savepoint as running. */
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

static void
read_row(SegmentScan *scan)
{
	Datum *values = scan->slot->tts_values;

	slot_getallattrs(scan->slot);
	scan->row.partition = DatumGetInt32(values[SEGMENT_COLUMN_PARTITION]);
	scan->row.last_offset = DatumGetInt64(values[SEGMENT_COLUMN_LAST_OFFSET]);
	scan->row.summary.max_timestamp = DatumGetInt64(values[SEGMENT_COLUMN_MAX_TIMESTAMP]);
	scan->row.summary.lateness = DatumGetInt32(values[SEGMENT_COLUMN_LATENESS]);
	scan->row.summary.strays = DatumGetBool(values[SEGMENT_COLUMN_STRAYS]);
	scan->row.saved_watermark = scan->slot->tts_isnull[SEGMENT_COLUMN_WATERMARK]
									? NO_WATERMARK
									: DatumGetInt64(values[SEGMENT_COLUMN_WATERMARK]);
}

/* An index scan takes no strategy, but leaves the use count of a pinned page alone. */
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
			/* It is dead to everyone, so later scans need not visit it. */
			index_scan->kill_prior_tuple = !index_scan->xactStartedInRecovery;
			scan->aborted_rows++;
			continue;
		}

		/* On a standby, replay can give a vacuumed row's place to a new one. */
		read_row(scan);
		if (scan->row.partition == scan->partition)
			return true;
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

const char *
segment_scan_header(const SegmentScan *scan, Batch *batch)
{
	return batch_unpack(segment_scan_bytes(scan), batch);
}

const char *
segment_scan_records(const SegmentScan *scan, Batch *batch, char *room)
{
	if (batch_lacks_records(batch))
	{
		char	   *records = room != NULL ? room : palloc(batch->records.len);
		const char *problem = chunks_read(scan, records, batch->records.len);

		if (problem != NULL)
			return problem;
		batch->records.data = records;
	}
	return batch_check_crc(batch);
}

void
segment_scan_end(SegmentScan *scan)
{
	ExecDropSingleTupleTableSlot(scan->slot);
	index_endscan(scan->index_scan);
}
