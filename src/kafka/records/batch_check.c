/*
 * batch_check.c
 *	  Checking a producer's batch, record by record.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "batch/codec.h"
#include "batch/headers.h"
#include "batch/records.h"
#include "kafka/process/encoding.h"
#include "kafka/process/process.h"
#include "kafka/process/tier.h"
#include "kafka/records/batch_check.h"
#include "kafka/records/batch_policy.h"
#include "kafka/records/topic_access.h"
#include "util/millis.h"

#define FIRST_ZSTD_VERSION 7

/* This keeps a small request from getting a huge response. */
#define MAX_BLAMED_PER_REQUEST 10000

/* A batch inflates in one go.  It may reach this size, or this many times what was sent. */
#define INFLATION_ALLOWANCE (16 * 1024 * 1024)
#define INFLATION_RATIO		64

/* We look at the clock after checking this much of a batch. */
#define CHECKED_BYTES_PER_LOOK (64 * 1024)

static bool
reject(ProducedPartition *result, KafkaError error, const char *message)
{
	result->error = error;
	result->message = message;
	return false;
}

/*
 * Notes a bad record, and returns whether to look for more.  Past the limit the
 * client is told of none, and so blames them all.
 */
static bool
blame(Incoming *incoming, const Record *record, KafkaError error, const char *message)
{
	ProduceProgress *progress = incoming->request->progress;
	Findings		*findings = &incoming->findings;
	int				 slot = progress->nblamed + findings->nblamed;

	if (slot == MAX_BLAMED_PER_REQUEST)
		return reject(incoming->result, error, message);
	if (progress->blamed == NULL)
		progress->blamed = palloc(MAX_BLAMED_PER_REQUEST * sizeof(RecordError));
	progress->blamed[slot] = (RecordError){(int32) record->offset, message};
	findings->nblamed++;

	/* As in Kafka, a bad timestamp decides the error of the whole batch. */
	if (findings->error != KAFKA_INVALID_TIMESTAMP)
		findings->error = error;
	return true;
}

static bool
reject_blamed(Incoming *incoming)
{
	ProduceProgress	  *progress = incoming->request->progress;
	ProducedPartition *result = incoming->result;

	result->record_errors.items = progress->blamed + progress->nblamed;
	result->record_errors.count = incoming->findings.nblamed;
	progress->nblamed += incoming->findings.nblamed;
	return reject(result, incoming->findings.error, result->record_errors.items[0].message);
}

static bool
blame_fault(Incoming *incoming, const Record *record, RecordFault fault, const char *reason)
{
	if (fault == RECORD_TOO_LARGE)
		return reject(incoming->result, KAFKA_MESSAGE_TOO_LARGE,
					  "A record is larger than the topic's max_record_bytes.");
	if (fault == RECORD_NEEDS_KEY)
		return blame(incoming, record, KAFKA_INVALID_RECORD,
					 "A compacted topic's records need keys.");
	Assert(fault == RECORD_BAD_KEY || fault == RECORD_BAD_VALUE);
	return blame(incoming, record, KAFKA_INVALID_RECORD,
				 psprintf("A %s is not of the topic's type: %s",
						  fault == RECORD_BAD_KEY ? "key" : "value", client_string(reason)));
}

/* Most records have the time of the one before. */
static inline const char *
check_time(const Topic *topic, const Record *record, Incoming *incoming)
{
	const char *problem;

	if (record->timestamp == incoming->allowed_time || topic->config.append_time)
		return NULL;
	problem = policy_check_times(topic, record->timestamp, record->timestamp, incoming->now);
	if (problem == NULL)
		incoming->allowed_time = record->timestamp;
	return problem;
}

/* Replaces the records' times if the topic asks for that, and makes the header agree with them. */
static void
stamp_batch(const Topic *topic, Incoming *incoming)
{
	int64  max_timestamp = incoming->findings.max_timestamp;
	Batch *batch = &incoming->batch;

	if (topic->config.append_time)
	{
		batch->attributes |= BATCH_APPEND_TIME;
		incoming->findings.min_timestamp = max_timestamp = incoming->now;
	}

	/* Look-ups by time trust the header's maximum, and some clients leave it unset. */
	if (topic->config.append_time || batch->max_timestamp != max_timestamp)
	{
		batch->max_timestamp = max_timestamp;
		batch_set_crc(batch);
	}
}

static bool
open_records(const Topic *topic, Incoming *incoming, BatchDecoder *decoder)
{
	Batch		plain = incoming->batch;
	Codec		codec = (Codec) (plain.attributes & BATCH_CODEC_MASK);
	const char *problem = codec_check_portable(codec, plain.records);

	if (problem == NULL && codec != CODEC_NONE)
	{
		StringInfo scratch = scratch_buffer();
		int64	   limit = Max(INFLATION_ALLOWANCE, (int64) plain.records.len * INFLATION_RATIO);

		limit = Max(limit, topic->config.max_record_bytes + MAX_BATCH_RAW_BYTES - MAX_RECORD_BYTES);
		limit = Min(limit, MAX_BATCH_RAW_BYTES);
		problem = codec_inflate_within(codec, plain.records, (int) limit, scratch);
		incoming->inflated = scratch->len;

		/* On this error, Java's producer splits the batch and sends it again. */
		if (problem == codec_too_large)
			return reject(incoming->result, KAFKA_MESSAGE_TOO_LARGE,
						  psprintf("The batch inflates to more than %d bytes.", (int) limit));
		plain.attributes &= ~BATCH_CODEC_MASK;
		plain.records = (Bytes){scratch->data, scratch->len};
	}
	if (problem == NULL)
		problem = batch_decoder_open(decoder, &plain, 0, NULL);
	return problem == NULL || reject(incoming->result, KAFKA_INVALID_RECORD, problem);
}

