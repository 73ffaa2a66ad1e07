/*
 * end_transaction.c
 *	  EndTxn, and ending transactions whose time is up.
 *
 * The records' fate, the groups' offsets and the id's new state are one commit of
 * PostgreSQL's.  So there is no state in between, and nothing to finish after a crash.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/extension.h"

#include "kafka/transactions/end_transaction.h"
#include "kafka/transactions/transaction_offsets.h"
#include "kafka/transactions/transaction_request.h"

#define FIRST_FENCED_VERSION  2
#define FIRST_BUMPING_VERSION 5

#define SWEEP_INTERVAL_MS 1000
#define SWEEP_STEP_IDS	  200

/* A sweep rests between its steps, so that many ids make it slower and not dearer. */
#define SWEEP_REST_MS 50

#define COMPLAINT_INTERVAL_MS ((Millis) 10 * 60 * 1000)

static Outcome
answer(Request *request, KafkaError error, ProducerEpoch producer)
{
	*(EndTxnResponse *) request->response =
		(EndTxnResponse){0, error_for_version(request, error, FIRST_FENCED_VERSION),
						 producer.producer_id, producer.epoch};
	return transaction_outcome(error);
}

Outcome
refuse_end_transaction(Request *request, bool timed_out, const char *message)
{
	return answer(request, KAFKA_TRY_AGAIN, NO_PRODUCER);
}

static bool
has_ended(const TransactionalId *id)
{
	return id->state == TRANSACTION_COMMITTED || id->state == TRANSACTION_ABORTED;
}

static KafkaError
end_transaction(Request *request, TransactionalId *id)
{
	EndTxnRequest *body = request->body;
	ProducerEpoch  producer = {body->producer_id, body->producer_epoch};
	bool		   bumps = request->header.version >= FIRST_BUMPING_VERSION;
	KafkaError	   error = check_producer(id, producer);

	/* A repeat changes nothing, but the first attempt may not have reached the standby yet. */
	if (has_ended(id) && producers_are_equal(producer, bumps ? id->last : id->current))
	{
		await_earlier_commits();
		return body->commit == (id->state == TRANSACTION_COMMITTED) ? KAFKA_OK
																	: KAFKA_INVALID_TXN_STATE;
	}

	/* A failover hides whether this commit was made.  Clients take the other error for an abort. */
	if (error != KAFKA_OK)
		return body->commit && producer.producer_id == id->last.producer_id ? KAFKA_PRODUCER_FENCED
																			: error;

	/* A producer that cannot tell whether its first batch arrived aborts all the same. */
	if (id->state != TRANSACTION_OPEN && (body->commit || !bumps))
		return KAFKA_INVALID_TXN_STATE;

	/* Where all transactions share an epoch, this may be the delayed end of an earlier one. */
	if (!bumps && !connection_is_current(request, id, &id->connections.for_coordinator))
		return KAFKA_NOT_COORDINATOR;

	if (body->commit && !apply_pending_offsets(id))
		return KAFKA_BUSY;
	transactional_id_end(id, body->commit);
	id->last = NO_PRODUCER;
	if (bumps)
		transactional_id_next_epoch(id);
	transactional_id_store(id);
	return KAFKA_OK;
}

Outcome
handle_end_transaction(Request *request)
{
	EndTxnRequest	*body = request->body;
	TransactionalId *id;
	KafkaError		 error = open_transactional_id(request, body->transactional_id, &id);

	/* Readers may have passed its records after a time-out that a promoted standby never got. */
	if (error == KAFKA_OK && body->commit)
		transactional_id_abort_if_overdue(id);
	if (error == KAFKA_OK)
		error = end_transaction(request, id);
	return answer(request, error, error == KAFKA_OK ? id->current : NO_PRODUCER);
}

static bool
sweep_step(void *sweep)
{
	if (OidIsValid(get_extension_oid("pg_topics", true)))
		timeout_sweep_step(sweep, SWEEP_STEP_IDS);

	/* No client is told of this commit, so it need not hold the worker up for a standby. */
	set_commit_level(SYNCHRONOUS_COMMIT_LOCAL_FLUSH);
	return true;
}

Millis
time_out_transactions(void)
{
	static TimeoutSweep sweep;
	static Millis		due;
	static Millis		next_complaint;
	ErrorData		   *error;

	if (clock_now() < due)
		return due;
	error = try_transaction(sweep_step, &sweep);
	if (error != NULL && !error_is_retryable(error) && clock_now() >= next_complaint)
	{
		log_error(error);
		next_complaint = clock_now() + COMPLAINT_INTERVAL_MS;
	}
	due = clock_now() + (error == NULL && sweep.position[0] ? SWEEP_REST_MS : SWEEP_INTERVAL_MS);
	return due;
}
