/*
 * packing_gain.c
 *	  Estimating from a sample how small a segment would be if it were repacked.
 *
 * The sample is of pages, so that each batch counts by the space that it takes.  It
 * asks neither for a row's partition nor for its fate, and passes over damage.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "batch/codec.h"
#include "maintenance/packer.h"
#include "maintenance/packing_gain.h"
#include "write/writer.h"

#define SAMPLED_PAGES 24

/* A row's line pointer and its index entry. */
#define BYTES_BESIDE_ROW 36

/* A record's time and offset take this much more in a large batch, and hardly compress. */
#define DELTA_BYTES 3

typedef struct Sample
{
	int64		   bytes;
	int64		   packed_bytes; /* not counting "raw" */
	StringInfoData raw;			 /* the records of small batches */
	StringInfoData scratch;
} Sample;

/* Returns false unless the row is a small batch. */
static bool
add_small_batch(Sample *sample, HeapTuple row, TupleDesc desc)
{
	Datum values[SEGMENT_COLUMNS];
	bool  nulls[SEGMENT_COLUMNS];
	Batch batch;
	Codec codec;

	heap_deform_tuple(row, desc, values, nulls);
	if (DatumGetInt32(values[SEGMENT_COLUMN_PARTITION]) < 0 || nulls[SEGMENT_COLUMN_BATCH] ||
		HeapTupleHasExternal(row) ||
		batch_unpack(bytes_from_bytea(values[SEGMENT_COLUMN_BATCH]), &batch) != NULL ||
		batch_lacks_records(&batch) || batch.records.len >= SMALL_BATCH_BYTES)
		return false;

	codec = (Codec) (batch.attributes & BATCH_CODEC_MASK);
	if (codec != CODEC_NONE)
	{
		if (codec_inflate_within(codec, batch.records, PACKED_RAW_BYTES / 2, &sample->scratch))
			return false;
		batch.records = (Bytes){sample->scratch.data, sample->scratch.len};
	}
	appendBinaryStringInfo(&sample->raw, batch.records.data, batch.records.len);
	sample->packed_bytes += DELTA_BYTES;
	return true;
}

static void
add_page(Sample *sample, Relation heap, BlockNumber block)
{
	Buffer		   buffer = ReadBuffer(heap, block);
	PGAlignedBlock copy;

	/* Producers of the active segment must not wait while we inflate. */
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	memcpy(copy.data, BufferGetPage(buffer), BLCKSZ);
	UnlockReleaseBuffer(buffer);

	for (OffsetNumber i = FirstOffsetNumber; i <= (OffsetNumber) PageGetMaxOffsetNumber(copy.data);
		 i++)
	{
		ItemId		  item = PageGetItemId(copy.data, i);
		HeapTupleData row = {.t_len = ItemIdGetLength(item)};
		int64		  bytes = MAXALIGN(row.t_len) + BYTES_BESIDE_ROW;

		if (!ItemIdIsNormal(item))
			continue;
		row.t_data = (HeapTupleHeader) PageGetItem(copy.data, item);
		sample->bytes += bytes;
		if (!add_small_batch(sample, &row, RelationGetDescr(heap)))
			sample->packed_bytes += bytes;
	}
}

double
share_after_packing(const SegmentStates *states, int segment)
{
	OpenSegment open =
		segment_open(states->topic, &states->layout->segments[segment], AccessShareLock);
	int64  blocks = RelationGetNumberOfBlocks(open.heap);
	int64  pages = Min(blocks, SAMPLED_PAGES);
	Sample sample = {0};

	initStringInfo(&sample.raw);
	initStringInfo(&sample.scratch);
	for (int64 i = 0; i < pages; i++)
		add_page(&sample, open.heap, (BlockNumber) (i * blocks / pages));
	segment_close(open, AccessShareLock);

	sample.packed_bytes += codec_compress(topic_codec(states->topic),
										  (Bytes){sample.raw.data, sample.raw.len}, &sample.scratch)
							   ? sample.scratch.len
							   : sample.raw.len;
	pfree(sample.raw.data);
	pfree(sample.scratch.data);
	return sample.packed_bytes < sample.bytes ? (double) sample.packed_bytes / (double) sample.bytes
											  : 1;
}
