/*
 * alter_configs.c
 *	  AlterConfigs and IncrementalAlterConfigs.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "admin/admin.h"
#include "kafka/process/encoding.h"
#include "kafka/topics/admin_call.h"
#include "kafka/topics/alter_configs.h"
#include "kafka/topics/repeats.h"
#include "kafka/topics/topic_settings.h"

typedef enum ConfigOperation
{
	OPERATION_SET,
	OPERATION_DELETE,
	OPERATION_APPEND,
	OPERATION_SUBTRACT
} ConfigOperation;

static const TopicSetting *
required_setting(const char *name)
{
	const TopicSetting *setting = find_topic_setting(name);

	if (setting != NULL)
		return setting;
	name = database_string(name);
	admin_refuse(KAFKA_INVALID_CONFIG,
				 psprintf("Unknown topic config name: %s", name ? name : "?"));
}

static const char *
required_value(const TopicSetting *setting, const char *value)
{
	const char *expected;

	value = normalize_setting(setting, value, &expected);
	if (value == NULL)
		admin_refuse(KAFKA_INVALID_CONFIG, psprintf("%s must be %s.", setting->name, expected));
	return value;
}

static void
append_member(StringInfo members, const char *name, const char *value)
{
	appendStringInfo(members, "%s\"%s\": ", members->len > 0 ? ", " : "", name);
	if (value != NULL)
		escape_json(members, value);
	else
		appendStringInfoString(members, "null");
}

static Jsonb *
object_of(const char *members)
{
	return DatumGetJsonbP(
		DirectFunctionCall1(jsonb_in, CStringGetDatum(psprintf("{%s}", members))));
}

/*
 * The notes without which the topic would not show those values as set.  That of
 * the compression also makes it apply to producers' batches.
 */
static const char *
necessary_notes(const Topic *topic, const char *const *values)
{
	StringInfoData notes;

	initStringInfo(&notes);
	for (int i = 0; i < TOPIC_SETTINGS; i++)
	{
		DescribedConfig shown = describe_setting(topic, &topic_settings[i]);

		if (values[i] != NULL &&
			(shown.source != SOURCE_TOPIC || strcmp(shown.value, values[i]) != 0 ||
			 topic_settings[i].unit == UNIT_COMPRESSION))
			append_member(&notes, shown.name, values[i]);
	}
	return notes.len > 0 ? psprintf("{%s}", notes.data) : "null";
}

Jsonb *
changes_from_kafka(Jsonb *stored, int partitions, const ConfigValue *values, int count)
{
	Topic		   topic = topic_with_settings(stored, partitions);
	const char	  *wanted[TOPIC_SETTINGS];
	StringInfoData members;

	for (int i = 0; i < TOPIC_SETTINGS; i++)
		wanted[i] = noted_setting(&topic, &topic_settings[i]);

	/* Of two members with one name, jsonb keeps the later. */
	initStringInfo(&members);
	append_member(&members, "kafka", NULL);
	for (int i = 0; i < count; i++)
	{
		const TopicSetting *setting = required_setting(values[i].name);
		const char *value = values[i].value ? required_value(setting, values[i].value) : NULL;

		wanted[setting - topic_settings] = value;
		if (setting->ours != NULL)
			append_member(&members, setting->ours,
						  value != NULL ? setting_to_ours(setting, value, partitions) : NULL);
	}

	topic = topic_with_settings(options_merge(topic_options, stored, object_of(members.data)),
								partitions);
	if (topic.config.max_compaction_lag != OPTION_UNSET &&
		topic.config.max_compaction_lag < topic.config.compaction_lag &&
		strstr(members.data, "compaction_lag\": \"") != NULL)
		admin_refuse(KAFKA_INVALID_CONFIG,
					 "min.compaction.lag.ms must not be more than max.compaction.lag.ms.");
	return object_of(psprintf("%s, \"kafka\": %s", members.data, necessary_notes(&topic, wanted)));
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
	Jsonb *changes =
		changes_from_kafka(topic->stored_config, topic->layout.partitions, values, count);

	admin_sql("SELECT topics.configure($1, $2)",
			  SQL_ARGS(TEXT_ARG(topic->name), JSONB_ARG(changes)));
}

static void
refuse_repeats(const void *items, int count, Size size)
{
	Repeat *repeats = find_repeats(items, count, size, compare_leading_names);

	for (int i = 0; i < count; i++)
		if (repeats[i] != ONLY_ONE)
			admin_refuse(KAFKA_INVALID_REQUEST, "A setting is named more than once.");
}

