/*
 * configs.c
 *	  A topic's settings under Kafka's names and in its units.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/varlena.h"

#include "admin/admin.h"
#include "kafka/process/encoding.h"
#include "kafka/process/settings.h"
#include "kafka/topics/admin_call.h"
#include "kafka/topics/configs.h"

#define RESOURCE_TOPIC	2
#define RESOURCE_BROKER 4

#define SOURCE_TOPIC   1
#define SOURCE_STATIC  4
#define SOURCE_DEFAULT 5

#define TYPE_BOOLEAN 1
#define TYPE_STRING	 2
#define TYPE_INT	 3
#define TYPE_LONG	 5
#define TYPE_LIST	 7

typedef enum ConfigOperation
{
	OPERATION_SET,
	OPERATION_DELETE,
	OPERATION_APPEND,
	OPERATION_SUBTRACT
} ConfigOperation;

/* A thousand years.  Clients write the greatest int64 for "never". */
#define LONGEST_MS INT64CONST(31557600000000)

typedef enum Unit
{
	UNIT_MILLISECONDS,
	UNIT_BYTES,
	UNIT_BYTES_PER_PARTITION,
	UNIT_CHOICE,
	UNIT_POLICIES
} Unit;

/* A setting's choices are listed in the order of the values of its field in TopicConfig. */
typedef struct Choice
{
	const char *kafka;
	const char *ours;
} Choice;

typedef struct Mapping
{
	const char	 *kafka;
	const char	 *ours;
	size_t		  field;
	Unit		  unit;
	bool		  can_be_unlimited;
	const Choice *choices;
} Mapping;

static const Choice timestamp_types[] = {
	{"CreateTime", "create"}, {"LogAppendTime", "append"}, {0}};
static const Choice		 compressions[] = {{"uncompressed", "none"},
										   {"lz4", "lz4"},
										   {"zstd", "zstd"},
										   {"producer", NULL},
										   {"gzip", NULL},
										   {"snappy", NULL},
										   {0}};
static const char *const policies[] = {"", "delete", "compact", "compact,delete"};

#define SETTING(name) #name, offsetof(TopicConfig, name)

static const Mapping mappings[] = {
	{"cleanup.policy", SETTING(cleanup), UNIT_POLICIES},
	{"compression.type", SETTING(compression), UNIT_CHOICE, .choices = compressions},
	{"delete.retention.ms", SETTING(tombstone_retention), UNIT_MILLISECONDS},
	{"max.message.bytes", SETTING(max_record_bytes), UNIT_BYTES},
	{"message.timestamp.type", "timestamp_type", offsetof(TopicConfig, append_time), UNIT_CHOICE,
	 .choices = timestamp_types},
	{"min.compaction.lag.ms", SETTING(compaction_lag), UNIT_MILLISECONDS},
	{"retention.bytes", SETTING(retention_bytes), UNIT_BYTES_PER_PARTITION, true},
	{"retention.ms", SETTING(retention), UNIT_MILLISECONDS, true},
	{"segment.bytes", SETTING(segment_bytes), UNIT_BYTES},
	{"segment.ms", SETTING(segment_age), UNIT_MILLISECONDS},
};

/* These tune Kafka's files and replicas.  Scripts and frameworks set them, so they are accepted. */
static const char *const without_effect[] = {"file.delete.delay.ms",
											 "flush.messages",
											 "flush.ms",
											 "index.interval.bytes",
											 "min.cleanable.dirty.ratio",
											 "min.insync.replicas",
											 "preallocate",
											 "segment.index.bytes",
											 "segment.jitter.ms",
											 "unclean.leader.election.enable"};

static void refuse_value(const Mapping *mapping, const char *expected) __attribute__((noreturn));

static void
refuse_value(const Mapping *mapping, const char *expected)
{
	admin_refuse(KAFKA_INVALID_CONFIG, psprintf("%s must be %s.", mapping->kafka, expected));
}

