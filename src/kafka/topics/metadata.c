/*
 * metadata.c
 *	  Metadata.  In a cluster, the controller answers unless all topics are distributed.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "admin/admin.h"
#include "kafka/process/settings.h"
#include "kafka/records/stale_counts.h"
#include "kafka/topics/admin_call.h"
#include "kafka/topics/admin_topics.h"
#include "kafka/topics/metadata.h"

#define AUTO_CREATE_TIMEOUT_MS 5000
#define FIRST_VERSION_WITH_IDS 12

static bool
may_create_topics(void)
{
	return namespace_aclcheck_compat(get_namespace_oid(TOPIC_SCHEMA, false), GetUserId(),
									 ACL_CREATE) == ACLCHECK_OK;
}

int32
cluster_operations(void)
{
	return MAY_DESCRIBE | (may_create_topics() ? MAY_CREATE : 0);
}

int32
topic_operations(const Topic *topic)
{
	int32 operations = MAY_DESCRIBE | MAY_DESCRIBE_CONFIGS;

	if (topic_allows(topic, GetUserId(), TOPIC_READ))
		operations |= MAY_READ;
	if (topic_allows(topic, GetUserId(), TOPIC_WRITE))
		operations |= MAY_WRITE;
	if (topic_allows(topic, GetUserId(), TOPIC_ADMIN))
		operations |= MAY_CREATE | MAY_DELETE | MAY_ALTER | MAY_ALTER_CONFIGS;
	return operations;
}

static void
describe_topic(Request *request, const Topic *topic, bool listing, MetadataTopic *out)
{
	bool want_operations = ((MetadataRequest *) request->body)->want_topic_operations;

	out->name = pstrdup(topic->name);
	out->id = topic_uuid(topic);
	out->operations = want_operations ? topic_operations(topic) : OPERATIONS_OMITTED;
	wire_allocate(out->partitions, advertised_partitions(topic));
	for (int i = 0; i < out->partitions.count; i++)
		out->partitions.items[i] = place_partition(topic, i);
	for (int i = partitions_with_leader(request, topic, listing); i < out->partitions.count; i++)
	{
		out->partitions.items[i].error = KAFKA_LEADER_NOT_AVAILABLE;
		out->partitions.items[i].leader = -1;
	}
}

/* The items are the ids of all topics. */
static Outcome
describe_any_topic(Request *request, int item)
{
	MetadataResponse *response = request->response;
	Topic			 *topic = topic_find_by_id(list_nth_int(request->progress, item));

	if (topic != NULL && is_served(topic) && topic_allows(topic, GetUserId(), TOPIC_DESCRIBE))
		describe_topic(request, topic, true, &response->topics.items[response->topics.count++]);
	return OUTCOME_REPLY;
}

static Outcome
describe_all_topics(Request *request)
{
	MetadataResponse *response = request->response;

	if (!request->resumed)
	{
		request->progress = topic_list_ids();
		response->topics.items = palloc0(list_length(request->progress) * sizeof(MetadataTopic));
	}
	return request_in_steps(request, list_length(request->progress), describe_any_topic);
}

static int
compare_wanted(const void *a, const void *b)
{
	const MetadataName *left = a;
	const MetadataName *right = b;

	return compare_names_or_uuids(left->name, left->id, right->name, right->id);
}

static Outcome
describe_wanted_topic(Request *request, int item)
{
	MetadataRequest	 *body = request->body;
	MetadataResponse *response = request->response;
	MetadataName	 *wanted = &body->topics.items[item];
	MetadataTopic	 *out;
	Topic			 *topic = NULL;

	/* They are sorted.  Each is answered once, or a small request could get a huge answer. */
	if (item > 0 && compare_wanted(wanted - 1, wanted) == 0)
		return OUTCOME_REPLY;
	out = &response->topics.items[response->topics.count++];
	*out = (MetadataTopic){KAFKA_INVALID_TOPIC, wanted->name, wanted->id,
						   .operations = OPERATIONS_OMITTED};
	if (wanted->name == NULL || topic_name_is_valid(wanted->name))
		out->error = find_topic_by_name_or_uuid(wanted->name, wanted->id, TOPIC_DESCRIBE, &topic);

	/* Only the controller could say that a topic does not exist, and it has not answered. */
	if (out->error != KAFKA_INVALID_TOPIC && (topic != NULL ? !is_served(topic) : !is_controller()))
		out->error = KAFKA_LEADER_NOT_AVAILABLE;
	if (out->error == KAFKA_OK && topic != NULL)
		describe_topic(request, topic, false, out);
	return OUTCOME_REPLY;
}

