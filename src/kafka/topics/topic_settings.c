/*
 * topic_settings.c
 *	  Kafka's topic settings, and what each is among ours.
 */
#include "postgres.h"

#include <math.h>

#include "common/int.h"
#include "common/shortest_dec.h"
#include "utils/varlena.h"

#include "batch/batch.h"
#include "kafka/records/batch_policy.h"
#include "kafka/topics/topic_settings.h"
#include "maintenance/limits.h"
#include "store/database_schedule.h"

/* Ten thousand years.  Clients write the greatest int64 for "never". */
#define LONGEST_MS INT64CONST(315576000000000)
#define GREATEST   "9223372036854775807"

#define MAX_LIST_BYTES 16384

#define OURS(name, unit) #name, offsetof(TopicConfig, name), unit

/* clang-format off */
const TopicSetting topic_settings[TOPIC_SETTINGS] = {
	{"cleanup.policy", "log.cleanup.policy", TYPE_LIST, .ours = OURS(cleanup, UNIT_POLICIES)},
	{"compression.gzip.level", "compression.gzip.level", TYPE_INT, -1, 9, "-1"},
	{"compression.lz4.level", "compression.lz4.level", TYPE_INT, 1, 17, "9"},
	{"compression.type", "compression.type", TYPE_STRING, 0, 0, "producer",
	 OURS(compression, UNIT_COMPRESSION)},
	{"compression.zstd.level", "compression.zstd.level", TYPE_INT, -131072, 22, "3"},
	{"delete.retention.ms", "log.cleaner.delete.retention.ms", TYPE_LONG,
	 .ours = OURS(tombstone_retention, UNIT_MILLISECONDS)},
	{"errors.deadletterqueue.group.enable", NULL, TYPE_BOOLEAN, 0, 0, "false"},
	{"file.delete.delay.ms", "log.segment.delete.delay.ms", TYPE_LONG, 0, 0, "60000"},
	{"flush.messages", "log.flush.interval.messages", TYPE_LONG, 1, 0, GREATEST},
	{"flush.ms", "log.flush.interval.ms", TYPE_LONG, 0, 0, GREATEST},
	{"follower.replication.throttled.replicas", NULL, TYPE_LIST, 0, 0, ""},
	{"index.interval.bytes", "log.index.interval.bytes", TYPE_INT, 0, 0, "4096"},
	{"leader.replication.throttled.replicas", NULL, TYPE_LIST, 0, 0, ""},
	{"local.retention.bytes", "log.local.retention.bytes", TYPE_LONG, -2, 0, "-2"},
	{"local.retention.ms", "log.local.retention.ms", TYPE_LONG, -2, 0, "-2"},
	{"max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", TYPE_LONG, 1, 0, GREATEST,
	 OURS(max_compaction_lag, UNIT_MILLISECONDS)},
	{"max.decompressed.message.bytes", "max.decompressed.message.bytes", TYPE_INT, 1,
	 .ours = OURS(max_decompressed_bytes, UNIT_RECORD_BYTES)},
	{"max.message.bytes", "message.max.bytes", TYPE_INT,
	 .ours = OURS(max_record_bytes, UNIT_RECORD_BYTES)},
	{"message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", TYPE_LONG,
	 .ours = OURS(max_timestamp_lead, UNIT_MILLISECONDS)},
	{"message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", TYPE_LONG, 0, 0,
	 GREATEST, OURS(max_timestamp_age, UNIT_MILLISECONDS)},
	{"message.timestamp.type", "log.message.timestamp.type", TYPE_STRING,
	 .ours = "timestamp_type", offsetof(TopicConfig, append_time), UNIT_TIMESTAMP_TYPE},
	{"min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", TYPE_DOUBLE,
	 .ours = OURS(compaction_dirty_percent, UNIT_RATIO)},
	{"min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", TYPE_LONG,
	 .ours = OURS(compaction_lag, UNIT_MILLISECONDS)},
	{"min.insync.replicas", "min.insync.replicas", TYPE_INT, 1, 0, "1"},
	{"preallocate", "log.preallocate", TYPE_BOOLEAN, 0, 0, "false"},
	{"remote.copy.lag.bytes", "log.remote.copy.lag.bytes", TYPE_LONG, -1, 0, "-1"},
	{"remote.copy.lag.ms", "log.remote.copy.lag.ms", TYPE_LONG, -1, 0, "0"},
	{"remote.log.copy.disable", NULL, TYPE_BOOLEAN, 0, 0, "false"},
	{"remote.log.delete.on.disable", NULL, TYPE_BOOLEAN, 0, 0, "false"},
	{"remote.storage.enable", NULL, TYPE_BOOLEAN, 0, 0, "false"},
	{"retention.bytes", "log.retention.bytes", TYPE_LONG, PG_INT64_MIN, 0, "-1",
	 OURS(retention_bytes, UNIT_BYTES_PER_PARTITION)},
	{"retention.ms", "log.retention.ms", TYPE_LONG, -1, 0, "-1",
	 OURS(retention, UNIT_MILLISECONDS)},
	{"segment.bytes", "log.segment.bytes", TYPE_INT, 8192, .ours = OURS(segment_bytes, UNIT_BYTES)},
	{"segment.index.bytes", "log.index.size.max.bytes", TYPE_INT, 4, 0, "10485760"},
	{"segment.jitter.ms", "log.roll.jitter.ms", TYPE_LONG, 0, 0, "0"},
	{"segment.ms", "log.roll.ms", TYPE_LONG, 1, 0, GREATEST, OURS(segment_age, UNIT_MILLISECONDS)},
	{"unclean.leader.election.enable", "unclean.leader.election.enable", TYPE_BOOLEAN, 0, 0,
	 "false"},
};
/* clang-format on */

