/*
 * limits.c
 *	  The limits in force for a topic, where its settings leave them open.
 */
#include "postgres.h"

#include "common/int.h"

#include "maintenance/limits.h"
#include "store/database_schedule.h"

#define MEGABYTE INT64CONST(1048576)

/* A retention limit is kept to within one such part of it. */
#define SEGMENTS_PER_LIMIT 8

#define LARGEST_SEGMENT	  (1024 * MEGABYTE)
#define EXPIRING_SEGMENT  (256 * MEGABYTE)
#define COMPACTED_SEGMENT (64 * MEGABYTE)
#define SHORTEST_AGE	  USECS_PER_SEC
#define COMPACTED_AGE	  (10 * USECS_PER_MINUTE)

int64
topic_retention(const Topic *topic)
{
	return topic->config.cleanup & CLEANUP_DELETE ? topic->config.retention : OPTION_UNSET;
}

int64
topic_retention_bytes(const Topic *topic)
{
	return topic->config.cleanup & CLEANUP_DELETE ? topic->config.retention_bytes : OPTION_UNSET;
}

int64
topic_segment_bytes(const Topic *topic)
{
	int64 limit = topic_retention_bytes(topic);
	int64 bytes = LARGEST_SEGMENT;

	if (topic->config.segment_bytes != OPTION_UNSET)
		return topic->config.segment_bytes;
	if (topic->config.cleanup & CLEANUP_COMPACT)
		bytes = COMPACTED_SEGMENT;
	else if (topic_retention(topic) != OPTION_UNSET)
		bytes = EXPIRING_SEGMENT;
	if (limit != OPTION_UNSET)
		bytes = Min(bytes, Max(limit / SEGMENTS_PER_LIMIT, SMALLEST_SEGMENT));
	return bytes;
}

int64
topic_segment_age(const Topic *topic)
{
	int64 limit = topic_retention(topic);
	int64 age = topic->config.cleanup & CLEANUP_COMPACT ? COMPACTED_AGE : NEVER;

	if (topic->config.segment_age != OPTION_UNSET)
		age = topic->config.segment_age;
	else if (limit != OPTION_UNSET)
		age = Min(age, Max(limit / SEGMENTS_PER_LIMIT, SHORTEST_AGE));

	/* A segment's first record waits for the seal, and then for the least lag. */
	if (topic->config.cleanup & CLEANUP_COMPACT && topic->config.max_compaction_lag != OPTION_UNSET)
		age = Min(age, Max(topic->config.max_compaction_lag - topic->config.compaction_lag,
						   SHORTEST_AGE));
	return age;
}

bool
topic_repacks(const Topic *topic)
{
	const char *setting = options_stored_text(topic->stored_config, "repack");

	return setting == NULL || strcmp(setting, "true") == 0;
}

TimestampTz
time_after(TimestampTz time, int64 duration)
{
	int64 sum;

	if (time == 0 || duration == OPTION_UNSET || pg_add_s64_overflow(time, duration, &sum))
		return NEVER;
	return sum;
}