/*
 * As in Kafka, a request that has any id is only about its ids.  Returns false
 * if it has one too early a version, or a topic with neither a name nor an id.
 */
static bool
choose_names_or_ids(MetadataRequest *body, int16 version)
{
	int	 ids = 0;
	bool nameless = false;

	wire_foreach (MetadataName, wanted, body->topics)
		ids += !uuid_is_zero(wanted->id);
	wire_foreach (MetadataName, wanted, body->topics)
		nameless |= wanted->name == NULL;
	if (ids == 0 || version < FIRST_VERSION_WITH_IDS)
		return ids == 0 && !nameless;
	ids = 0;
	wire_foreach (MetadataName, wanted, body->topics)
		if (!uuid_is_zero(wanted->id))
			body->topics.items[ids++] = (MetadataName){wanted->id};
	body->topics.count = ids;
	return true;
}

static Outcome
refuse_metadata(const MetadataRequest *body, MetadataResponse *response)
{
	*response = (MetadataResponse){
		.controller = -1, .cluster_operations = OPERATIONS_OMITTED, .error = KAFKA_INVALID_REQUEST};
	wire_allocate(response->topics, body->topics.count);
	for (int i = 0; i < body->topics.count; i++)
	{
		const MetadataName *wanted = &body->topics.items[i];

		response->topics.items[i] =
			(MetadataTopic){KAFKA_INVALID_REQUEST, wanted->name ? wanted->name : "", wanted->id,
							.operations = OPERATIONS_OMITTED};
	}
	return OUTCOME_REPLY;
}

static void
begin_metadata(MetadataRequest *body, MetadataResponse *response)
{
	Brokers brokers = cluster_brokers();

	*response = (MetadataResponse){.brokers = {brokers.items, brokers.count},
								   .cluster_id = cluster_id(),
								   .controller = brokers.controller,
								   .cluster_operations = OPERATIONS_OMITTED};
	if (body->want_cluster_operations)
		response->cluster_operations = cluster_operations();
	if (body->topics.count <= 0)
		return;
	qsort(body->topics.items, body->topics.count, sizeof(MetadataName), compare_wanted);
	response->topics.items = palloc0(body->topics.count * sizeof(MetadataTopic));
}

Outcome
handle_metadata(Request *request)
{
	MetadataRequest	 *body = request->body;
	MetadataResponse *response = request->response;
	bool			  missing = false;

	if (!request->resumed && !choose_names_or_ids(body, request->header.version))
		return refuse_metadata(body, response);
	if (!request->resumed)
		begin_metadata(body, response);
	if (body->topics.count < 0 || (body->topics.count == 0 && request->header.version == 0))
		return describe_all_topics(request);
	if (request_in_steps(request, body->topics.count, describe_wanted_topic) == OUTCOME_PAUSE)
		return OUTCOME_PAUSE;

	wire_foreach (MetadataTopic, topic, response->topics)
		missing |= topic->error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	if (missing && body->allow_creation && kafka_settings.auto_create_partitions > 0 &&
		may_create_topics())
		return OUTCOME_FORWARD;
	return OUTCOME_REPLY;
}

static bool
answer_metadata(void *request)
{
	handle_metadata(request);
	return true;
}

static void
create_automatically(void *name)
{
	create_kafka_topic(name, kafka_settings.auto_create_partitions, NULL, 0);
}

Outcome
create_missing_topics(Request *request)
{
	MetadataResponse *response = request->response;
	AdminCall		  call = {request, AUTO_CREATE_TIMEOUT_MS};
	const char		 *message;

	if (try_as_client(request->client, answer_metadata, request) != NULL)
		return OUTCOME_CLOSE;
	/* If one fails, it is still unknown, and the client asks again. */
	wire_foreach (MetadataTopic, topic, response->topics)
		if (topic->error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
			admin_attempt(&call, create_automatically, unconstify(char *, topic->name), &message);
	return try_as_client(request->client, answer_metadata, request) ? OUTCOME_CLOSE : OUTCOME_REPLY;
}