/* Choices are listed in the order of the values of their field in TopicConfig. */
typedef struct Choice
{
	const char *kafka;
	const char *ours;
} Choice;

static const Choice booleans[] = {{"false"}, {"true"}, {0}};
static const Choice timestamp_types[] = {
	{"CreateTime", "create"}, {"LogAppendTime", "append"}, {0}};
static const Choice compressions[] = {{"uncompressed", "none"},
									  {"lz4", "lz4"},
									  {"zstd", "zstd"},
									  {"gzip", "gzip"},
									  {"snappy", "snappy"},
									  {"producer", NULL},
									  {0}};
static const Choice policies[] = {{"", "none"},
								  {"delete", "delete"},
								  {"compact", "compact"},
								  {"compact,delete", "compact,delete"}};

static int
compare_to_setting(const void *name, const void *setting)
{
	return strcmp(name, ((const TopicSetting *) setting)->name);
}

const TopicSetting *
find_topic_setting(const char *name)
{
	return bsearch(name, topic_settings, TOPIC_SETTINGS, sizeof(TopicSetting), compare_to_setting);
}

static const Choice *
choices_of(const TopicSetting *setting)
{
	if (setting->type == TYPE_BOOLEAN)
		return booleans;
	return setting->unit == UNIT_COMPRESSION ? compressions : timestamp_types;
}

static const Choice *
find_choice(const TopicSetting *setting, const char *value)
{
	for (const Choice *choice = choices_of(setting); choice->kafka != NULL; choice++)
		if (pg_strcasecmp(choice->kafka, value) == 0)
			return choice;
	return NULL;
}

static const char *
normalize_choice(const TopicSetting *setting, const char *value, const char **expected)
{
	const Choice *found = find_choice(setting, value);
	List		 *valid = NIL;

	if (found != NULL)
		return found->kafka;
	for (const Choice *choice = choices_of(setting); choice->kafka != NULL; choice++)
		valid = lappend(valid, unconstify(char *, choice->kafka));
	*expected = psprintf("one of %s", join_setting(valid));
	return NULL;
}

bool
split_setting(const char *value, List **words)
{
	return strlen(value) <= MAX_LIST_BYTES && SplitGUCList(pstrdup(value), ',', words);
}

const char *
join_setting(List *words)
{
	StringInfoData list;
	ListCell	  *cell;

	initStringInfo(&list);
	foreach (cell, words)
		appendStringInfo(&list, "%s%s", list.len > 0 ? "," : "", (char *) lfirst(cell));
	return list.data;
}

static bool
is_throttled_replica(const char *word)
{
	size_t partition = strspn(word, "0123456789");

	return strcmp(word, "*") == 0 ||
		   (partition > 0 && word[partition] == ':' && word[partition + 1] != '\0' &&
			strspn(word + partition + 1, "0123456789") == strlen(word + partition + 1));
}

static const char *
normalize_list(const TopicSetting *setting, const char *value, const char **expected)
{
	bool	  of_policies = setting->ours != NULL;
	List	 *words;
	ListCell *cell;

	*expected = of_policies ? "delete, compact, both or empty"
							: "* or a list of partition:broker, of at most 16 kB";
	if (!split_setting(value, &words))
		return NULL;
	foreach (cell, words)
	{
		if (of_policies && pg_strcasecmp(lfirst(cell), "delete") == 0)
			lfirst(cell) = "delete";
		else if (of_policies && pg_strcasecmp(lfirst(cell), "compact") == 0)
			lfirst(cell) = "compact";
		else if (of_policies || !is_throttled_replica(lfirst(cell)))
			return NULL;
	}
	return join_setting(words);
}

static const char *
ratio_text(double ratio)
{
	const char *digits = double_to_shortest_decimal(ratio);

	return strpbrk(digits, ".e") != NULL ? digits : psprintf("%s.0", digits);
}

static const char *
normalize_number(const TopicSetting *setting, const char *value, const char **expected)
{
	char *end;
	int64 number;

	if (setting->type == TYPE_DOUBLE)
	{
		double ratio = strtod(value, &end);

		*expected = "a number from 0 to 1";
		return end > value && *end == '\0' && ratio >= 0 && ratio <= 1 ? ratio_text(ratio) : NULL;
	}
	errno = 0;
	number = strtoll(value, &end, 10);
	if (end == value || *end != '\0' || errno != 0)
		*expected = "a whole number";
	else if (number < setting->min)
		*expected = psprintf("at least " INT64_FORMAT, setting->min);
	else if (setting->max != 0 && number > setting->max)
		*expected = psprintf("at most " INT64_FORMAT, setting->max);
	else
		return psprintf(INT64_FORMAT, number);
	return NULL;
}