/* Returns NULL for a name that is accepted but has no effect, and refuses an unknown one. */
static const Mapping *
find_mapping(const char *name)
{
	for (size_t i = 0; i < lengthof(mappings); i++)
		if (strcmp(mappings[i].kafka, name) == 0)
			return &mappings[i];
	for (size_t i = 0; i < lengthof(without_effect); i++)
		if (strcmp(without_effect[i], name) == 0)
			return NULL;
	name = database_string(name);
	admin_refuse(KAFKA_INVALID_CONFIG,
				 psprintf("Unknown topic config name: %s", name ? name : "?"));
}

static int64
parse_policies(const Mapping *mapping, const char *value)
{
	List	 *words;
	ListCell *cell;
	int64	  flags = 0;

	if (!SplitGUCList(pstrdup(value), ',', &words))
		refuse_value(mapping, "a list");
	foreach (cell, words)
	{
		if (pg_strcasecmp(lfirst(cell), policies[CLEANUP_DELETE]) == 0)
			flags |= CLEANUP_DELETE;
		else if (pg_strcasecmp(lfirst(cell), policies[CLEANUP_COMPACT]) == 0)
			flags |= CLEANUP_COMPACT;
		else
			refuse_value(mapping, "delete, compact or both");
	}
	return flags;
}

static const char *
translate_choice(const Mapping *mapping, const char *value)
{
	StringInfoData valid;

	initStringInfo(&valid);
	for (const Choice *choice = mapping->choices; choice->kafka != NULL; choice++)
	{
		if (pg_strcasecmp(choice->kafka, value) == 0)
			return choice->ours;
		appendStringInfo(&valid, "%s%s", valid.len > 0 ? ", " : "one of ", choice->kafka);
	}
	refuse_value(mapping, valid.data);
}

/* Returns the value as topics.configure() takes it, or NULL for our default. */
static const char *
translate_value(const Mapping *mapping, const char *value, int partitions)
{
	char *end;
	int64 number;

	if (mapping->unit == UNIT_CHOICE)
		return translate_choice(mapping, value);
	if (mapping->unit == UNIT_POLICIES)
		return policies[parse_policies(mapping, value)];

	errno = 0;
	number = strtoll(value, &end, 10);
	if (end == value || end[strspn(end, " ")] != '\0' || errno != 0)
		refuse_value(mapping, "a whole number");
	if (mapping->can_be_unlimited &&
		(number == -1 || (mapping->unit == UNIT_MILLISECONDS && number >= LONGEST_MS)))
		return NULL;
	if (number < 0)
		refuse_value(mapping, mapping->can_be_unlimited ? "at least -1" : "at least 0");
	if (mapping->unit == UNIT_MILLISECONDS)
		return psprintf(INT64_FORMAT " ms", Min(number, LONGEST_MS));
	if (mapping->unit == UNIT_BYTES_PER_PARTITION &&
		pg_mul_s64_overflow(number, partitions, &number))
		return NULL;
	return psprintf(INT64_FORMAT, number);
}

/* Of two values for one setting, the later counts.  A NULL one restores the default. */
Jsonb *
config_from_kafka(const ConfigValue *values, int count, int partitions)
{
	StringInfoData json;

	initStringInfo(&json);
	for (int i = 0; i < count; i++)
	{
		const Mapping *mapping = find_mapping(values[i].name);
		const char	  *ours;

		if (mapping == NULL)
			continue;
		ours =
			values[i].value != NULL ? translate_value(mapping, values[i].value, partitions) : NULL;
		appendStringInfo(&json, "%s\"%s\": ", json.len > 0 ? ", " : "", mapping->ours);
		if (ours != NULL)
			escape_json(&json, ours);
		else
			appendStringInfoString(&json, "null");
	}
	return DatumGetJsonbP(
		DirectFunctionCall1(jsonb_in, CStringGetDatum(psprintf("{%s}", json.data))));
}

