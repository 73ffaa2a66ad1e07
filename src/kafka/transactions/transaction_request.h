/*
 * transaction_request.h
 *	  What the transaction coordinator's handlers share.
 */
#ifndef TOPICS_KAFKA_TRANSACTION_REQUEST_H
#define TOPICS_KAFKA_TRANSACTION_REQUEST_H

#include "kafka/records/transactional_produce.h"

/* What a client retries, for a request that timed out or failed in a worker. */
#define KAFKA_TRY_AGAIN KAFKA_COORDINATOR_LOAD_IN_PROGRESS

/* Opens the id, and checks that the producer is its current one.  May return KAFKA_BUSY. */
extern KafkaError open_transaction(Request *request, const char *name, ProducerEpoch producer,
								   TransactionalId **id);

/*
 * Returns false if the producer has gone on to a newer connection than the request's.
 * Otherwise it notes the request's in *newest, which is one of id->connections.
 */
extern bool connection_is_current(const Request *request, TransactionalId *id, int64 *newest);

/* Versions before the given one do not know KAFKA_PRODUCER_FENCED. */
extern KafkaError error_for_version(const Request *request, KafkaError error, int16 fenced_since);

/* The outcome of a request whose response has this error. */
extern Outcome transaction_outcome(KafkaError error);

#endif
