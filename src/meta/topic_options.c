/*
 * topic_options.c
 *	  A topic's settings, with their defaults and bounds.
 */
#include "postgres.h"

#include "meta/topic.h"

static const char *const compressions[] = {"none", "lz4", "zstd", NULL};
static const char *const cleanups[] = {"delete", "compact", NULL};
static const char *const timestamp_types[] = {"create", "append", NULL};

#define FIELD(name) offsetof(TopicConfig, name)

const Option topic_options[] = {
	{"partitioner", OPTION_CHOICE, FIELD(partitioner), "murmur2", .choices = partitioner_names},
	{"compression", OPTION_CHOICE, FIELD(compression), "lz4", .choices = compressions},
	{"max_record_bytes", OPTION_BYTES, FIELD(max_record_bytes), "1MB", "1 bytes", "64MB"},
	{"retention", OPTION_DURATION, FIELD(retention)},
	{"retention_bytes", OPTION_BYTES, FIELD(retention_bytes)},
	{"retain_unread", OPTION_BOOL, FIELD(retain_unread), "false"},
	{"cleanup", OPTION_FLAGS, FIELD(cleanup), "delete", .choices = cleanups},
	{"tombstone_retention", OPTION_DURATION, FIELD(tombstone_retention), "1 day"},
	{"compaction_lag", OPTION_DURATION, FIELD(compaction_lag), "0"},
	{"segment_bytes", OPTION_BYTES, FIELD(segment_bytes), NULL, "8kB"},
	{"segment_age", OPTION_DURATION, FIELD(segment_age), NULL, "1 ms"},
	{"timestamp_type", OPTION_CHOICE, FIELD(append_time), "create", .choices = timestamp_types},
	{"auto_create_groups", OPTION_BOOL, FIELD(auto_create_groups), "true"},
	{NULL}};