static inline bool
check_record(const Topic *topic, const Record *record, Incoming *incoming)
{
	Findings   *findings = &incoming->findings;
	const char *problem;
	RecordFault fault = record_check(topic, record, BYTEAOID, BYTEAOID, &problem);

	findings->next_offset = record->offset + 1;
	if (unlikely(policy_inflates_too_far(topic, &incoming->batch, record)))
		return reject(incoming->result, KAFKA_INVALID_RECORD,
					  "A record is larger than the topic's max.decompressed.message.bytes.");
	if (fault != RECORD_OK)
		return blame_fault(incoming, record, fault, problem);
	if ((problem = check_time(topic, record, incoming)) != NULL)
		return blame(incoming, record, KAFKA_INVALID_TIMESTAMP, problem);
	if (record->headers.len > 0 && (problem = headers_check(record->headers)) != NULL)
		return reject(incoming->result, KAFKA_INVALID_RECORD, problem);
	findings->min_timestamp = Min(findings->min_timestamp, record->timestamp);
	findings->max_timestamp = Max(findings->max_timestamp, record->timestamp);
	if (!findings->strays)
		findings->strays = record_is_stray(topic, record, incoming->heir);
	if (unlikely(incoming->sample_room > 0) && !bytes_is_null(record->key))
	{
		key_sample_add(incoming->sample, topic, record->key, incoming->result->index);
		incoming->sample_room--;
	}
	return true;
}

/*
 * A turn can end within a large batch.  The next inflates it again, so that a
 * paused job holds no more than it was sent.  Each turn checks for at least as
 * long as that took, which keeps the total within twice the work.
 */
static bool
check_records(const Topic *topic, Incoming *incoming)
{
	ProduceProgress *progress = incoming->request->progress;
	Millis			 began_at = clock_now();
	Millis			 may_pause_at;
	const char		*looked_at;
	BatchDecoder	 decoder;
	Record			 record;
	Topic			 judge = policy_for_records(topic, &incoming->batch);

	if (!open_records(topic, incoming, &decoder))
		return false;
	incoming->findings = (Findings){0, PG_INT64_MAX, PG_INT64_MIN};
	if (progress->paused_in == incoming->result && progress->layout_xmin == topic->layout_xmin)
	{
		incoming->findings = progress->findings;
		batch_decoder_skip_to(&decoder, incoming->findings.next_offset);
	}
	incoming->allowed_time = incoming->now = timestamp_to_millis(GetCurrentTimestamp());
	may_pause_at = 2 * clock_now() - began_at + TURN_MS;

	for (looked_at = decoder.next; batch_decoder_next(&decoder, &record);)
	{
		if (!check_record(&judge, &record, incoming))
			return false;
		if (decoder.next - looked_at < CHECKED_BYTES_PER_LOOK || decoder.remaining == 0)
			continue;
		looked_at = decoder.next;
		if (request_must_pause(incoming->request) && clock_now() >= may_pause_at)
		{
			progress->paused_in = incoming->result;
			progress->layout_xmin = topic->layout_xmin;
			progress->findings = incoming->findings;
			incoming->paused = true;
			return false;
		}
	}
	if (decoder.error != NULL)
		return reject(incoming->result, KAFKA_INVALID_RECORD, decoder.error);
	if (incoming->findings.nblamed > 0)
		return reject_blamed(incoming);
	stamp_batch(topic, incoming);
	return true;
}

bool
check_batch(const Topic *topic, Bytes sent, Incoming *incoming)
{
	ProducedPartition *result = incoming->result;
	Batch			  *batch = &incoming->batch;
	int64			   base_offset;
	const char		  *problem;

	if (result->index < 0 || result->index >= advertised_partitions(topic))
		return reject(result, KAFKA_UNKNOWN_TOPIC_OR_PARTITION, NULL);
	incoming->heir = result->index % topic->layout.partitions;
	incoming->sample_room = key_sample_room(incoming->sample);
	if (sent.len <= 0)
		return reject(result, KAFKA_INVALID_RECORD, "There is no batch.");
	if (sent.len > MAX_BATCH_RAW_BYTES)
		return reject(result, KAFKA_MESSAGE_TOO_LARGE, "The batch is too large.");
	if ((problem = batch_from_kafka(sent, batch, &base_offset)) != NULL)
	{
		/* Clients send a corrupt batch again, which helps only if it was damaged on the way. */
		bool damaged = batch->records.data != NULL && batch_check_crc(batch) != NULL;

		return reject(result, damaged ? KAFKA_CORRUPT_MESSAGE : KAFKA_INVALID_RECORD, problem);
	}

	if (base_offset != 0 || batch->count - 1 != batch->last_offset_delta)
		return reject(result, KAFKA_INVALID_RECORD, "A batch's offsets must count up from 0.");
	if (batch->attributes & BATCH_APPEND_TIME)
		return reject(result, KAFKA_INVALID_TIMESTAMP, "Only the broker may set LogAppendTime.");
	if (batch->attributes & ~(BATCH_CODEC_MASK | BATCH_TRANSACTIONAL))
		return reject(result, KAFKA_INVALID_RECORD, "Clients may not write control batches.");
	if (batch->producer_id >= 0 && (batch->base_sequence < 0 || batch->producer_epoch < 0))
		return reject(result, KAFKA_INVALID_RECORD,
					  "A batch with a producer id needs an epoch and a sequence.");
	if ((batch->attributes & BATCH_CODEC_MASK) == CODEC_ZSTD &&
		incoming->request->header.version < FIRST_ZSTD_VERSION)
		return reject(result, KAFKA_UNSUPPORTED_COMPRESSION_TYPE, "zstd needs Produce version 7.");
	return check_records(topic, incoming);
}
