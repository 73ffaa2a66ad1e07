/*
 * batch_cache.c
 *	  The rest of a batch that a call stopped in, kept for the next call.
 *
 * A committed row never changes, so its table, partition and last offset
 * identify its content, and the cache needs no invalidation.  What is erased
 * depends on the snapshot, so batches that have lost records stay out of it.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"

#include "read/batch_cache.h"

#define CACHED_BATCHES	 16
#define MAX_CACHED_BYTES (64 * 1024)

typedef struct CachedBatch
{
	Oid			 segment;
	int			 partition;
	int64		 last_offset;
	Batch		 batch;
	BatchDecoder decoder; /* points into "records" */
	char		*records;
} CachedBatch;

static CachedBatch cached_batches[CACHED_BATCHES];

static CachedBatch *
batch_cache_slot(const Reader *reader)
{
	return &cached_batches[((uint32) reader->topic->id * 7 + reader->partition) % CACHED_BATCHES];
}

void
batch_cache_save(const Reader *reader)
{
	CachedBatch *cached = batch_cache_slot(reader);
	size_t		 size = reader->decoder.end - reader->decoder.next;

	Assert(reader->decoding);
	if (reader->decoder.remaining == 0 || size > MAX_CACHED_BYTES || reader->lost_records)
		return;
	if (cached->records == NULL)
		cached->records = MemoryContextAlloc(TopMemoryContext, MAX_CACHED_BYTES);

	cached->segment = RelationGetRelid(reader->scan.open.heap);
	cached->partition = reader->partition;
	cached->last_offset = reader->scan.row.last_offset;
	cached->batch = reader->batch;
	cached->batch.records = NULL_BYTES;
	cached->decoder = reader->decoder;
	cached->decoder.next = memcpy(cached->records, reader->decoder.next, size);
	cached->decoder.end = cached->records + size;
}

bool
batch_cache_restore(Reader *reader)
{
	CachedBatch *cached = batch_cache_slot(reader);

	Assert(reader->scan.state == ROW_COMMITTED);
	if (cached->last_offset != reader->scan.row.last_offset ||
		cached->partition != reader->partition ||
		cached->segment != RelationGetRelid(reader->scan.open.heap) ||
		reader->position <= cached->decoder.base_offset + cached->decoder.previous_delta)
		return false;

	/* A copy, as another reader may take the slot while this one is open. */
	resetStringInfo(&reader->inflated);
	appendBinaryStringInfo(&reader->inflated, cached->records,
						   (int) (cached->decoder.end - cached->records));
	reader->batch = cached->batch;
	reader->lost_records = false;
	reader->base_offset = cached->decoder.base_offset;
	reader->decoder = cached->decoder;
	reader->decoder.next = reader->inflated.data;
	reader->decoder.end = reader->inflated.data + reader->inflated.len;
	return true;
}
