/*
 * find_coordinator.c
 *	  FindCoordinator.  The controller coordinates everything.
 */
#include "postgres.h"

#include "kafka/coordinator/find_coordinator.h"
#include "kafka/topics/metadata.h"

#define GROUP_KEY		0
#define TRANSACTION_KEY 1

static Coordinator
find_coordinator(const Request *request, const char *key, const Broker *broker)
{
	int8 key_type = ((FindCoordinatorRequest *) request->body)->key_type;

	if (broker == NULL)
		return (Coordinator){key,
							 -1,
							 "",
							 -1,
							 KAFKA_COORDINATOR_NOT_AVAILABLE,
							 "The listener of Citus's coordinator is down."};
	if (key_type == GROUP_KEY || key_type == TRANSACTION_KEY)
		return (Coordinator){key, broker->node_id, broker->host, broker->port};
	return (Coordinator){key, -1, "", -1, KAFKA_INVALID_REQUEST, "pg_topics has no share groups."};
}

Outcome
handle_find_coordinator(Request *request)
{
	FindCoordinatorRequest	*body = request->body;
	FindCoordinatorResponse *response = request->response;
	const Broker			*broker = controller_broker();
	Coordinator				 only = find_coordinator(request, body->key, broker);

	*response =
		(FindCoordinatorResponse){0, only.error, only.message, only.node_id, only.host, only.port};
	wire_allocate(response->coordinators, body->keys.count);
	for (int i = 0; i < body->keys.count; i++)
		response->coordinators.items[i] =
			find_coordinator(request, body->keys.items[i].value, broker);
	return OUTCOME_REPLY;
}
