/*
 * reroute.c
 *	  Taking a batch to the right partitions when its producer counts them differently.
 *
 * Each record then lies where the current count puts its key, so that the resize
 * barrier, compaction and look-ups by key need to know nothing of Kafka producers.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "admin/kafka_partitioner.h"
#include "batch/records.h"
#include "kafka/process/process.h"
#include "kafka/records/reroute.h"
#include "kafka/records/stale_counts.h"
#include "write/record_check.h"
#include "write/writer.h"

typedef struct PieceBuilder
{
	BatchBuilder records;
	bool		 strays;
} PieceBuilder;

Routing
routing_for(const Topic *topic, const Request *request)
{
	List *counts = stale_counts(topic, &request->news);
	int	  partitioner;

	if (counts == NIL && topic->layout.width % topic->layout.partitions == 0)
		return (Routing){0};
	partitioner = kafka_producers_of(topic).partitioner;
	if (partitioner == PARTITIONER_OTHER)
		return (Routing){0};
	return (Routing){lappend_int(counts, topic->layout.width), (Partitioner) partitioner};
}

static inline uint32
key_hash(const Routing *routing, const Record *record)
{
	return partitioner_hash(routing->partitioner, record->key.data, record->key.len);
}

/* The greatest of the counts that takes the hash to the partition, or 0. */
static int
fitting_count(const Routing *routing, uint32 hash, int partition)
{
	for (int i = list_length(routing->counts) - 1; i >= 0; i--)
		if (hash % list_nth_int(routing->counts, i) == (uint32) partition)
			return list_nth_int(routing->counts, i);
	return 0;
}

/* If a key fits none of the counts, the producer chose the partition itself, and we respect that. */
static bool
must_split(const Routing *routing, const Topic *topic, const Incoming *incoming,
		   BatchDecoder decoder)
{
	int	   sent_to = incoming->result->index;
	int	   partitions = topic->layout.partitions;
	bool   stale = false;
	bool   split = false;
	Record record;

	while (batch_decoder_next(&decoder, &record))
	{
		uint32 hash;
		int	   count;

		if (bytes_is_null(record.key))
			continue;
		hash = key_hash(routing, &record);
		if ((count = fitting_count(routing, hash, sent_to)) == 0)
			return false;
		stale |= count != topic->layout.width;
		split |= (int) (hash % partitions) != incoming->heir;
	}
	if (stale)
		incoming->request->stale_topics |= topic_bit(topic->id);
	return split;
}

static Piece *
finish_piece(const Topic *topic, const Batch *sent, int partition, PieceBuilder *builder)
{
	Piece *piece = palloc(sizeof(Piece));

	*piece = (Piece){partition, {0}, builder->records.min_timestamp, builder->strays};
	batch_builder_finish(&builder->records, topic_codec(topic), makeStringInfo(), &piece->batch);
	piece->batch.attributes |= sent->attributes & ~BATCH_CODEC_MASK;
	piece->batch.producer_id = sent->producer_id;
	piece->batch.producer_epoch = sent->producer_epoch;
	piece->batch.base_sequence = sent->base_sequence;
	batch_set_crc(&piece->batch);
	return piece;
}

static List *
split_batch(const Routing *routing, const Topic *topic, const Incoming *incoming,
			BatchDecoder decoder)
{
	int			   partitions = topic->layout.partitions;
	PieceBuilder **builders = palloc0(sizeof(PieceBuilder *) * partitions);
	List		  *pieces = NIL;
	Record		   record;

	while (batch_decoder_next(&decoder, &record))
	{
		uint32		  place = bytes_is_null(record.key) ? (uint32) incoming->result->index
														: key_hash(routing, &record);
		int			  partition = (int) (place % partitions);
		PieceBuilder *builder = builders[partition];

		CHECK_FOR_INTERRUPTS();
		if (builder == NULL)
		{
			builder = builders[partition] = palloc0(sizeof(PieceBuilder));
			batch_builder_init(&builder->records);
		}
		batch_builder_add(&builder->records, &record, builder->records.count);
		builder->strays |= record_is_stray(topic, &record, partition);
	}
	for (int partition = 0; partition < partitions; partition++)
		if (builders[partition] != NULL)
			pieces = lappend(pieces,
							 finish_piece(topic, &incoming->batch, partition, builders[partition]));
	return pieces;
}

List *
reroute_batch(const Routing *routing, const Topic *topic, const Incoming *incoming)
{
	BatchDecoder decoder;
	const char	*problem = batch_decoder_open(&decoder, &incoming->batch, 0, scratch_buffer());

	if (problem != NULL)
		elog(ERROR, "could not open a batch that had been checked: %s", problem);
	if (!must_split(routing, topic, incoming, decoder))
		return NIL;
	return split_batch(routing, topic, incoming, decoder);
}
