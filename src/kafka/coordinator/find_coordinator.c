/*
 * find_coordinator.c
 *	  FindCoordinator.  The one broker coordinates everything.
 */
#include "postgres.h"

#include "kafka/coordinator/find_coordinator.h"
#include "kafka/topics/metadata.h"

#define GROUP_KEY		0
#define TRANSACTION_KEY 1

static Coordinator
find_coordinator(const Request *request, const char *key, const Broker *broker)
{
	int8		key_type = ((FindCoordinatorRequest *) request->body)->key_type;
	Coordinator none = {
		key, -1, "", -1, KAFKA_INVALID_REQUEST, "pg_topics supports only classic consumer groups."};

	if (key_type == GROUP_KEY)
		return (Coordinator){key, broker->node_id, broker->host, broker->port};
	if (key_type == TRANSACTION_KEY)
	{
		/*
		 * A transactional producer should fail at once.  librdkafka, which uses
		 * versions below 4, does so only for an authorization error.  The Java
		 * client does so for any error, but would hide our message behind that
		 * one.
		 */
		if (request->header.version < 4)
			none.error = KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
		none.message = "pg_topics does not support Kafka transactions; unset transactional.id.";
	}
	return none;
}

Outcome
handle_find_coordinator(Request *request)
{
	FindCoordinatorRequest	*body = request->body;
	FindCoordinatorResponse *response = request->response;
	const Broker			*broker = this_broker();
	Coordinator				 only = find_coordinator(request, body->key, broker);

	*response =
		(FindCoordinatorResponse){0, only.error, only.message, only.node_id, only.host, only.port};
	wire_allocate(response->coordinators, body->keys.count);
	for (int i = 0; i < body->keys.count; i++)
		response->coordinators.items[i] =
			find_coordinator(request, body->keys.items[i].value, broker);
	return OUTCOME_REPLY;
}
