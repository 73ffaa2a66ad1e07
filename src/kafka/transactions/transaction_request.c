/*
 * transaction_request.c
 *	  What the transaction coordinator's handlers share.
 */
#include "postgres.h"

#include "postmaster/bgworker.h"
#include "utils/timestamp.h"

#include "kafka/transactions/transaction_request.h"

KafkaError
open_transaction(Request *request, const char *name, ProducerEpoch producer, TransactionalId **id)
{
	KafkaError error = open_transactional_id(request, name, id);

	return error == KAFKA_OK ? check_producer(*id, producer) : error;
}

/* A connection's id begins with its number in the order of opening, which can wrap. */
static bool
opened_before(uint64 a, uint64 b)
{
	return (int32) ((uint32) (a >> 32) - (uint32) (b >> 32)) < 0;
}

bool
connection_is_current(const Request *request, TransactionalId *id, int64 *newest)
{
	/* Each listener numbers its connections afresh, and those of the last one are closed. */
	int64 listener = PgStartTime + MyBgworkerEntry->bgw_notify_pid;

	if (id->connections.listener != listener)
		id->connections = (UsedConnections){listener};
	if (*newest != 0 && opened_before(request->sender, *newest))
		return false;
	*newest = (int64) request->sender;
	return true;
}

KafkaError
error_for_version(const Request *request, KafkaError error, int16 fenced_since)
{
	if (error == KAFKA_PRODUCER_FENCED && request->header.version < fenced_since)
		return KAFKA_INVALID_PRODUCER_EPOCH;
	return error;
}

/*
 * Nobody is likely to be listening on an outdated connection.  A client that is
 * sends the request again on a new one, where it is taken.
 */
Outcome
transaction_outcome(KafkaError error)
{
	if (error == KAFKA_BUSY)
		return OUTCOME_RETRY;
	return error == KAFKA_NOT_COORDINATOR ? OUTCOME_LAST_REPLY : OUTCOME_REPLY;
}
