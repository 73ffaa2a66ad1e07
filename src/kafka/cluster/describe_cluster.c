/*
 * describe_cluster.c
 *	  Short answers about the cluster: its brokers, its quorum, and what it has none of.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/timestamp.h"

#include "kafka/cluster/describe_cluster.h"
#include "kafka/topics/metadata.h"
#include "util/millis.h"

#define ENDPOINT_BROKER		1
#define ENDPOINT_CONTROLLER 2

#define METADATA_LOG "__cluster_metadata"

#define MATCH_EXACT		0
#define MATCH_SPECIFIED 2

Outcome
handle_describe_cluster(Request *request)
{
	DescribeClusterRequest	*body = request->body;
	DescribeClusterResponse *response = request->response;
	Brokers					 brokers = cluster_brokers();

	*response = (DescribeClusterResponse){
		.endpoint_type = ENDPOINT_BROKER, .controller = -1, .operations = OPERATIONS_OMITTED};
	if (body->endpoint_type != ENDPOINT_BROKER)
	{
		response->error = body->endpoint_type == ENDPOINT_CONTROLLER
							  ? KAFKA_MISMATCHED_ENDPOINT_TYPE
							  : KAFKA_UNSUPPORTED_ENDPOINT_TYPE;
		response->message =
			"This is a broker, and there are no controllers. Use bootstrap.servers.";
		return OUTCOME_REPLY;
	}
	response->cluster_id = cluster_id();
	response->controller = brokers.controller;
	wire_allocate(response->brokers, brokers.count);
	for (int i = 0; i < brokers.count; i++)
		response->brokers.items[i] =
			(ClusterBroker){brokers.items[i].node_id, brokers.items[i].host, brokers.items[i].port,
							brokers.items[i].rack};
	if (body->want_operations)
		response->operations = cluster_operations();
	return OUTCOME_REPLY;
}

/* The log that holds the cluster's metadata is the WAL, and this server alone decides it. */
static void
describe_wal(const Request *request, QuorumPartition *partition, DescribeQuorumResponse *response)
{
	const Broker *broker = this_broker();
	int64		  now = timestamp_to_millis(GetCurrentTimestamp());
	QuorumNode	 *node;

	*partition = (QuorumPartition){.leader = broker->node_id,
								   .leader_epoch = local_timeline(),
								   .high_watermark = (int64) GetFlushRecPtr(NULL)};
	wire_allocate(partition->voters, 1);
	partition->voters.items[0] =
		(QuorumReplica){broker->node_id, .end_offset = partition->high_watermark, now, now};
	wire_allocate(response->nodes, 1);
	node = &response->nodes.items[0];
	node->node_id = broker->node_id;
	wire_allocate(node->listeners, 1);
	node->listeners.items[0] = (QuorumListener){listener_name(request->client.by_password),
												broker->host, (uint16) broker->port};
}

Outcome
handle_describe_quorum(Request *request)
{
	DescribeQuorumRequest  *body = request->body;
	DescribeQuorumResponse *response = request->response;

	wire_allocate(response->topics, body->topics.count);
	for (int t = 0; t < body->topics.count; t++)
	{
		QuorumQuery *in = &body->topics.items[t];
		QuorumTopic *out = &response->topics.items[t];

		out->name = in->name;
		wire_allocate(out->partitions, in->partitions.count);
		for (int p = 0; p < in->partitions.count; p++)
			out->partitions.items[p] =
				(QuorumPartition){in->partitions.items[p].index, KAFKA_UNKNOWN_TOPIC_OR_PARTITION};
		if (body->topics.count == 1 && strcmp(in->name, METADATA_LOG) == 0 &&
			in->partitions.count == 1 && in->partitions.items[0].index == 0)
			describe_wal(request, out->partitions.items, response);
	}
	return OUTCOME_REPLY;
}

/* Returns NULL, or what is wrong with the filter after those before it. */
static const char *
check_quota_filter(const QuotaFilter *first, const QuotaFilter *filter, int16 *error)
{
	bool is_ip = strcmp(filter->entity_type, "ip") == 0;

	*error = KAFKA_INVALID_REQUEST;
	if (filter->match_type < MATCH_EXACT || filter->match_type > MATCH_SPECIFIED ||
		(filter->match_type == MATCH_EXACT) != (filter->match != NULL))
		return "An exact match needs a name, and no other kind takes one.";
	for (const QuotaFilter *other = first; other < filter; other++)
		if (strcmp(other->entity_type, filter->entity_type) == 0 || is_ip ||
			strcmp(other->entity_type, "ip") == 0)
			return "A filter has either ip, or user and client-id at most once each.";
	if (is_ip || strcmp(filter->entity_type, "user") == 0 ||
		strcmp(filter->entity_type, "client-id") == 0)
	{
		*error = KAFKA_OK;
		return NULL;
	}
	if (filter->entity_type[0] != '\0')
		*error = KAFKA_UNSUPPORTED_VERSION;
	return "The types of entity are user, client-id and ip.";
}

/* No client has a quota, so a valid filter matches nothing. */
Outcome
handle_describe_quotas(Request *request)
{
	DescribeClientQuotasRequest	 *body = request->body;
	DescribeClientQuotasResponse *response = request->response;

	wire_foreach (QuotaFilter, filter, body->filters)
		if (response->error == KAFKA_OK)
			response->message = check_quota_filter(body->filters.items, filter, &response->error);
	response->entries.count = response->error == KAFKA_OK ? 0 : -1;
	return OUTCOME_REPLY;
}

/* These are the answers of a Kafka broker on which tokens are turned off. */
Outcome
handle_describe_tokens(Request *request)
{
	((DescribeDelegationTokenResponse *) request->response)->error =
		request->client.anonymous ? KAFKA_DELEGATION_TOKEN_REQUEST_NOT_ALLOWED
								  : KAFKA_DELEGATION_TOKEN_AUTH_DISABLED;
	return OUTCOME_REPLY;
}

/* Partitions move by SQL, and have no second replica meanwhile. */
Outcome
handle_list_reassignments(Request *request)
{
	return OUTCOME_REPLY;
}
