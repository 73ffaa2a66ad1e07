/*
 * admin_topics.c
 *	  CreateTopics, CreatePartitions, DeleteTopics and DeleteRecords.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/builtins.h"

#include "admin/admin.h"
#include "admin/kafka_partitioner.h"
#include "kafka/process/settings.h"
#include "kafka/process/topic_template.h"
#include "kafka/topics/admin_call.h"
#include "kafka/topics/admin_topics.h"
#include "kafka/topics/alter_configs.h"
#include "kafka/topics/brokers.h"
#include "kafka/topics/repeats.h"
#include "kafka/topics/topic_settings.h"

void
create_kafka_topic(const char *name, int partitions, const ConfigValue *values, int count)
{
	TopicTemplate base = topic_template();
	Jsonb		 *changes = changes_from_kafka(base.config, partitions, values, count);

	admin_sql(psprintf("SELECT topics.create_topic($1, $2, 'pg_catalog.%s', 'pg_catalog.%s', $3)",
					   base.key_type, base.value_type),
			  SQL_ARGS(TEXT_ARG(name), INT4_ARG(partitions),
					   JSONB_ARG(options_merge(topic_options, base.config, changes))));
}

static void
check_replicas(const Number *brokers, int count)
{
	if (count != 1 || brokers[0].value != broker_of_node(CONTROLLER_NODE))
		admin_refuse(KAFKA_INVALID_REPLICA_ASSIGNMENT,
					 "A partition has one replica, which starts on broker 1.");
}

typedef struct Creation
{
	const NewTopic *wanted;
	CreatedTopic	result;
} Creation;

static void
describe_creation(const Topic *topic, CreatedTopic *result)
{
	result->id = topic_uuid(topic);
	result->partitions = topic->layout.partitions;
	result->replication_factor = (int16) place_partition(topic, 0).replicas.count;
	wire_allocate(result->configs, TOPIC_SETTINGS);
	for (int i = 0; i < TOPIC_SETTINGS; i++)
	{
		DescribedConfig config = describe_setting(topic, &topic_settings[i]);

		result->configs.items[i] =
			(CreatedConfig){config.name, config.value, .source = config.source};
	}
}

static void
create_topic(void *argument)
{
	Creation	   *creation = argument;
	const NewTopic *topic = creation->wanted;
	int				partitions = topic->partitions;

	if (!topic_name_is_valid(topic->name))
		admin_refuse(KAFKA_INVALID_TOPIC,
					 "A topic's name is 1 to 249 ASCII letters, digits, dots, underscores and "
					 "hyphens, other than \".\" and \"..\".");
	if (topic->assignments.count > 0 && (partitions != -1 || topic->replication_factor != -1))
		admin_refuse(KAFKA_INVALID_REQUEST, "Give either counts or a replica assignment.");
	wire_foreach (ReplicaAssignment, assignment, topic->assignments)
	{
		if (assignment->index < 0 || assignment->index >= topic->assignments.count)
			admin_refuse(KAFKA_INVALID_REPLICA_ASSIGNMENT, "Partitions are numbered from 0.");
		check_replicas(assignment->brokers.items, assignment->brokers.count);
	}

	if (topic->assignments.count > 0)
		partitions = topic->assignments.count;
	else if (partitions == -1)
		partitions = Max(1, kafka_settings.auto_create_partitions);
	if (partitions < 1 || partitions > MAX_PARTITIONS)
		admin_refuse(KAFKA_INVALID_PARTITIONS,
					 psprintf("A topic has from 1 to %d partitions.", MAX_PARTITIONS));
	if (topic->replication_factor < 1 && topic->replication_factor != -1)
		admin_refuse(KAFKA_INVALID_REPLICATION_FACTOR, "The replication factor must be positive.");
	create_kafka_topic(topic->name, partitions, topic->configs.items, topic->configs.count);
	describe_creation(admin_find_topic(topic->name), &creation->result);
}

Outcome
handle_create_topics(Request *request)
{
	CreateTopicsRequest	 *body = request->body;
	CreateTopicsResponse *response = request->response;
	AdminCall call = {request, body->timeout_ms, body->validate_only, KAFKA_INVALID_CONFIG};
	Repeat	 *repeats = find_repeats(body->topics.items, body->topics.count, sizeof(NewTopic),
									 compare_leading_names);

	response->topics.items = palloc0(body->topics.count * sizeof(CreatedTopic));
	for (int t = 0; t < body->topics.count; t++)
	{
		CreatedTopic failed = {body->topics.items[t].name, .partitions = -1,
							   .replication_factor = -1};
		Creation	 creation = {&body->topics.items[t], failed};

		if (repeats[t] == LATER_OF_SEVERAL)
			continue;
		failed.error = admin_attempt(&call, repeats[t] == ONLY_ONE ? create_topic : refuse_repeat,
									 &creation, &failed.message);
		response->topics.items[response->topics.count++] =
			failed.error == KAFKA_OK ? creation.result : failed;
	}
	return OUTCOME_REPLY;
}

static void
grow_topic(void *argument)
{
	const GrowingTopic *wanted = argument;
	const Topic *topic = admin_lock(admin_find_topic(wanted->name), ShareUpdateExclusiveLock);
	int			 partitions = topic->layout.partitions;
	int64		 limit = topic->config.retention_bytes;

	if (topic_is_distributed(topic))
		admin_refuse(KAFKA_POLICY_VIOLATION, "A distributed topic keeps its number of partitions.");
	if (wanted->partitions <= partitions)
		admin_refuse(KAFKA_INVALID_PARTITIONS,
					 psprintf("The topic already has %d partitions.", partitions));
	if (wanted->assignments.count > 0 &&
		wanted->assignments.count != wanted->partitions - partitions)
		admin_refuse(KAFKA_INVALID_REPLICA_ASSIGNMENT,
					 "Give one assignment for each new partition.");
	wire_foreach (NewReplicas, replicas, wanted->assignments)
		check_replicas(replicas->brokers.items, replicas->brokers.count);

	/* To a Kafka user the limit is per partition, so the topic's total grows with them. */
	if (limit != OPTION_UNSET && wanted->partitions <= MAX_PARTITIONS &&
		!pg_mul_s64_overflow(limit / partitions, wanted->partitions, &limit))
		admin_sql("SELECT topics.configure($1, jsonb_build_object('retention_bytes', $2))",
				  SQL_ARGS(TEXT_ARG(wanted->name), INT8_ARG(limit)));

	/* Kafka allows any count and promises no order, so we keep it where we can. */
	admin_sql("SELECT topics.resize($1, $2, $3)",
			  SQL_ARGS(TEXT_ARG(wanted->name), INT4_ARG(wanted->partitions),
					   BOOL_ARG(kafka_order_problem(topic, wanted->partitions) == NULL)));
}

