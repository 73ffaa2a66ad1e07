/*
 * transactional_produce.h
 *	  Whether a producer may add to its transaction, and adding a batch to it.
 *
 * The transaction coordinator's handlers use the first half too.
 */
#ifndef TOPICS_KAFKA_TRANSACTIONAL_PRODUCE_H
#define TOPICS_KAFKA_TRANSACTIONAL_PRODUCE_H

#include "kafka/process/request.h"
#include "write/transactional_id.h"
#include "write/writer.h"

/* Converts the name to the database's encoding.  Returns NULL if no id can have it. */
extern char *transactional_id_in_database(const char *utf8);

/*
 * Locks and reads the id for a request of the current user's.  An unknown one
 * comes back new and unstored, with KAFKA_INVALID_PRODUCER_ID_MAPPING.  May
 * return KAFKA_BUSY.
 */
extern KafkaError open_transactional_id(Request *request, const char *utf8, TransactionalId **id);

/* Returns KAFKA_PRODUCER_FENCED for another epoch than the current one. */
extern KafkaError check_producer(const TransactionalId *id, ProducerEpoch producer);

/* An element of TransactionalId.partitions. */
static inline int64
partition_key(int32 topic_id, int partition)
{
	return (int64) topic_id << 32 | partition;
}

/* What AddOffsetsToTxn adds to those. */
#define OFFSETS_KEY INT64CONST(0)

extern bool transaction_has_joined(const TransactionalId *id, int64 key);

/*
 * Passes any batch that has nothing to do with transactions.  For the others it begins the
 * transaction, if the protocol's version has no request for that.  *id starts as
 * NULL, and can be kept for the request's next batch in the same step.  May
 * return KAFKA_BUSY.
 */
extern KafkaError transactional_admit(Request *request, const Topic *topic, int partition,
									  const Batch *batch, TransactionalId **id);

/* Whether a producer that is new to a partition cannot have written to it in this epoch. */
extern bool transactional_starts_at_zero(const Request *request, const Batch *batch);

/* Call it after writer_store, for any batch. */
extern void transactional_add_batch(const TransactionalId *id, const Writer *writer, int partition,
									int64 base_offset, const Batch *batch);

#endif
