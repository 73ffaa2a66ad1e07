/*
 * chunks.c
 *	  The rows that hold the records of a batch too large for a page.
 *
 * TOAST would make four rows and four index entries of each page.  A chunk
 * fills a page.  It has its batch's last offset and a negative partition.  Its
 * batch column holds the position of its part of the records, then that part.
 *
 * Each stored byte is written twice, to the WAL and to the table, so the disk is
 * what limits a stream of batches.  A part may therefore be an lz4 block.  That
 * stays within this file: the batch and its checksum are as they were given.
 */
#include "postgres.h"

#include <lz4.h>

#include "access/htup_details.h"
#include "port/pg_bswap.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "store/chunks.h"
#include "store/extend.h"

#define WORD_SIZE ((int) sizeof(uint32))

/* With this bit in the position, the part's length follows, and then the part as an lz4 block. */
#define IS_COMPRESSED 0x80000000U

/* Less room than this in a page is not worth a row. */
#define MIN_CHUNK_ROW_BYTES 512

/* What a chunk's row needs besides the chunk. */
#define ROW_OVERHEAD \
	((int) (MAXALIGN(SizeofHeapTupleHeader + BITMAPLEN(SEGMENT_COLUMNS)) + 2 * sizeof(int64)) + \
	 VARHDRSZ)
#define MAX_COLUMN_BYTES ((int) MaxHeapTupleSize - ROW_OVERHEAD + VARHDRSZ)

typedef struct Cutter
{
	Bytes records;
	int32 done;
	bool  compresses;
} Cutter;

static void
put_word(char *place, uint32 word)
{
	word = pg_hton32(word);
	memcpy(place, &word, WORD_SIZE);
}

static bool
take_word(Bytes *chunk, uint32 *word)
{
	if (chunk->len < WORD_SIZE)
		return false;
	memcpy(word, chunk->data, WORD_SIZE);
	*word = pg_ntoh32(*word);
	*chunk = (Bytes){chunk->data + WORD_SIZE, chunk->len - WORD_SIZE};
	return true;
}

/* As cut_chunk, but returns 0 unless it saves an eighth. */
static int
cut_compressed_chunk(Cutter *cutter, char *chunk, int room)
{
	int taken = cutter->records.len - cutter->done;
	int size = 2 * WORD_SIZE;

	size += LZ4_compress_destSize(cutter->records.data + cutter->done, chunk + size, &taken,
								  room - size);
	if (size == 2 * WORD_SIZE || size > taken - taken / 8)
	{
		/* A short sample says little about the rest. */
		cutter->compresses = taken < BLCKSZ / 2;
		return 0;
	}
	put_word(chunk, cutter->done | IS_COMPRESSED);
	put_word(chunk + WORD_SIZE, taken);
	cutter->done += taken;
	return size;
}

/* Makes a chunk of as much as fits the room, and returns its size. */
static int
cut_chunk(Cutter *cutter, char *chunk, int room)
{
	int size = cutter->compresses ? cut_compressed_chunk(cutter, chunk, room) : 0;

	if (size > 0)
		return size;
	size = Min(cutter->records.len - cutter->done, room - WORD_SIZE);
	put_word(chunk, cutter->done);
	memcpy(chunk + WORD_SIZE, cutter->records.data + cutter->done, size);
	cutter->done += size;
	return WORD_SIZE + size;
}

/* Puts a chunk's part in its place.  Returns the part's length, or -1 if it does not fit. */
static int32
paste_chunk(Bytes chunk, char *records, int32 length)
{
	uint32 position;
	uint32 size;

	if (!take_word(&chunk, &position))
		return -1;
	if (!(position & IS_COMPRESSED))
	{
		if ((int64) position + chunk.len > length)
			return -1;
		memcpy(records + position, chunk.data, chunk.len);
		return chunk.len;
	}
	position &= ~IS_COMPRESSED;
	if (!take_word(&chunk, &size) || (int64) position + size > length ||
		LZ4_decompress_safe(chunk.data, records + position, chunk.len, (int) size) != (int) size)
		return -1;
	return (int32) size;
}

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
chunks_insert(OpenSegment open, const SegmentRow *row, Bytes records, bool compress)
{
	Datum values[SEGMENT_COLUMNS] = {
		[SEGMENT_COLUMN_PARTITION] = Int32GetDatum(chunk_partition(row->partition)),
		[SEGMENT_COLUMN_LAST_OFFSET] = Int64GetDatum(row->last_offset)};
	HeapTuple	tuple = form_largest_row(open.heap, values);
	char	   *column = (char *) tuple->t_data + tuple->t_len - MAX_COLUMN_BYTES;
	BlockNumber known_size = 0;
	Cutter		cutter = {records, 0, compress};

	/* The first chunk fills the page where this backend last inserted. */
	int	 row_size = room_in_target_page(open.heap);
	bool fits_target = row_size >= MIN_CHUNK_ROW_BYTES;

	for (; cutter.done < records.len; fits_target = false)
	{
		int room = (fits_target ? row_size : (int) MaxHeapTupleSize) - ROW_OVERHEAD;
		int size = cut_chunk(&cutter, VARDATA(column), room);

		SET_VARSIZE(column, VARHDRSZ + size);
		tuple->t_len = (uint32) (column + VARSIZE(column) - (char *) tuple->t_data);
		insert_chunk_row(open, tuple, values, fits_target);

		/* What the rest will take is not known while it shrinks. */
		grow_if_at_end(open.heap, cutter.compresses ? 0 : records.len - cutter.done, &known_size);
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
		int32 size;

		if (scan.state != ROW_COMMITTED || scan.row.last_offset != last_offset)
			continue;
		size = paste_chunk(segment_scan_bytes(&scan), records, length);
		fits = size >= 0;
		found += size;
	}
	segment_scan_end(&scan);
	return fits && found == length ? NULL : "its chunks do not add up to its length";
}
