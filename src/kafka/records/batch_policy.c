/*
 * batch_policy.c
 *	  What a topic's settings mean for a batch from a Kafka producer.
 */
#include "postgres.h"

#include "batch/codec.h"
#include "kafka/records/batch_policy.h"
#include "write/writer.h"

/* In UTC, 0001-01-02 and 9999-12-31: some drivers read no other years, in any time zone. */
#define MIN_RECORD_TIME INT64CONST(-62135510400000)
#define MAX_RECORD_TIME INT64CONST(253402214400000)

#define NO_TIMESTAMP (-1)

const char *
policy_noted_value(const Topic *topic, const char *name)
{
	JsonbValue *notes =
		getKeyJsonValueFromContainer(&topic->stored_config->root, "kafka", strlen("kafka"), NULL);
	JsonbValue *note;

	if (notes == NULL || notes->type != jbvBinary)
		return NULL;
	note = getKeyJsonValueFromContainer(notes->val.binary.data, name, (int) strlen(name), NULL);
	if (note == NULL || note->type != jbvString)
		return NULL;
	return pnstrdup(note->val.string.val, note->val.string.len);
}

static const char *
time_problem(int64 timestamp, const char *problem)
{
	return psprintf("Timestamp " INT64_FORMAT " is %s. Timestamps are milliseconds since 1970.",
					timestamp, problem);
}

const char *
policy_check_times(const Topic *topic, int64 earliest, int64 latest, int64 now)
{
	int64 max_age = topic->config.max_timestamp_age;

	if (latest > now + topic->config.max_timestamp_lead / 1000)
		return time_problem(latest, "further ahead of the server's clock than the topic's "
									"message.timestamp.after.max.ms allows");
	if (latest > MAX_RECORD_TIME)
		return time_problem(latest, "too far in the future");
	if (earliest < MIN_RECORD_TIME)
		return time_problem(earliest, "too far in the past");
	if (max_age != OPTION_UNSET && earliest != NO_TIMESTAMP && earliest < now - max_age / 1000)
		return time_problem(earliest,
							"older than the topic's message.timestamp.before.max.ms allows");
	return NULL;
}

static bool
is_within_limit(const Topic *topic, Bytes records)
{
	return records.len + KAFKA_BATCH_HEADER_SIZE <= topic->config.max_record_bytes;
}

/* Kafka measures a batch as it was sent, so a small one can hold a large record. */
Topic
policy_for_records(const Topic *topic, const Batch *batch)
{
	Topic judge = *topic;

	if (is_within_limit(topic, batch->records))
		judge.config.max_record_bytes = MAX_RECORD_BYTES;
	return judge;
}

/* Only Kafka's compression.type asks for that.  Set in SQL, compression is for SQL's batches. */
static bool
imposes_compression(const Topic *topic)
{
	const char *ours = options_stored_text(topic->stored_config, "compression");
	const char *note = ours != NULL ? policy_noted_value(topic, "compression.type") : NULL;

	return note != NULL && strcmp(strcmp(note, "uncompressed") == 0 ? "none" : note, ours) == 0;
}

Batch
policy_recompress(const Topic *topic, const Batch *batch)
{
	Codec		   sent = (Codec) (batch->attributes & BATCH_CODEC_MASK);
	Codec		   wanted = topic_codec(topic);
	Batch		   result = *batch;
	StringInfoData inflated = {0};
	StringInfoData packed;

	if (sent == wanted || !imposes_compression(topic))
		return result;
	result.attributes &= ~BATCH_CODEC_MASK;
	if (sent != CODEC_NONE)
	{
		initStringInfo(&inflated);
		if (codec_inflate(sent, batch->records, &inflated) != NULL)
			elog(ERROR, "could not inflate a batch a second time");
		result.records = (Bytes){inflated.data, inflated.len};
	}
	initStringInfo(&packed);
	if (codec_compress(wanted, result.records, &packed))
	{
		result.attributes |= wanted;
		result.records = (Bytes){packed.data, packed.len};
	}

	/* A few bytes on the wire must not become more on the disk than the topic would have taken. */
	if (result.records.len > batch->records.len && !is_within_limit(topic, result.records))
		result = *batch;
	if (result.records.data != batch->records.data)
		batch_set_crc(&result);
	if (inflated.data != NULL && result.records.data != inflated.data)
		pfree(inflated.data);
	if (result.records.data != packed.data)
		pfree(packed.data);
	return result;
}
