/*
 * idempotence.h
 *	  Storing each batch of an idempotent producer once, and in order.
 *
 * A producer's state commits with its batches, so it is right after a crash.
 */
#ifndef TOPICS_KAFKA_IDEMPOTENCE_H
#define TOPICS_KAFKA_IDEMPOTENCE_H

#include "batch/batch.h"
#include "kafka/process/request.h"
#include "meta/versions.h"

#define REMEMBERED_BATCHES 5

typedef struct RememberedBatch
{
	int64 first_sequence;
	int64 last_sequence;
	int64 base_offset;
} RememberedBatch;

/* What we remember of one producer in one partition. */
typedef struct ProducerState
{
	int32			topic_id;
	int				partition;
	int64			version;
	int				nbatches;
	RememberedBatch batches[REMEMBERED_BATCHES]; /* oldest first */
} ProducerState;

/* Locks until the transaction ends.  Returns false if another worker has this producer's lock. */
extern bool producer_lock(int64 producer_id);

extern VersionStore *producers_open(void);

/*
 * Fills in *state.  If the batch is already stored, sets *stored_at to its
 * base offset, else to -1.  "began" is of the batch's Kafka transaction, or 0.
 */
extern KafkaError producer_check(VersionStore *store, int32 topic_id, int partition,
								 const Batch *batch, TimestampTz began, ProducerState *state,
								 int64 *stored_at);
extern void		  producer_remember(VersionStore *store, ProducerState *state, const Batch *batch,
									int64 base_offset);

/* Forgets producers and transactional ids that have long been silent.  Makes its own transaction. */
extern void expire_producers(void);

/* Stores a new version of the state, with the batch's producer id and epoch. */
extern void producer_store(VersionStore *store, const ProducerState *state, const Batch *batch);

#endif