static DescribedConfig
describe_setting(const Topic *topic, const Mapping *mapping)
{
	int64 value = *(const int64 *) ((const char *) &topic->config + mapping->field);
	bool  is_set = getKeyJsonValueFromContainer(&topic->stored_config->root, mapping->ours,
												(int) strlen(mapping->ours), NULL) != NULL;
	DescribedConfig config = {mapping->kafka, .source = is_set ? SOURCE_TOPIC : SOURCE_DEFAULT,
							  .type = TYPE_LONG};

	if (mapping->unit == UNIT_POLICIES)
	{
		config.type = TYPE_LIST;
		config.value = policies[value];
	}
	else if (mapping->unit == UNIT_CHOICE)
	{
		config.type = TYPE_STRING;
		config.value = mapping->choices == compressions && !is_set ? "producer"
																   : mapping->choices[value].kafka;
	}
	else
	{
		if (value != OPTION_UNSET && mapping->unit == UNIT_MILLISECONDS)
			value /= 1000;
		if (value != OPTION_UNSET && mapping->unit == UNIT_BYTES_PER_PARTITION)
			value /= topic->layout.partitions;
		config.value = psprintf(INT64_FORMAT, value);
	}
	return config;
}

static void
add_if_wanted(const ConfigQuery *query, bool with_synonym, DescribedConfig config,
			  DescribedResource *out)
{
	bool wanted = query->keys.count <= 0;

	wire_foreach (Word, key, query->keys)
		wanted |= strcmp(key->value, config.name) == 0;
	if (!wanted)
		return;
	if (with_synonym)
	{
		wire_allocate(config.synonyms, 1);
		config.synonyms.items[0] = (ConfigSynonym){config.name, config.value, config.source};
	}
	out->configs.items[out->configs.count++] = config;
}

static void
describe_resource(const ConfigQuery *query, bool with_synonyms, DescribedResource *out)
{
	int	   partitions = kafka_settings.auto_create_partitions;
	Topic *topic;

	*out = (DescribedResource){KAFKA_OK, NULL, query->type, query->name};
	if (query->type == RESOURCE_TOPIC)
		out->error = topic_name_is_valid(query->name)
						 ? find_topic(query->name, TOPIC_DESCRIBE, &topic)
						 : KAFKA_INVALID_TOPIC;
	else if (query->type != RESOURCE_BROKER)
		out->error = KAFKA_INVALID_REQUEST;
	if (out->error != KAFKA_OK)
		return;

	out->configs.items = palloc((lengthof(mappings) + 1) * sizeof(DescribedConfig));
	if (query->type == RESOURCE_TOPIC)
	{
		for (size_t i = 0; i < lengthof(mappings); i++)
			add_if_wanted(query, with_synonyms, describe_setting(topic, &mappings[i]), out);
		/* Kafka's tools take it for granted that this one is there. */
		add_if_wanted(query, with_synonyms,
					  (DescribedConfig){"min.insync.replicas", "1", .source = SOURCE_DEFAULT,
										.type = TYPE_INT},
					  out);
		return;
	}
	add_if_wanted(query, with_synonyms,
				  (DescribedConfig){"auto.create.topics.enable", partitions > 0 ? "true" : "false",
									true, SOURCE_STATIC, .type = TYPE_BOOLEAN},
				  out);
	add_if_wanted(query, with_synonyms,
				  (DescribedConfig){"num.partitions", psprintf("%d", Max(1, partitions)), true,
									SOURCE_STATIC, .type = TYPE_INT},
				  out);
}

static Outcome
describe_item(Request *request, int item)
{
	DescribeConfigsRequest	*body = request->body;
	DescribeConfigsResponse *response = request->response;

	describe_resource(&body->resources.items[item], body->want_synonyms,
					  &response->resources.items[item]);
	return OUTCOME_REPLY;
}

Outcome
handle_describe_configs(Request *request)
{
	int count = ((DescribeConfigsRequest *) request->body)->resources.count;

	wire_allocate_once(((DescribeConfigsResponse *) request->response)->resources, count);
	return request_in_steps(request, count, describe_item);
}

static const Topic *
topic_to_configure(int8 type, const char *name)
{
	if (type != RESOURCE_TOPIC)
		admin_refuse(KAFKA_INVALID_REQUEST,
					 "Only topics can be configured here; the rest is in postgresql.conf.");
	return admin_lock(admin_find_topic(name), ShareUpdateExclusiveLock);
}

