/*
 * topic_settings.h
 *	  Kafka's topic settings, and what each is among ours.
 */
#ifndef TOPICS_KAFKA_TOPIC_SETTINGS_H
#define TOPICS_KAFKA_TOPIC_SETTINGS_H

#include "kafka/protocol/protocol.h"
#include "meta/topic.h"

/* Kafka's numbers for what has settings, where a value comes from, and its type. */
#define RESOURCE_TOPIC			2
#define RESOURCE_BROKER			4
#define RESOURCE_BROKER_LOGGER	8
#define RESOURCE_CLIENT_METRICS 16
#define RESOURCE_GROUP			32

#define SOURCE_TOPIC   1
#define SOURCE_STATIC  4
#define SOURCE_DEFAULT 5
#define SOURCE_LOGGER  6

#define TYPE_BOOLEAN 1
#define TYPE_STRING	 2
#define TYPE_INT	 3
#define TYPE_LONG	 5
#define TYPE_DOUBLE	 6
#define TYPE_LIST	 7

#define TOPIC_SETTINGS 37

typedef enum SettingUnit
{
	UNIT_MILLISECONDS,
	UNIT_BYTES,
	UNIT_RECORD_BYTES,
	UNIT_BYTES_PER_PARTITION,
	UNIT_RATIO,
	UNIT_COMPRESSION,
	UNIT_TIMESTAMP_TYPE,
	UNIT_POLICIES
} SettingUnit;

typedef struct TopicSetting
{
	const char *name;
	const char *broker_name; /* of the broker's default for it, if there is one */
	int8		type;
	int64		min;
	int64		max;	   /* 0 for none */
	const char *otherwise; /* its value while ours is unset */

	/* NULL if it can have no effect here. */
	const char *ours;
	size_t		field;
	SettingUnit unit;
} TopicSetting;

/* In order of name. */
extern const TopicSetting topic_settings[TOPIC_SETTINGS];

extern const TopicSetting *find_topic_setting(const char *name);

/* Returns the value as Kafka would show it.  If it is invalid, returns NULL and sets *expected. */
extern const char *normalize_setting(const TopicSetting *setting, const char *value,
									 const char **expected);

/* Returns false if the list is malformed or too long. */
extern bool		   split_setting(const char *value, List **words);
extern const char *join_setting(List *words);

/* A normalized value as topics.configure() takes it, or NULL to unset ours. */
extern const char *setting_to_ours(const TopicSetting *setting, const char *value, int partitions);

/*
 * What a client has set is noted in our setting "kafka" if ours cannot give it
 * back.  This returns such a note, unless a change in SQL has overtaken it.
 */
extern const char *noted_setting(const Topic *topic, const TopicSetting *setting);

extern DescribedConfig describe_setting(const Topic *topic, const TopicSetting *setting);

/* Enough of a topic for the two functions above. */
extern Topic topic_with_settings(Jsonb *stored_config, int partitions);

#endif
