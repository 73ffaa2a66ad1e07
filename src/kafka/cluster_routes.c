/*
 * cluster_routes.c
 *	  Which node handles a request, when there are several.
 *
 * The controller has the groups, the transactions and the topics that are not
 * distributed.  The other brokers relay to it what clients may ask of any broker,
 * and it relays offsets and leases to them.
 */
#include "postgres.h"

#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "cluster/request.h"
#include "kafka/cluster_routes.h"
#include "kafka/coordinator/commit_check.h"
#include "kafka/records/topic_access.h"
#include "kafka/relay/group_relay.h"
#include "kafka/relay/node_call.h"
#include "kafka/relay/not_coordinator.h"
#include "kafka/relay/whole_request.h"
#include "kafka/routes.h"
#include "kafka/topics/topic_settings.h"
#include "meta/placement.h"

/* A little more than an administrator's request may take on the controller. */
#define CHANGE_TIMEOUT_MS 310000

#define FIRST_SURVEY_PATIENCE_MS 5000

static const Handler group_relays[API_KEY_LIMIT] = {
	[API_JoinGroup] = relay_admission,		  [API_ConsumerGroupHeartbeat] = relay_admission,
	[API_OffsetCommit] = relay_offset_commit, [API_OffsetDelete] = relay_offset_delete,
	[API_OffsetFetch] = relay_offset_fetch,
};

static const bool is_for_controller[API_KEY_LIMIT] = {
	[API_Metadata] = true,
	[API_DescribeTopicPartitions] = true,
	[API_DescribeConfigs] = true,
	[API_ListConfigResources] = true,
	[API_DescribeAcls] = true,
	[API_DescribeQuorum] = true,
	[API_CreateTopics] = true,
	[API_CreatePartitions] = true,
	[API_DeleteTopics] = true,
	[API_AlterConfigs] = true,
	[API_IncrementalAlterConfigs] = true,
};

static bool
is_change(ApiKey key)
{
	return routes[key].in_listener == NULL;
}

static bool
is_distributed(const char *name, KafkaUuid id)
{
	Topic *topic;

	find_topic_by_name_or_uuid(name, id, TOPIC_DESCRIBE, &topic);
	return topic != NULL && topic_is_distributed(topic);
}

/* Every node knows all about a distributed topic, and a broker's settings are its own. */
static bool
needs_controller(const Request *request)
{
	const MetadataRequest		 *metadata = request->body;
	const DescribeConfigsRequest *configs = request->body;

	if (request->header.key == API_Metadata)
	{
		wire_foreach (MetadataName, wanted, metadata->topics)
			if (!is_distributed(uuid_is_zero(wanted->id) ? wanted->name : NULL, wanted->id))
				return true;
		return metadata->topics.count < (request->header.version == 0 ? 1 : 0);
	}
	if (request->header.key == API_DescribeConfigs)
	{
		wire_foreach (ConfigQuery, query, configs->resources)
			if (query->type == RESOURCE_TOPIC && !is_distributed(query->name, (KafkaUuid){0}))
				return true;
		return false;
	}
	return is_for_controller[request->header.key];
}

/* Only the listener knows the members, so it answers if one of them is to be refused. */
static bool
may_fetch_offsets(const OffsetFetchRequest *body)
{
	wire_foreach (WantedGroup, group, body->groups)
		if (check_fetcher(group->name, group->member_id, group->member_epoch) != KAFKA_OK)
			return false;
	return true;
}

/* Commits for other topics stay with the group worker, where they share transactions. */
static bool
needs_owners(const Request *request)
{
	if (request->header.key == API_OffsetCommit)
	{
		wire_foreach (CommitTopic, topic, ((OffsetCommitRequest *) request->body)->topics)
			if (is_distributed(topic->name, topic->id))
				return true;
		return false;
	}
	if (request->header.key == API_OffsetFetch)
		return may_fetch_offsets(request->body);
	return group_relays[request->header.key] != NULL;
}

typedef struct Choice
{
	Request *request;
	bool	 is_made;
	Outcome	 outcome;
} Choice;

static bool
choose_node(void *argument)
{
	Choice	*choice = argument;
	Request *request = choice->request;
	ApiKey	 key = request->header.key;

	if (!is_clustered())
		return true;
	if (is_controller())
	{
		request->relayed = needs_owners(request);
		*choice = (Choice){request, request->relayed && key == API_OffsetFetch, OUTCOME_FORWARD};
	}
	else if (answer_not_coordinator(request))
		*choice = (Choice){request, true, OUTCOME_REPLY};
	else if (cluster_id() == NULL)
	{
		/* Until the first survey, we know neither the cluster's id nor the topics'. */
		bool is_late = clock_now() > request->received_at + FIRST_SURVEY_PATIENCE_MS;

		*choice = (Choice){request, true, is_late ? OUTCOME_CLOSE : OUTCOME_RETRY};
	}
	else if (needs_controller(request) && (is_change(key) || node_is_up(CONTROLLER_NODE)))
	{
		request->relayed = true;
		*choice = (Choice){request, true, OUTCOME_FORWARD};
	}
	return true;
}

