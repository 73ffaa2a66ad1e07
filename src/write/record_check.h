/*
 * record_check.h
 *	  What a topic demands of a record, whether it comes from SQL or from Kafka.
 *
 * These run for every record, so they are inline.  They raise no errors, as
 * each caller reports a fault in its own protocol.
 */
#ifndef TOPICS_RECORD_CHECK_H
#define TOPICS_RECORD_CHECK_H

#include "batch/batch.h"
#include "meta/topic.h"
#include "write/validate.h"

typedef enum RecordFault
{
	RECORD_OK,
	RECORD_TOO_LARGE,
	RECORD_BAD_KEY,
	RECORD_BAD_VALUE,
	RECORD_NEEDS_KEY /* because the topic is compacted */
} RecordFault;

/* The size that max_record_bytes limits. */
static inline int64
record_content_bytes(const Record *record)
{
	return (int64) Max(record->key.len, 0) + Max(record->value.len, 0) +
		   Max(record->headers.len, 0);
}

/*
 * The types say what the key and the value are already known to be; BYTEAOID
 * means nothing is known.  For a bad key or value, *reason says what is wrong.
 */
static inline RecordFault
record_check(const Topic *topic, const Record *record, Oid key_type, Oid value_type,
			 const char **reason)
{
	*reason = NULL;
	if (record_content_bytes(record) > topic->config.max_record_bytes)
		return RECORD_TOO_LARGE;
	if (!type_holds(topic->key_type, key_type) &&
		(*reason = check_type(record->key, topic->key_type)) != NULL)
		return RECORD_BAD_KEY;
	if (!type_holds(topic->value_type, value_type) &&
		(*reason = check_type(record->value, topic->value_type)) != NULL)
		return RECORD_BAD_VALUE;
	if (bytes_is_null(record->key) && (topic->config.cleanup & CLEANUP_COMPACT))
		return RECORD_NEEDS_KEY;
	return RECORD_OK;
}

/* The partition that the topic's partitioner chooses for the record's key. */
static inline int
record_key_partition(const Topic *topic, const Record *record)
{
	Assert(!bytes_is_null(record->key));
	return partition_for_key((Partitioner) topic->config.partitioner, record->key.data,
							 record->key.len, topic->layout.partitions);
}

/* A stray is a record in another partition than the one that its key maps to. */
static inline bool
record_is_stray(const Topic *topic, const Record *record, int partition)
{
	return !bytes_is_null(record->key) && record_key_partition(topic, record) != partition;
}

#endif