/* What is not named goes back to its default, except settings that Kafka has no name for. */
static void
replace_configs(void *argument)
{
	const ResourceConfigs *resource = argument;
	ConfigValue *values = palloc((TOPIC_SETTINGS + resource->configs.count) * sizeof(ConfigValue));
	int			 count = 0;

	refuse_repeats(resource->configs.items, resource->configs.count, sizeof(ConfigValue));
	for (int i = 0; i < TOPIC_SETTINGS; i++)
		values[count++] = (ConfigValue){topic_settings[i].name, NULL};
	wire_foreach (ConfigValue, value, resource->configs)
		values[count++] = *value;
	configure(topic_to_configure(resource->type, resource->name), values, count);
}

static const char *
changed_list(const Topic *topic, const TopicSetting *setting, const ConfigChange *change)
{
	List	 *words;
	List	 *given;
	ListCell *cell;

	split_setting(describe_setting(topic, setting).value, &words);
	split_setting(required_value(setting, change->value), &given);
	foreach (cell, given)
	{
		ListCell *word;
		bool	  present = false;

		foreach (word, words)
		{
			if (strcmp(lfirst(word), lfirst(cell)) != 0)
				continue;
			present = true;
			if (change->operation == OPERATION_SUBTRACT)
				words = foreach_delete_current(words, word);
		}
		if (change->operation == OPERATION_APPEND && !present)
			words = lappend(words, lfirst(cell));
	}
	return join_setting(words);
}

static const char *
changed_value(const Topic *topic, const ConfigChange *change)
{
	const TopicSetting *setting = required_setting(change->name);

	if (change->value == NULL || change->operation < 0 || change->operation > OPERATION_SUBTRACT)
		admin_refuse(KAFKA_INVALID_REQUEST, "A change needs a known operation and a value.");
	if (change->operation == OPERATION_SET)
		return change->value;
	if (setting->type != TYPE_LIST)
		admin_refuse(KAFKA_INVALID_CONFIG, "Only a list can be appended to or subtracted from.");
	return changed_list(topic, setting, change);
}

static void
change_configs(void *argument)
{
	const ResourceChanges *resource = argument;
	const Topic			  *topic = topic_to_configure(resource->type, resource->name);
	ConfigValue			  *values = palloc(resource->changes.count * sizeof(ConfigValue));
	int					   count = 0;

	refuse_repeats(resource->changes.items, resource->changes.count, sizeof(ConfigChange));
	wire_foreach (ConfigChange, change, resource->changes)
	{
		/* As in Kafka, even a setting that does not exist can be reset. */
		if (change->operation != OPERATION_DELETE)
			values[count++] = (ConfigValue){change->name, changed_value(topic, change)};
		else if (find_topic_setting(change->name) != NULL)
			values[count++] = (ConfigValue){change->name, NULL};
	}
	configure(topic, values, count);
}

static int
compare_resources(const void *a, const void *b)
{
	const AlteredResource *left = a;
	const AlteredResource *right = b;

	return left->type != right->type ? left->type - right->type : strcmp(left->name, right->name);
}

/* The results have their types and names.  Each has an item of that size in "resources". */
static Outcome
alter_resources(const Request *request, bool validate_only, AlteredResource *results, int count,
				void (*change)(void *), void *resources, Size size)
{
	AdminCall call = {request, .validate_only = validate_only, KAFKA_INVALID_CONFIG};
	Repeat	 *repeats = find_repeats(results, count, sizeof(AlteredResource), compare_resources);

	for (int i = 0; i < count; i++)
		results[i].error = admin_attempt(&call, repeats[i] == ONLY_ONE ? change : refuse_repeat,
										 (char *) resources + i * size, &results[i].message);
	return OUTCOME_REPLY;
}

Outcome
handle_alter_configs(Request *request)
{
	AlterConfigsRequest	 *body = request->body;
	AlterConfigsResponse *response = request->response;

	wire_allocate(response->resources, body->resources.count);
	wire_foreach (ResourceConfigs, each, body->resources)
		response->resources.items[each - body->resources.items] =
			(AlteredResource){.type = each->type, .name = each->name};
	return alter_resources(request, body->validate_only, response->resources.items,
						   body->resources.count, replace_configs, body->resources.items,
						   sizeof(ResourceConfigs));
}

Outcome
handle_incremental_alter_configs(Request *request)
{
	IncrementalAlterConfigsRequest	*body = request->body;
	IncrementalAlterConfigsResponse *response = request->response;

	wire_allocate(response->resources, body->resources.count);
	wire_foreach (ResourceChanges, each, body->resources)
		response->resources.items[each - body->resources.items] =
			(AlteredResource){.type = each->type, .name = each->name};
	return alter_resources(request, body->validate_only, response->resources.items,
						   body->resources.count, change_configs, body->resources.items,
						   sizeof(ResourceChanges));
}