bool
route_in_cluster(Request *request, Outcome *outcome)
{
	Choice	   choice = {request};
	ErrorData *error;

	if (likely(!may_be_clustered()) || request->resumed || request->header.key == API_Fetch ||
		routes[request->header.key].before_login)
		return false;
	error = try_as_client(request->client, choose_node, &choice);
	*outcome = choice.outcome;
	if (error == NULL)
		return choice.is_made;
	if (!error_is_retryable(error))
		log_error(error);
	*outcome = error_is_retryable(error) ? OUTCOME_RETRY : OUTCOME_CLOSE;
	return true;
}

/* A change may wait minutes for a lock, and must not keep Metadata waiting. */
Pool
relay_pool(ApiKey key)
{
	return is_change(key) ? POOL_ADMIN : POOL_RELAY;
}

/* What a request would go through here, but for the listener's checks of a group's members. */
static Outcome
answer_here(Request *request)
{
	const Route *route = &routes[request->header.key];
	Outcome		 outcome = OUTCOME_FORWARD;

	if (route->in_worker != NULL && route->pool == POOL_GROUP)
		return handle_whole(request, route->in_worker, true);
	if (route->in_listener != NULL)
		outcome = handle_whole(request, route->in_listener, false);
	return outcome == OUTCOME_FORWARD && route->in_worker != NULL ? route->in_worker(request)
																  : outcome;
}

/*
 * After a topic has grown, only the controller's listener can tell when a client
 * may have the new partitions (records/stale_counts.c).  We close the connection,
 * so that the client asks there.
 */
static bool
withholds_leaders(const MetadataResponse *response)
{
	wire_foreach (MetadataTopic, topic, response->topics)
		wire_foreach (MetadataPartition, partition, topic->partitions)
			if (partition->leader < 0 && partition->offline_replicas.count == 0 &&
				partition->replicas.items[0].value == broker_of_node(CONTROLLER_NODE))
				return true;
	return false;
}

Outcome
relay_request(Request *request)
{
	ApiKey key = request->header.key;

	if (group_relays[key] != NULL)
		return group_relays[key](request);
	if (node_call(CONTROLLER_NODE, request, is_change(key) ? CHANGE_TIMEOUT_MS : NODE_TIMEOUT_MS))
		return key == API_Metadata && withholds_leaders(request->response) ? OUTCOME_LAST_REPLY
																		   : OUTCOME_REPLY;

	/* Whether a change was made is not known.  The client tries again, or another broker. */
	return key == API_Metadata ? answer_here(request) : OUTCOME_CLOSE;
}

PG_FUNCTION_INFO_V1(topics_answer_kafka_request);
Datum
topics_answer_kafka_request(PG_FUNCTION_ARGS)
{
	Oid		role = request_role(fcinfo);
	bytea  *frame = PG_GETARG_BYTEA_PP(2);
	Request request = {.client = {role, PG_GETARG_BOOL(1), .settings = role_settings_read(role)},
					   .received_at = clock_now(),
					   .relayed = true,
					   .news.connected_at = clock_now()};
	const char	  *problem;
	const Api	  *api;
	Outcome		   outcome;
	StringInfoData response;

	problem = request_parse(&request, (Bytes){VARDATA_ANY(frame), (int32) VARSIZE_ANY_EXHDR(frame)},
							false);
	if (problem == NULL && !is_for_controller[request.header.key] &&
		group_relays[request.header.key] == NULL)
		problem = "its API is not one that brokers relay";
	if (problem == NULL && kafka_settings.database == NULL)
		problem = "pg_topics is not in shared_preload_libraries";
	if (problem != NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("could not answer a relayed Kafka request: %s", problem)));

	/* The sender commits nothing for us, so we coordinate a change to a distributed topic. */
	if (is_change(request.header.key))
		set_config_option("application_name", "pg_topics kafka relay", PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_LOCAL, true, 0, false);
	outcome = answer_here(&request);
	if (outcome != OUTCOME_REPLY && outcome != OUTCOME_APPROVED)
		PG_RETURN_NULL();
	api = &kafka_apis[request.header.key];
	initStringInfo(&response);
	wire_write(&response, api->response, request.response, request.header.version,
			   request.header.version >= api->first_flexible);
	PG_RETURN_BYTEA_P(bytes_to_bytea((Bytes){response.data, response.len}));
}
