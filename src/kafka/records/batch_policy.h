/*
 * batch_policy.h
 *	  What a topic's settings mean for a batch from a Kafka producer.
 */
#ifndef TOPICS_KAFKA_BATCH_POLICY_H
#define TOPICS_KAFKA_BATCH_POLICY_H

#include "write/record_check.h"

/* Returns NULL, or why records with times in this range are refused.  All are in milliseconds. */
extern const char *policy_check_times(const Topic *topic, int64 earliest, int64 latest, int64 now);

/* The topic as record_check should see it for this batch's records. */
extern Topic policy_for_records(const Topic *topic, const Batch *batch);

static inline bool
policy_inflates_too_far(const Topic *topic, const Batch *batch, const Record *record)
{
	return (batch->attributes & BATCH_CODEC_MASK) != CODEC_NONE &&
		   record_content_bytes(record) > topic->config.max_decompressed_bytes;
}

/* A checked batch as it should be stored.  If its records are new, the caller frees them. */
extern Batch policy_recompress(const Topic *topic, const Batch *batch);

/* What the topic's setting "kafka" has for one of Kafka's, unchecked, or NULL. */
extern const char *policy_noted_value(const Topic *topic, const char *name);

#endif
