/*
 * done_store.c
 *	  A table for the done ranges that would make a lane's position too large.
 *
 * Every ack writes its lane's position anew.  If that listed all done ranges,
 * acknowledging n records out of order would write n squared of them.  So a
 * position lists only a few, and the rest are rows here.  A row is inserted
 * once, and deleted when the position reaches it.
 *
 * A lane's rows never overlap, so one probe tells whether an offset is covered.
 * They change only in a transaction that also writes the position, and thus
 * holds the lane.  Scans start at the first live row, which the position
 * remembers, and so never wade through deleted ones.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "group/done_store.h"
#include "meta/indexed_table.h"
#include "meta/tables.h"

/* With no more ranges of its own lane than this, a position needs no rows. */
#define MAX_INLINE_RANGES 4

enum
{
	RANGE_GROUP_ID,
	RANGE_PARTITION,
	RANGE_LANE,
	RANGE_FROM,
	RANGE_END,
	RANGE_COLUMNS
};

static const CatalogColumn range_columns[] = {
	[RANGE_GROUP_ID] = {"group_id", INT4OID}, [RANGE_PARTITION] = {"partition", INT4OID},
	[RANGE_LANE] = {"lane", INT4OID},		  [RANGE_FROM] = {"from_offset", INT8OID},
	[RANGE_END] = {"end_offset", INT8OID},
};

static CatalogTable range_table = CATALOG_TABLE("done_range", range_columns);

#define SCAN_KEYS 5

typedef struct RangeScan
{
	const StoredRanges *stored;
	LOCKMODE			mode;
	IndexedTable		table;
	IndexScanDesc		index_scan;
	TupleTableSlot	   *row;
	DoneRange			range; /* of that row */
} RangeScan;

/* SnapshotSelf shows what is committed or ours, as positions are read too. */
static void
scan_open(RangeScan *scan, const StoredRanges *stored, LOCKMODE mode)
{
	*scan = (RangeScan){.stored = stored, .mode = mode};
	scan->table = indexed_open_catalog(&range_table, mode);
	scan->row = indexed_slot(scan->table);
	scan->index_scan =
		index_beginscan_compat(scan->table.heap, scan->table.index, SnapshotSelf, SCAN_KEYS);
}

static void
scan_close(RangeScan *scan)
{
	index_endscan(scan->index_scan);
	ExecDropSingleTupleTableSlot(scan->row);
	indexed_close(scan->table, scan->mode == AccessShareLock ? AccessShareLock : NoLock);
}

/* Starts on the lane's rows that begin at or before "last". */
static void
scan_start(RangeScan *scan, int64 last)
{
	const StoredRanges *stored = scan->stored;
	int32				lane_key[] = {stored->group_id, stored->partition, stored->lane};
	ScanKeyData			keys[SCAN_KEYS];

	for (int i = 0; i < RANGE_FROM; i++)
		indexed_scan_key(&keys[i], i + 1, INT4OID, BTEqualStrategyNumber,
						 Int32GetDatum(lane_key[i]));
	indexed_scan_key(&keys[RANGE_FROM], RANGE_FROM + 1, INT8OID, BTGreaterEqualStrategyNumber,
					 Int64GetDatum(stored->from));
	indexed_scan_key(&keys[RANGE_FROM + 1], RANGE_FROM + 1, INT8OID, BTLessEqualStrategyNumber,
					 Int64GetDatum(last));
	index_rescan(scan->index_scan, keys, SCAN_KEYS, NULL, 0);
}

static bool
scan_next(RangeScan *scan, ScanDirection direction)
{
	Datum values[RANGE_COLUMNS];
	bool  nulls[RANGE_COLUMNS];

	CHECK_FOR_INTERRUPTS();
	if (scan->stored->from == 0 || !index_getnext_slot(scan->index_scan, direction, scan->row))
		return false;
	catalog_read_row(&range_table, scan->row, values, nulls);
	scan->range = (DoneRange){scan->stored->lanes, scan->stored->lane,
							  DatumGetInt64(values[RANGE_FROM]), DatumGetInt64(values[RANGE_END])};
	return true;
}

void
done_store_load(StoredRanges *stored, DoneRanges *done, int64 next_offset)
{
	RangeScan scan;

	if (stored->from == 0)
		return;
	scan_open(&scan, stored, AccessShareLock);
	scan_start(&scan, PG_INT64_MAX);
	while (scan_next(&scan, ForwardScanDirection))
		ranges_add(&stored->loaded, scan.range);
	scan_close(&scan);

	ranges_advance(&stored->loaded, stored->lanes, stored->lane, next_offset);
	for (int i = 0; i < stored->loaded.count; i++)
		ranges_add(done, stored->loaded.items[i]);
	ranges_merge(done);
}

bool
done_store_covers(const StoredRanges *stored, int64 offset)
{
	RangeScan scan;
	bool	  covered;

	if (stored->from == 0 || offset < stored->from)
		return false;
	scan_open(&scan, stored, AccessShareLock);
	scan_start(&scan, offset);
	covered = scan_next(&scan, BackwardScanDirection) && offset < scan.range.end;
	scan_close(&scan);
	return covered;
}