Outcome
handle_create_partitions(Request *request)
{
	CreatePartitionsRequest	 *body = request->body;
	CreatePartitionsResponse *response = request->response;
	AdminCall call = {request, body->timeout_ms, body->validate_only, KAFKA_INVALID_PARTITIONS};
	Repeat	 *repeats = find_repeats(body->topics.items, body->topics.count, sizeof(GrowingTopic),
									 compare_leading_names);

	response->topics.items = palloc0(body->topics.count * sizeof(TopicResult));
	for (int t = 0; t < body->topics.count; t++)
	{
		TopicResult *result;

		if (repeats[t] == LATER_OF_SEVERAL)
			continue;
		result = &response->topics.items[response->topics.count++];
		result->name = body->topics.items[t].name;
		result->error = admin_attempt(&call, repeats[t] == ONLY_ONE ? grow_topic : refuse_repeat,
									  &body->topics.items[t], &result->message);
	}
	return OUTCOME_REPLY;
}

/* It fills in whichever of the name and the id the client left out. */
static void
delete_topic(void *argument)
{
	DeletedTopic *result = argument;
	Topic		 *topic;

	if ((result->name == NULL) == uuid_is_zero(result->id))
		admin_refuse(KAFKA_INVALID_REQUEST, "Give either a topic's name or its id.");
	admin_check_found(find_topic_by_name_or_uuid(result->name, result->id, TOPIC_ADMIN, &topic));

	/* With the lock, the name cannot pass to another topic. */
	topic = admin_lock(topic, ShareUpdateExclusiveLock);
	result->name = pstrdup(topic->name);
	result->id = topic_uuid(topic);
	admin_sql("SELECT topics.drop_topic($1)", SQL_ARGS(TEXT_ARG(result->name)));
}

