/*
 * topic_options.c
 *	  A topic's settings, with their defaults and bounds.
 */
#include "postgres.h"

#include "meta/topic.h"

static const char *const compressions[] = {"none", "lz4", "zstd", "gzip", "snappy", NULL};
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
	{"max_compaction_lag", OPTION_DURATION, FIELD(max_compaction_lag), NULL, "1 ms"},
	{"compaction_dirty_percent", OPTION_INT, FIELD(compaction_dirty_percent), "33", "0", "100"},
	{"segment_bytes", OPTION_BYTES, FIELD(segment_bytes), NULL, "8kB"},
	{"segment_age", OPTION_DURATION, FIELD(segment_age), NULL, "1 ms"},
	{"timestamp_type", OPTION_CHOICE, FIELD(append_time), "create", .choices = timestamp_types},
	{"max_timestamp_age", OPTION_DURATION, FIELD(max_timestamp_age)},
	{"max_timestamp_lead", OPTION_DURATION, FIELD(max_timestamp_lead), "1 hour"},
	{"max_decompressed_bytes", OPTION_BYTES, FIELD(max_decompressed_bytes), "64MB", "1 bytes",
	 "64MB"},
	{"kafka", OPTION_OBJECT},
	{"auto_create_groups", OPTION_BOOL, FIELD(auto_create_groups), "true"},
	{"index_keys", OPTION_BOOL, FIELD(index_keys), "false"},
	{"repack", OPTION_BOOL, OPTION_NO_FIELD, "true"},
	{"sealed_tablespace", OPTION_STRING, OPTION_NO_FIELD},
	{NULL}};