const char *
normalize_setting(const TopicSetting *setting, const char *value, const char **expected)
{
	size_t length;

	value += strspn(value, " \t\r\n");
	for (length = strlen(value); length > 0 && strchr(" \t\r\n", value[length - 1]) != NULL;)
		length--;
	value = pnstrdup(value, length);
	if (setting->type == TYPE_LIST)
		return normalize_list(setting, value, expected);
	if (setting->type == TYPE_BOOLEAN || setting->type == TYPE_STRING)
		return normalize_choice(setting, value, expected);
	return normalize_number(setting, value, expected);
}

const char *
setting_to_ours(const TopicSetting *setting, const char *value, int partitions)
{
	int64 number = strtoll(value, NULL, 10);

	switch (setting->unit)
	{
		case UNIT_COMPRESSION:
		case UNIT_TIMESTAMP_TYPE:
			return find_choice(setting, value)->ours;
		case UNIT_POLICIES:
			return policies[(strstr(value, "delete") != NULL ? CLEANUP_DELETE : 0) |
							(strstr(value, "compact") != NULL ? CLEANUP_COMPACT : 0)]
				.ours;
		case UNIT_RATIO:
			return psprintf("%d", (int) rint(strtod(value, NULL) * 100));
		case UNIT_MILLISECONDS:
			/* Unset, a segment's age is derived from the other settings, and so has a limit. */
			if (number < 0 || (number >= LONGEST_MS && setting->otherwise != NULL &&
							   setting->field != offsetof(TopicConfig, segment_age)))
				return NULL;
			return psprintf(INT64_FORMAT " ms", Min(number, LONGEST_MS));
		case UNIT_BYTES_PER_PARTITION:
			if (number < 0 || pg_mul_s64_overflow(number, partitions, &number))
				return NULL;
			break;
		case UNIT_RECORD_BYTES:
			number = Max(1, Min(number, MAX_RECORD_BYTES));
			break;
		case UNIT_BYTES:
			break;
	}
	return psprintf(INT64_FORMAT, number);
}

static const char *
setting_from_ours(const Topic *topic, const TopicSetting *setting, bool is_set)
{
	int64 value = *(const int64 *) ((const char *) &topic->config + setting->field);

	if (!is_set && setting->field == offsetof(TopicConfig, segment_bytes))
		value = topic_segment_bytes(topic);
	if (!is_set && setting->field == offsetof(TopicConfig, segment_age))
		value = topic_segment_age(topic);
	if (value == OPTION_UNSET || value == NEVER || (!is_set && setting->unit == UNIT_COMPRESSION))
		return setting->otherwise != NULL ? setting->otherwise : GREATEST;
	switch (setting->unit)
	{
		case UNIT_COMPRESSION:
		case UNIT_TIMESTAMP_TYPE:
			return choices_of(setting)[value].kafka;
		case UNIT_POLICIES:
			return policies[value].kafka;
		case UNIT_RATIO:
			return ratio_text((double) value / 100);
		case UNIT_MILLISECONDS:
			return psprintf(INT64_FORMAT, value / 1000);
		case UNIT_BYTES_PER_PARTITION:
			return psprintf(INT64_FORMAT, value / topic->layout.partitions);
		default:
			return psprintf(INT64_FORMAT, value);
	}
}

const char *
noted_setting(const Topic *topic, const TopicSetting *setting)
{
	const char *value = policy_noted_value(topic, setting->name);
	const char *ours;
	const char *stored;

	/* SQL can write any text there. */
	if (value != NULL)
		value = normalize_setting(setting, value, &(const char *){NULL});
	if (value == NULL || setting->ours == NULL)
		return value;
	ours = setting_to_ours(setting, value, topic->layout.partitions);
	stored = options_stored_text(topic->stored_config, setting->ours);
	return (ours == NULL || stored == NULL ? ours == stored : strcmp(ours, stored) == 0) ? value
																						 : NULL;
}

DescribedConfig
describe_setting(const Topic *topic, const TopicSetting *setting)
{
	DescribedConfig config = {setting->name, noted_setting(topic, setting), .source = SOURCE_TOPIC,
							  .type = setting->type};
	bool			is_set;

	if (config.value != NULL)
		return config;
	is_set =
		setting->ours != NULL && options_stored_text(topic->stored_config, setting->ours) != NULL;
	config.value =
		setting->ours != NULL ? setting_from_ours(topic, setting, is_set) : setting->otherwise;
	config.source = is_set ? SOURCE_TOPIC : SOURCE_DEFAULT;
	return config;
}

Topic
topic_with_settings(Jsonb *stored_config, int partitions)
{
	Topic topic = {.stored_config = stored_config, .layout.partitions = partitions};

	options_parse(topic_options, stored_config, &topic.config);
	return topic;
}
