/*
 * init_producer.c
 *	  InitProducerId, which gives a producer its epoch and fences the one before.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "kafka/process/settings.h"
#include "kafka/transactions/init_producer.h"
#include "kafka/transactions/transaction_request.h"

#define FIRST_FENCED_VERSION 4
#define MAX_IDS_PER_ROLE	 20000

/* An id that has been used this recently is not forgotten to make room. */
#define SAFE_IDLE_USECS (10 * USECS_PER_MINUTE)

static Outcome
answer(Request *request, KafkaError error, ProducerEpoch producer)
{
	*(InitProducerIdResponse *) request->response =
		(InitProducerIdResponse){0, error_for_version(request, error, FIRST_FENCED_VERSION),
								 producer.producer_id, producer.epoch};
	return transaction_outcome(error);
}

Outcome
refuse_init_producer_id(Request *request, bool timed_out, const char *message)
{
	return answer(request, KAFKA_TRY_AGAIN, NO_PRODUCER);
}

Outcome
handle_init_producer_id(Request *request)
{
	InitProducerIdRequest *body = request->body;

	if ((body->producer_id == -1) != (body->producer_epoch == -1))
		return answer(request, KAFKA_INVALID_REQUEST, NO_PRODUCER);
	if (body->transactional_id == NULL)
		return answer(request, KAFKA_OK, new_producer(false));
	if (body->transactional_id[0] == '\0')
		return answer(request, KAFKA_INVALID_REQUEST, NO_PRODUCER);
	if (body->transaction_timeout_ms <= 0 ||
		body->transaction_timeout_ms > kafka_settings.max_transaction_timeout_ms)
		return answer(request, KAFKA_INVALID_TRANSACTION_TIMEOUT, NO_PRODUCER);
	return OUTCOME_FORWARD;
}

/*
 * Some programs take a new id for every transaction, so a role at its limit
 * loses its oldest.  Counting reads the whole table.  So each writer counts again
 * only when it has used half of its share of the room that it found.
 */
static bool
make_room_for_id(Oid role)
{
	static Oid	  counted_role;
	static int	  room;
	static Millis full_until;

	if (role != counted_role || (room <= 0 && clock_now() >= full_until))
	{
		int count = transactional_ids_count(role);

		if (count >= MAX_IDS_PER_ROLE)
		{
			transactional_ids_forget(role, GetCurrentTimestamp() - SAFE_IDLE_USECS,
									 MAX_IDS_PER_ROLE / 20);
			count = transactional_ids_count(role);
		}
		counted_role = role;
		room = count >= MAX_IDS_PER_ROLE
				   ? 0
				   : Max((MAX_IDS_PER_ROLE - count) / kafka_settings.workers / 2, 1);
		full_until = room > 0 ? 0 : clock_now() + 1000;
		if (room == 0)
			ereport(LOG, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
						  errmsg("refusing a new Kafka transactional id: role \"%s\" has %d in use",
								 GetUserNameFromId(role, false), count)));
	}
	if (room <= 0)
		return false;
	room--;
	return true;
}

Outcome
handle_init_transactional_id(Request *request)
{
	InitProducerIdRequest *body = request->body;
	ProducerEpoch		   claimed = {body->producer_id, body->producer_epoch};
	bool				   is_new_instance = producers_are_equal(claimed, NO_PRODUCER);
	TransactionalId		  *id;
	KafkaError			   error = open_transactional_id(request, body->transactional_id, &id);
	bool				   unknown = error == KAFKA_INVALID_PRODUCER_ID_MAPPING;

	if (error != KAFKA_OK && !unknown)
		return answer(request, error, NO_PRODUCER);
	if (id->version == 0 && !make_room_for_id(id->owner))
		return answer(request, KAFKA_POLICY_VIOLATION, NO_PRODUCER);

	/* The producer has missed our last answer, or its transaction has timed out. */
	if (!unknown && !is_new_instance && producers_are_equal(claimed, id->last))
	{
		transactional_id_store(id);
		return answer(request, KAFKA_OK, id->current);
	}
	if (!unknown && !is_new_instance && !producers_are_equal(claimed, id->current))
		return answer(request, KAFKA_PRODUCER_FENCED, NO_PRODUCER);

	/* As in Kafka, an abort takes up an epoch of its own. */
	if (id->state == TRANSACTION_OPEN)
	{
		transactional_id_end(id, false);
		transactional_id_next_epoch(id);
	}
	if (unknown)
		id->current = new_producer(true);
	else
		transactional_id_next_epoch(id);
	id->last = claimed;
	id->state = TRANSACTION_EMPTY;
	id->began = 0;
	id->timeout_ms = body->transaction_timeout_ms;
	id->connections = (UsedConnections){0};
	transactional_id_store(id);
	return answer(request, KAFKA_OK, id->current);
}
