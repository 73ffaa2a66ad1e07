/*
 * batch_cache.c
 *	  The rest of a batch that a call stopped in, kept for the next call.
 *
 * A committed row never changes, so its table, partition and last offset name
 * its content for good.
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
	CachedBatch *mark = batch_cache_slot(reader);
	size_t		 size = reader->decoder.end - reader->decoder.next;

	if (reader->decoder.remaining == 0 || size > MAX_CACHED_BYTES)
		return;
	if (mark->records == NULL)
		mark->records = MemoryContextAlloc(TopMemoryContext, MAX_CACHED_BYTES);

	mark->segment = RelationGetRelid(reader->scan.open.heap);
	mark->partition = reader->partition;
	mark->last_offset = reader->scan.row.last_offset;
	mark->batch = reader->batch;
	mark->batch.records = NULL_BYTES;
	mark->decoder = reader->decoder;
	mark->decoder.next = memcpy(mark->records, reader->decoder.next, size);
	mark->decoder.end = mark->records + size;
}

bool
batch_cache_restore(Reader *reader)
{
	CachedBatch *mark = batch_cache_slot(reader);

	if (mark->last_offset != reader->scan.row.last_offset || mark->partition != reader->partition ||
		mark->segment != RelationGetRelid(reader->scan.open.heap) ||
		reader->position <= mark->decoder.base_offset + mark->decoder.previous_delta)
		return false;

	/* A copy, as another reader may take the slot while this one is open. */
	resetStringInfo(&reader->inflated);
	appendBinaryStringInfo(&reader->inflated, mark->records,
						   (int) (mark->decoder.end - mark->records));
	reader->batch = mark->batch;
	reader->base_offset = mark->decoder.base_offset;
	reader->decoder = mark->decoder;
	reader->decoder.next = reader->inflated.data;
	reader->decoder.end = reader->inflated.data + reader->inflated.len;
	return true;
}