static void
open_for_deleting(RangeScan *scan, const StoredRanges *stored)
{
	/* A command cannot delete what it has inserted, and one statement may make many acks. */
	CommandCounterIncrement();
	scan_open(scan, stored, RowExclusiveLock);
	scan_start(scan, PG_INT64_MAX);
}

static void
delete_all_rows(StoredRanges *stored)
{
	RangeScan scan;

	open_for_deleting(&scan, stored);
	while (scan_next(&scan, ForwardScanDirection))
		simple_heap_delete(scan.table.heap, &scan.row->tts_tid);
	scan_close(&scan);
	stored->from = 0;
	stored->loaded.count = 0;
}

/* Rows and the position's own ranges can take turns in moving it on.  Returns where it ends up. */
static int64
pass_reached_rows(StoredRanges *stored, DoneRanges *done, int64 next_offset)
{
	RangeScan scan;
	int64	  first_left = 0;

	open_for_deleting(&scan, stored);
	while (first_left == 0 && scan_next(&scan, ForwardScanDirection))
	{
		if (scan.range.from > next_offset)
			next_offset = ranges_advance(done, stored->lanes, stored->lane, next_offset);
		if (scan.range.from > next_offset)
			first_left = scan.range.from;
		else
		{
			next_offset = Max(next_offset, scan.range.end);
			simple_heap_delete(scan.table.heap, &scan.row->tts_tid);
		}
	}
	scan_close(&scan);
	stored->from = first_left;
	return ranges_advance(done, stored->lanes, stored->lane, next_offset);
}

static void
insert_row(RangeScan *scan, StoredRanges *stored, int64 from, int64 end)
{
	Datum	  values[] = {Int32GetDatum(stored->group_id), Int32GetDatum(stored->partition),
						  Int32GetDatum(stored->lane), Int64GetDatum(from), Int64GetDatum(end)};
	bool	  nulls[RANGE_COLUMNS] = {false};
	HeapTuple tuple = catalog_form_row(&range_table, scan->table.heap, values, nulls);

	Assert(0 < from && from < end);
	indexed_insert(scan->table, tuple, values);
	heap_freetuple(tuple);
	stored->from = stored->from == 0 ? from : Min(stored->from, from);
}

/* Inserts the parts of the range that no row covers yet, from its end backward. */
static void
insert_range(RangeScan *scan, StoredRanges *stored, DoneRange range)
{
	scan_start(scan, range.end - 1);
	while (range.from < range.end && scan_next(scan, BackwardScanDirection) &&
		   scan->range.end > range.from)
	{
		if (scan->range.end < range.end)
			insert_row(scan, stored, scan->range.end, range.end);
		range.end = scan->range.from;
	}
	if (range.from < range.end)
		insert_row(scan, stored, range.from, range.end);
}

/* Ranges that a change of lanes has left behind stay in the position, as acks add none. */
static bool
needs_row(const StoredRanges *stored, const DoneRange *range)
{
	return range->lanes == stored->lanes && range->lane == stored->lane;
}

static int
count_needing_rows(const StoredRanges *stored, const DoneRanges *done)
{
	int count = 0;

	for (int i = 0; i < done->count; i++)
		count += needs_row(stored, &done->items[i]);
	return count;
}

static DoneRanges
ranges_not_loaded(const StoredRanges *stored, const DoneRanges *done)
{
	DoneRanges rest = {0};

	for (int i = 0; i < done->count; i++)
	{
		if (!ranges_include(&stored->loaded, done->items[i]))
			ranges_add(&rest, done->items[i]);
	}
	return rest;
}

static void
move_to_rows(StoredRanges *stored, DoneRanges *done)
{
	RangeScan scan;
	int		  kept = 0;

	scan_open(&scan, stored, RowExclusiveLock);
	for (int i = 0; i < done->count; i++)
	{
		if (needs_row(stored, &done->items[i]))
			insert_range(&scan, stored, done->items[i]);
		else
			done->items[kept++] = done->items[i];
	}
	done->count = kept;
	scan_close(&scan);
}

DoneRanges
done_store_save(StoredRanges *stored, const DoneRanges *done, int64 *next_offset)
{
	DoneRanges rest;

	/* Rows are never merged, so many of them may by now add up to a few ranges. */
	if (stored->from != 0 &&
		(stored->obsolete ||
		 (stored->loaded.count > 0 && count_needing_rows(stored, done) <= MAX_INLINE_RANGES)))
		delete_all_rows(stored);
	stored->obsolete = false;
	if (stored->from == 0 && done->count <= MAX_INLINE_RANGES)
		return *done;

	rest = ranges_not_loaded(stored, done);
	*next_offset = ranges_advance(&rest, stored->lanes, stored->lane, *next_offset);
	if (stored->from != 0 && stored->from <= *next_offset)
		*next_offset = pass_reached_rows(stored, &rest, *next_offset);
	if (count_needing_rows(stored, &rest) > MAX_INLINE_RANGES)
		move_to_rows(stored, &rest);
	Assert(stored->from == 0 || stored->from > *next_offset);
	return rest;
}