static void
configure(const Topic *topic, const ConfigValue *values, int count)
{
	admin_sql("SELECT topics.configure($1, $2)",
			  SQL_ARGS(TEXT_ARG(topic->name),
					   JSONB_ARG(config_from_kafka(values, count, topic->layout.partitions))));
}

/* What is not named goes back to its default, except settings that Kafka has no name for. */
static void
replace_configs(void *argument)
{
	const ResourceConfigs *resource = argument;
	ConfigValue			  *values =
		palloc((lengthof(mappings) + resource->configs.count) * sizeof(ConfigValue));
	int count = 0;

	for (size_t i = 0; i < lengthof(mappings); i++)
		values[count++] = (ConfigValue){mappings[i].kafka, NULL};
	wire_foreach (ConfigValue, value, resource->configs)
		values[count++] = *value;
	configure(topic_to_configure(resource->type, resource->name), values, count);
}

/* "cleanup" is the policy as the request's earlier changes have left it. */
static const char *
changed_value(const ConfigChange *change, int64 *cleanup)
{
	const Mapping *mapping = find_mapping(change->name);
	bool		   is_list = mapping != NULL && mapping->unit == UNIT_POLICIES;
	int64		   flags;

	if (change->operation == OPERATION_DELETE)
	{
		if (is_list)
			*cleanup = CLEANUP_DELETE;
		return NULL;
	}
	if (change->value == NULL || change->operation < 0 || change->operation > OPERATION_SUBTRACT)
		admin_refuse(KAFKA_INVALID_REQUEST, "A change needs a known operation and a value.");
	if (!is_list && change->operation == OPERATION_SET)
		return change->value;
	if (!is_list)
		admin_refuse(KAFKA_INVALID_CONFIG, "Only a list can be appended to or subtracted from.");
	flags = parse_policies(mapping, change->value);
	if (change->operation == OPERATION_SET)
		*cleanup = flags;
	else
		*cleanup = change->operation == OPERATION_APPEND ? *cleanup | flags : *cleanup & ~flags;
	return policies[*cleanup];
}

static void
change_configs(void *argument)
{
	const ResourceChanges *resource = argument;
	const Topic			  *topic = topic_to_configure(resource->type, resource->name);
	ConfigValue			  *values = palloc(resource->changes.count * sizeof(ConfigValue));
	int64				   cleanup = topic->config.cleanup;
	int					   count = 0;

	wire_foreach (ConfigChange, change, resource->changes)
		values[count++] = (ConfigValue){change->name, changed_value(change, &cleanup)};
	configure(topic, values, count);
}

static AlteredResource
alter_resource(const Request *request, bool validate_only, int8 type, const char *name,
			   void (*change)(void *), void *resource)
{
	AdminCall		call = {request, .validate_only = validate_only, KAFKA_INVALID_CONFIG};
	AlteredResource result = {.type = type, .name = name};

	result.error = admin_attempt(&call, change, resource, &result.message);
	return result;
}

Outcome
handle_alter_configs(Request *request)
{
	AlterConfigsRequest	 *body = request->body;
	AlterConfigsResponse *response = request->response;

	wire_allocate(response->resources, body->resources.count);
	wire_foreach (ResourceConfigs, each, body->resources)
		response->resources.items[each - body->resources.items] = alter_resource(
			request, body->validate_only, each->type, each->name, replace_configs, each);
	return OUTCOME_REPLY;
}

Outcome
handle_incremental_alter_configs(Request *request)
{
	IncrementalAlterConfigsRequest	*body = request->body;
	IncrementalAlterConfigsResponse *response = request->response;

	wire_allocate(response->resources, body->resources.count);
	wire_foreach (ResourceChanges, each, body->resources)
		response->resources.items[each - body->resources.items] = alter_resource(
			request, body->validate_only, each->type, each->name, change_configs, each);
	return OUTCOME_REPLY;
}
