/*
 * chunks.c
 *	  The rows that hold the records of a batch too large for a page.
 *
 * TOAST would make four rows and four index entries of each page.  A chunk
 * fills a page.  It has its batch's last offset and a negative partition.  Its
 * batch column holds the position of its part of the records, then that part.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "port/pg_bswap.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "store/chunks.h"
#include "store/extend.h"

#define POSITION_SIZE ((int) sizeof(uint32))

/* Less room than this in a page is not worth a row. */
#define MIN_CHUNK_ROW_BYTES 512

/* What a chunk's row needs besides its part of the records. */
#define ROW_OVERHEAD \
	((int) (MAXALIGN(SizeofHeapTupleHeader + BITMAPLEN(SEGMENT_COLUMNS)) + 2 * sizeof(int64)) + \
	 VARHDRSZ + POSITION_SIZE)
#define MAX_COLUMN_BYTES ((int) MaxHeapTupleSize - ROW_OVERHEAD + VARHDRSZ + POSITION_SIZE)

/* A row with room for the largest chunk, which each of the batch's chunks uses in turn. */
static HeapTuple
form_largest_row(Relation heap, Datum *values)
{
	bool	  nulls[SEGMENT_COLUMNS];
	bytea	 *column = palloc0(MAX_COLUMN_BYTES);
	HeapTuple tuple;

	memset(nulls, true, sizeof(nulls));
	nulls[SEGMENT_COLUMN_PARTITION] = nulls[SEGMENT_COLUMN_LAST_OFFSET] = false;
	nulls[SEGMENT_COLUMN_BATCH] = false;
	SET_VARSIZE(column, MAX_COLUMN_BYTES);
	values[SEGMENT_COLUMN_BATCH] = PointerGetDatum(column);
	tuple = heap_form_tuple(RelationGetDescr(heap), values, nulls);
	Assert(tuple->t_len <= MaxHeapTupleSize);
	pfree(column);
	return tuple;
}

void
chunks_insert(OpenSegment open, const SegmentRow *row, Bytes records)
{
	Datum values[SEGMENT_COLUMNS] = {
		[SEGMENT_COLUMN_PARTITION] = Int32GetDatum(chunk_partition(row->partition)),
		[SEGMENT_COLUMN_LAST_OFFSET] = Int64GetDatum(row->last_offset)};
	HeapTuple	tuple = form_largest_row(open.heap, values);
	char	   *column = (char *) tuple->t_data + tuple->t_len - MAX_COLUMN_BYTES;
	BlockNumber known_size = 0;

	/* The first chunk fills the page where this backend last inserted. */
	int	 row_size = room_in_target_page(open.heap);
	bool fits_target = row_size >= MIN_CHUNK_ROW_BYTES;

	for (int32 done = 0; done < records.len; fits_target = false)
	{
		int	   most = (fits_target ? row_size : (int) MaxHeapTupleSize) - ROW_OVERHEAD;
		int	   size = Min(records.len - done, most);
		uint32 position = pg_hton32(done);

		SET_VARSIZE(column, VARHDRSZ + POSITION_SIZE + size);
		memcpy(VARDATA(column), &position, POSITION_SIZE);
		memcpy(VARDATA(column) + POSITION_SIZE, records.data + done, size);
		tuple->t_len = (uint32) (column + VARSIZE(column) - (char *) tuple->t_data);
		insert_chunk_row(open, tuple, values, fits_target);
		done += size;
		grow_if_at_end(open.heap, records.len - done, &known_size);
	}
	heap_freetuple(tuple);
}

/* Chunks are read through a small ring, so that a backlog does not empty shared buffers. */
static BufferAccessStrategy
reading_ring(void)
{
	static BufferAccessStrategy ring;

	if (ring == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		ring = GetAccessStrategy(BAS_BULKREAD);
		MemoryContextSwitchTo(caller);
	}
	return ring;
}

const char *
chunks_read(const SegmentScan *owner, char *records, int32 length)
{
	int64		last_offset = owner->row.last_offset;
	int64		found = 0;
	bool		fits = true;
	SegmentScan scan;

	Assert(owner->state == ROW_COMMITTED);

	/*
	 * An aborted batch may have left chunks with the same key.  The right ones
	 * have their owner's xmin, so we need not look them up or set hint bits.
	 */
	segment_scan_begin(&scan, owner->open, owner->snapshot);
	scan.known_committed = owner->xmin;
	scan.strategy = reading_ring();
	segment_scan_range(&scan, chunk_partition(owner->row.partition), last_offset, last_offset,
					   ForwardScanDirection);
	while (fits && segment_scan_next(&scan))
	{
		Bytes  chunk;
		uint32 position = 0;

		if (scan.state != ROW_COMMITTED || scan.row.last_offset != last_offset)
			continue;
		chunk = segment_scan_bytes(&scan);
		chunk.len -= POSITION_SIZE;
		if (chunk.len >= 0)
			memcpy(&position, chunk.data, POSITION_SIZE);
		position = pg_ntoh32(position);
		fits = chunk.len >= 0 && (int64) position + chunk.len <= length;
		if (fits)
			memcpy(records + position, chunk.data + POSITION_SIZE, chunk.len);
		found += chunk.len;
	}
	segment_scan_end(&scan);
	return fits && found == length ? NULL : "its chunks do not add up to its length";
}