static int
compare_doomed(const void *a, const void *b)
{
	const DoomedTopic *left = a;
	const DoomedTopic *right = b;
	int				   order = memcmp(&left->id, &right->id, sizeof(KafkaUuid));

	return order != 0 ? order
					  : strcmp(left->name ? left->name : "", right->name ? right->name : "");
}

Outcome
handle_delete_topics(Request *request)
{
	DeleteTopicsRequest	 *body = request->body;
	DeleteTopicsResponse *response = request->response;
	AdminCall			  call = {request, body->timeout_ms};
	Repeat				 *repeats;

	if (body->names.count > 0)
		wire_allocate(body->topics, body->names.count);
	for (int t = 0; t < body->names.count; t++)
		body->topics.items[t].name = body->names.items[t].value;
	repeats =
		find_repeats(body->topics.items, body->topics.count, sizeof(DoomedTopic), compare_doomed);

	response->topics.items = palloc0(Max(body->topics.count, 0) * sizeof(DeletedTopic));
	for (int t = 0; t < body->topics.count; t++)
	{
		DeletedTopic *result;

		if (repeats[t] == LATER_OF_SEVERAL)
			continue;
		result = &response->topics.items[response->topics.count++];
		*result = (DeletedTopic){body->topics.items[t].name, body->topics.items[t].id};
		result->error = admin_attempt(&call, repeats[t] == ONLY_ONE ? delete_topic : refuse_repeat,
									  result, &result->message);
	}
	return OUTCOME_REPLY;
}

typedef struct Trim
{
	const char			*topic;
	const TrimPartition *partition;
	int64				 start_offset;
} Trim;

static void
delete_records(void *argument)
{
	Trim		*trim = argument;
	const Topic *topic = admin_find_topic(trim->topic);

	if (!partition_exists(topic, trim->partition->index))
		admin_refuse(KAFKA_UNKNOWN_TOPIC_OR_PARTITION, "There is no such partition.");
	if (!layout_owns(&topic->layout, trim->partition->index))
		admin_refuse(KAFKA_NOT_LEADER_OR_FOLLOWER, "The partition is on another broker.");
	if (topic->config.cleanup == CLEANUP_COMPACT)
		admin_refuse(KAFKA_POLICY_VIOLATION, "The topic's cleanup policy lacks \"delete\".");
	trim->start_offset = admin_sql("SELECT topics.delete_records($1, $2, $3)",
								   SQL_ARGS(TEXT_ARG(topic->name), INT4_ARG(trim->partition->index),
											INT8_ARG(trim->partition->offset)));
}

Outcome
handle_delete_records(Request *request)
{
	DeleteRecordsRequest  *body = request->body;
	DeleteRecordsResponse *response = request->response;
	AdminCall			   call = {request, body->timeout_ms, .invalid = KAFKA_OFFSET_OUT_OF_RANGE};

	wire_allocate(response->topics, body->topics.count);
	for (int t = 0; t < body->topics.count; t++)
	{
		TrimTopic	 *in = &body->topics.items[t];
		TrimmedTopic *out = &response->topics.items[t];

		out->name = in->name;
		wire_allocate(out->partitions, in->partitions.count);
		for (int p = 0; p < in->partitions.count; p++)
		{
			Trim		trim = {in->name, &in->partitions.items[p]};
			const char *message;
			KafkaError	error = admin_attempt(&call, delete_records, &trim, &message);

			out->partitions.items[p] = (TrimmedPartition){
				trim.partition->index, error == KAFKA_OK ? trim.start_offset : -1, error};
		}
	}
	return OUTCOME_REPLY;
}
