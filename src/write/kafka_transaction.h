/*
 * kafka_transaction.h
 *	  Holding a Kafka transaction's batches back from readers until it ends.
 *
 * The caller keeps one producer's calls from overlapping, and gives the same
 * "began" to all those of one transaction.
 */
#ifndef TOPICS_KAFKA_TRANSACTION_H
#define TOPICS_KAFKA_TRANSACTION_H

#include "store/uncommitted_batch.h"
#include "write/writer.h"

/* Call it after writer_store, for a batch that has BATCH_TRANSACTIONAL. */
extern void kafka_transaction_add_batch(const Writer *writer, int partition, int64 base_offset,
										const Batch *batch, const char *transactional_id,
										TimestampTz began);

/* Takes effect when the caller's transaction commits. */
extern void kafka_transaction_end(int64 producer_id, TimestampTz began, bool commit);

#endif
