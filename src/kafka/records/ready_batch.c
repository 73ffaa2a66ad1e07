/*
 * ready_batch.c
 *	  Large batches in Kafka's form, kept briefly for a partition's other consumers.
 *
 * This only stands in for reading a batch's chunks and verifying their checksum.
 * Each Fetch still finds the batch's own row, with its own role and snapshot, and
 * a batch that has lost a record never comes here.  So nothing needs invalidating.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "kafka/records/ready_batch.h"
#include "kafka/records/topic_access.h"

#define MAX_KEPT_BYTES	((int64) 64 * 1024 * 1024)
#define BUDGET_FRACTION 8
#define LIFE_MS			2000
#define BATCH_SLOTS		32768
#define PARTITION_SLOTS 4096

/* A committed row never changes.  If its header differs, one of the two is damaged. */
typedef struct BatchKey
{
	Oid			  segment;
	int			  partition;
	TransactionId xmin;
	char		  header[TYPEALIGN(sizeof(int), KAFKA_BATCH_HEADER_SIZE)];
} BatchKey;

typedef struct ReadyBatch
{
	dlist_node node;
	Millis	   expires_at;
	uint32	   slot;
	BatchKey   key;
	int32	   size;
	char	   bytes[FLEXIBLE_ARRAY_MEMBER];
} ReadyBatch;

static dlist_head  by_age = DLIST_STATIC_INIT(by_age);
static ReadyBatch *slots[BATCH_SLOTS];
static Share	   share = {BUDGET_OUTPUT};

/* Who has lately read each partition. */
static struct Audience
{
	Oid			 topic;
	int			 partition;
	ConnectionId last_consumer;
	Millis		 shared_until;
} audiences[PARTITION_SLOTS];

static int64
most_bytes(void)
{
	return budget_is_tight(BUDGET_OUTPUT) ? 0
										  : Min(MAX_KEPT_BYTES, budget_size() / BUDGET_FRACTION);
}

/* A lone consumer is served faster from one buffer, which stays in the processor's cache. */
static bool
has_other_consumers(const Reader *reader, ConnectionId consumer, Millis now)
{
	Oid				 topic = reader->topic->relid;
	struct Audience *audience = &audiences[(topic * 257 + reader->partition) % PARTITION_SLOTS];

	if (audience->topic != topic || audience->partition != reader->partition)
		*audience = (struct Audience){topic, reader->partition, consumer};
	if (audience->last_consumer != consumer)
		audience->shared_until = now + LIFE_MS;
	audience->last_consumer = consumer;
	return now < audience->shared_until;
}

/* If the batch proves corrupt, its memory is in the list but nobody can find it. */
static void
load(Reader *reader, const BatchKey *key, uint32 slot, int32 size, Millis now)
{
	static MemoryContext context;
	ReadyBatch			*batch;

	if (context == NULL)
		context =
			AllocSetContextCreate(TopMemoryContext, "Kafka ready batches", ALLOCSET_SMALL_SIZES);
	batch = MemoryContextAlloc(context, sizeof(ReadyBatch) + size);
	*batch = (ReadyBatch){.expires_at = now + LIFE_MS, .slot = slot, .key = *key, .size = size};
	dlist_push_tail(&by_age, &batch->node);
	share_set(&share, share.bytes + size);

	memcpy(batch->bytes, key->header, KAFKA_BATCH_HEADER_SIZE);
	reader_load_records(reader, batch->bytes + KAFKA_BATCH_HEADER_SIZE);
	slots[slot] = batch;
}

Bytes
ready_batch(Reader *reader, ConnectionId consumer)
{
	BatchKey key = {RelationGetRelid(reader->scan.open.heap), reader->partition, reader->scan.xmin};
	int32	 size = KAFKA_BATCH_HEADER_SIZE + reader->batch.records.len;
	Millis	 now = clock_now();
	bool	 is_shared = has_other_consumers(reader, consumer, now);
	uint32	 slot;

	Assert(batch_lacks_records(&reader->batch) && !reader->lost_records);
	batch_kafka_header(&reader->batch, reader->base_offset,
					   leader_epoch(reader->topic, reader->partition), key.header);
	slot = hash_bytes((const unsigned char *) &key, sizeof(key)) % BATCH_SLOTS;
	if (slots[slot] == NULL || memcmp(&slots[slot]->key, &key, sizeof(key)) != 0)
	{
		if (!is_shared || share.bytes + size > most_bytes())
			return NULL_BYTES;
		load(reader, &key, slot, size, now);
	}
	return (Bytes){slots[slot]->bytes, size};
}

/* It leaves an eighth free, as nothing can be freed while a response is put together. */
Millis
ready_batches_trim(void)
{
	int64 limit = most_bytes() / 8 * 7;

	while (!dlist_is_empty(&by_age))
	{
		ReadyBatch *oldest = dlist_head_element(ReadyBatch, node, &by_age);

		if (share.bytes <= limit && clock_now() < oldest->expires_at)
			return oldest->expires_at;
		if (slots[oldest->slot] == oldest)
			slots[oldest->slot] = NULL;
		share_set(&share, share.bytes - oldest->size);
		dlist_delete(&oldest->node);
		pfree(oldest);
	}
	return NEVER;
}
