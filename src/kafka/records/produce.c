/*
 * produce.c
 *	  Produce: checking each batch, and storing it as it was sent.
 *
 * A request is stored in steps, one partition after another.  As in Kafka, some
 * of its partitions can succeed while the others time out.
 */
#include "postgres.h"

#include "common/string.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "batch/codec.h"
#include "batch/headers.h"
#include "batch/records.h"
#include "kafka/process/encoding.h"
#include "kafka/process/process.h"
#include "kafka/process/tier.h"
#include "kafka/records/idempotence.h"
#include "kafka/records/produce.h"
#include "kafka/records/topic_access.h"
#include "util/millis.h"
#include "write/record_check.h"
#include "write/writer.h"

#define FIRST_VERSION	   3
#define FIRST_ZSTD_VERSION 7
#define MAX_PATIENCE_MS	   60000

/* Kafka's default for message.timestamp.after.max.ms.  It catches times in the wrong unit. */
#define MAX_TIME_AHEAD_MS INT64CONST(3600000)

/* 0001-01-02 in UTC, which is after the year 0 in every time zone.  Some drivers go no lower. */
#define MIN_RECORD_TIME INT64CONST(-62135510400000)

/* Once a request's batches have inflated to this, the client must send the rest again. */
#define MAX_INFLATED_PER_REQUEST ((int64) 100 * 1024 * 1024)

/* A batch inflates in one go.  It may reach this size, or this many times what was sent. */
#define INFLATION_ALLOWANCE (16 * 1024 * 1024)
#define INFLATION_RATIO		64

/* We look at the clock after checking this much of a batch. */
#define CHECKED_BYTES_PER_LOOK (64 * 1024)

/* What the records that have been checked say about their batch. */
typedef struct Findings
{
	int64 next_offset;
	int64 min_timestamp;
	int64 max_timestamp;
	bool  strays;
} Findings;

typedef struct Progress
{
	int64 inflated;

	/* The batch in which a turn ended, and the version of the topic that it was checked against. */
	const ProducedPartition *paused_in;
	TransactionId			 layout_xmin;
	Findings				 findings;
} Progress;

typedef struct Incoming
{
	Request			  *request;
	ProducedPartition *result;
	Batch			   batch;
	Findings		   findings;
	int				   inflated;
	bool			   paused;
} Incoming;

static bool
reject(ProducedPartition *result, KafkaError error, const char *message)
{
	result->error = error;
	result->message = message;
	return false;
}

/* Gives the error to the topic's partitions from "first" on. */
static void
reject_topic(ProducedTopic *topic, int first, KafkaError error, const char *message)
{
	for (int p = first; p < topic->partitions.count; p++)
		topic->partitions.items[p] = (ProducedPartition){
			topic->partitions.items[p].index, error, -1, -1, -1, .message = message};
}

/* Gives the error to every partition that has not had its turn. */
static void
reject_rest(Request *request, KafkaError error, const char *message)
{
	ProduceResponse *response = request->response;

	for (int t = request->item; t < response->topics.count; t++)
		reject_topic(&response->topics.items[t], t == request->item ? request->part : 0, error,
					 message);
}

static void
prepare_response(Request *request)
{
	ProduceRequest	*body = request->body;
	ProduceResponse *response = request->response;

	wire_allocate(response->topics, body->topics.count);
	for (int t = 0; t < body->topics.count; t++)
	{
		ProduceTopic  *in = &body->topics.items[t];
		ProducedTopic *out = &response->topics.items[t];

		out->name = in->name;
		wire_allocate(out->partitions, in->partitions.count);
		for (int p = 0; p < in->partitions.count; p++)
			out->partitions.items[p].index = in->partitions.items[p].index;
	}
}

/* With acks=0 there is no response, and closing is the only way to report an error. */
static Outcome
conclude(const Request *request)
{
	if (((ProduceRequest *) request->body)->acks != 0)
		return OUTCOME_REPLY;
	wire_foreach (ProducedTopic, topic, ((ProduceResponse *) request->response)->topics)
		wire_foreach (ProducedPartition, result, topic->partitions)
			if (result->error != KAFKA_OK)
				return OUTCOME_CLOSE;
	return OUTCOME_SILENT;
}

Outcome
refuse_produce(Request *request, bool timed_out, const char *message)
{
	if (!request->resumed)
		prepare_response(request);
	else if (((Progress *) request->progress)->inflated >= MAX_INFLATED_PER_REQUEST)
		message = "The request's batches inflate to more than 100 MB in all. Send the rest again.";

	/* Outside a transaction there is no conversion to UTF-8. */
	reject_rest(request, timed_out ? KAFKA_REQUEST_TIMED_OUT : KAFKA_STORAGE_ERROR,
				pg_is_ascii(message) ? message : "See the server's log.");
	return conclude(request);
}

static bool
reject_record(ProducedPartition *result, RecordFault fault, const char *reason)
{
	if (fault == RECORD_TOO_LARGE)
		return reject(result, KAFKA_MESSAGE_TOO_LARGE,
					  "A record is larger than the topic's max_record_bytes.");
	if (fault == RECORD_NEEDS_KEY)
		return reject(result, KAFKA_INVALID_RECORD, "A compacted topic's records need keys.");
	Assert(fault == RECORD_BAD_KEY || fault == RECORD_BAD_VALUE);
	return reject(result, KAFKA_INVALID_RECORD,
				  psprintf("A %s is not of the topic's type: %s",
						   fault == RECORD_BAD_KEY ? "key" : "value", client_string(reason)));
}

/* Checks the range of the records' times, or replaces them, and makes the header agree. */
static bool
check_timestamps(const Topic *topic, Incoming *incoming)
{
	int64  max_timestamp = incoming->findings.max_timestamp;
	Batch *batch = &incoming->batch;
	int64  now = timestamp_to_millis(GetCurrentTimestamp());

	if (topic->config.append_time)
	{
		batch->attributes |= BATCH_APPEND_TIME;
		incoming->findings.min_timestamp = max_timestamp = now;
	}
	else if (max_timestamp > now + MAX_TIME_AHEAD_MS)
		return reject(
			incoming->result, KAFKA_INVALID_TIMESTAMP,
			psprintf(
				"Timestamp " INT64_FORMAT
				" is more than an hour ahead of the server's clock. Timestamps are milliseconds since 1970.",
				max_timestamp));
	else if (incoming->findings.min_timestamp < MIN_RECORD_TIME)
		return reject(incoming->result, KAFKA_INVALID_TIMESTAMP,
					  psprintf("Timestamp " INT64_FORMAT
							   " is too far in the past. Timestamps are milliseconds since 1970.",
							   incoming->findings.min_timestamp));

	/* Look-ups by time trust the header's maximum, and some clients leave it unset. */
	if (topic->config.append_time || batch->max_timestamp != max_timestamp)
	{
		batch->max_timestamp = max_timestamp;
		batch_set_crc(batch);
	}
	return true;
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

	if (fault != RECORD_OK)
		return reject_record(incoming->result, fault, problem);
	if (record->headers.len > 0 && (problem = headers_check(record->headers)) != NULL)
		return reject(incoming->result, KAFKA_INVALID_RECORD, problem);
	findings->next_offset = record->offset + 1;
	findings->min_timestamp = Min(findings->min_timestamp, record->timestamp);
	findings->max_timestamp = Max(findings->max_timestamp, record->timestamp);
	if (!findings->strays)
		findings->strays = record_is_stray(topic, record, incoming->result->index);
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
	Progress	*progress = incoming->request->progress;
	Millis		 began_at = clock_now();
	Millis		 may_pause_at;
	const char	*looked_at;
	BatchDecoder decoder;
	Record		 record;

	if (!open_records(topic, incoming, &decoder))
		return false;
	incoming->findings = (Findings){0, PG_INT64_MAX, PG_INT64_MIN};
	if (progress->paused_in == incoming->result && progress->layout_xmin == topic->layout_xmin)
	{
		incoming->findings = progress->findings;
		batch_decoder_skip_to(&decoder, incoming->findings.next_offset);
	}
	may_pause_at = 2 * clock_now() - began_at + TURN_MS;

	for (looked_at = decoder.next; batch_decoder_next(&decoder, &record);)
	{
		if (!check_record(topic, &record, incoming))
			return false;
		if (decoder.next - looked_at < CHECKED_BYTES_PER_LOOK || decoder.remaining == 0)
			continue;
		looked_at = decoder.next;
		if (request_must_pause(incoming->request) && clock_now() >= may_pause_at)
		{
			*progress = (Progress){progress->inflated, incoming->result, topic->layout_xmin,
								   incoming->findings};
			incoming->paused = true;
			return false;
		}
	}
	if (decoder.error != NULL)
		return reject(incoming->result, KAFKA_INVALID_RECORD, decoder.error);
	return check_timestamps(topic, incoming);
}

static bool
check_batch(const Topic *topic, Bytes sent, int16 version, Incoming *incoming)
{
	ProducedPartition *result = incoming->result;
	Batch			  *batch = &incoming->batch;
	int64			   base_offset;
	const char		  *problem;

	if (result->index < 0 || result->index >= topic->layout.partitions)
		return reject(result, KAFKA_UNKNOWN_TOPIC_OR_PARTITION, NULL);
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
	if (batch->attributes & ~BATCH_CODEC_MASK)
		return reject(result, KAFKA_INVALID_RECORD,
					  "Transactional and control batches are not supported.");
	if (batch->producer_id >= 0 && (batch->base_sequence < 0 || batch->producer_epoch < 0))
		return reject(result, KAFKA_INVALID_RECORD,
					  "A batch with a producer id needs an epoch and a sequence.");
	if ((batch->attributes & BATCH_CODEC_MASK) == CODEC_ZSTD && version < FIRST_ZSTD_VERSION)
		return reject(result, KAFKA_UNSUPPORTED_COMPRESSION_TYPE, "zstd needs Produce version 7.");
	return check_records(topic, incoming);
}

static void
store_batch(Writer *writer, Incoming *incoming, VersionStore **producers)
{
	ProducedPartition *result = incoming->result;
	const Batch		  *batch = &incoming->batch;
	ProducerState	   state;

	if (batch->producer_id >= 0)
	{
		if (*producers == NULL)
			*producers = producers_open();
		result->error = producer_check(*producers, writer->topic->id, result->index, batch, &state,
									   &result->base_offset);
	}
	result->start_offset = writer->topic->layout.start_offsets[result->index];
	if (result->error != KAFKA_OK)
		return;
	if (result->base_offset >= 0)
	{
		/*
		 * The batch is a repeat, but the first attempt's commit may not have
		 * been flushed or replicated yet.  Only a transaction that writes waits
		 * for that, so write the state again.
		 */
		Assert(batch->producer_id >= 0);
		producer_store(*producers, &state, batch);
		return;
	}

	result->base_offset = writer_store(writer, result->index, batch,
									   incoming->findings.min_timestamp, incoming->findings.strays);
	if (batch->attributes & BATCH_APPEND_TIME)
		result->append_time = batch->max_timestamp;
	if (batch->producer_id >= 0)
		producer_remember(*producers, &state, batch, result->base_offset);
}

/* Returns OUTCOME_REPLY once the request's current partition has its answer. */
static Outcome
store_partition(Request *request, Writer *writer, VersionStore **producers)
{
	ProduceTopic  *in = &((ProduceRequest *) request->body)->topics.items[request->item];
	ProducedTopic *out = &((ProduceResponse *) request->response)->topics.items[request->item];
	Incoming	   incoming = {request, &out->partitions.items[request->part]};
	Progress	  *progress = request->progress;

	/* The worker then refuses the sender's later requests too, so that they cannot overtake. */
	if (progress->inflated >= MAX_INFLATED_PER_REQUEST)
	{
		request->patience_ms = 0;
		return OUTCOME_RETRY;
	}
	*incoming.result = (ProducedPartition){incoming.result->index, KAFKA_OK, -1, -1, -1};
	if (!check_batch(writer->topic, in->partitions.items[request->part].records,
					 request->header.version, &incoming))
	{
		if (incoming.paused)
			return OUTCOME_PAUSE;
	}
	else if (incoming.batch.producer_id >= 0 && !producer_lock(incoming.batch.producer_id))
		return OUTCOME_RETRY;
	else
		store_batch(writer, &incoming, producers);
	progress->inflated += incoming.inflated;
	return OUTCOME_REPLY;
}

static Outcome
store_topic(Request *request, int item)
{
	ProducedTopic *out = &((ProduceResponse *) request->response)->topics.items[item];
	VersionStore  *producers = NULL;
	Topic		  *topic;
	Writer		   writer;
	Outcome		   outcome;
	KafkaError	   error;

	if (out->partitions.count == 0)
		return OUTCOME_REPLY;
	error = find_topic(out->name, TOPIC_WRITE, &topic);
	if (error == KAFKA_OK)
		error = lock_topic(&topic, RowExclusiveLock);
	if (error == KAFKA_BUSY)
		return OUTCOME_RETRY;
	if (error != KAFKA_OK)
	{
		reject_topic(out, request->part, error, NULL);
		return OUTCOME_REPLY;
	}
	if (advertised_partitions(topic) > topic->layout.partitions)
	{
		reject_topic(out, request->part, KAFKA_POLICY_VIOLATION,
					 "The topic has been shrunk, and takes no records from Kafka clients until "
					 "its surplus partitions are empty.");
		return OUTCOME_REPLY;
	}

	if (!writer_open(&writer, topic, false))
		return OUTCOME_RETRY;
	do
		outcome = store_partition(request, &writer, &producers);
	while (outcome == OUTCOME_REPLY && request_next_part(request, out->partitions.count));
	if (producers != NULL)
		versions_close(producers);
	writer_close(&writer);
	return outcome == OUTCOME_REPLY && request->part < out->partitions.count ? OUTCOME_PAUSE
																			 : outcome;
}

Outcome
handle_produce(Request *request)
{
	ProduceRequest *body = request->body;
	Outcome			outcome = OUTCOME_REPLY;

	request->durability = body->acks == -1 ? DURABLE_AS_CONFIGURED : DURABLE_LOCALLY;
	request->patience_ms = Min(body->timeout_ms, MAX_PATIENCE_MS);
	if (!request->resumed)
	{
		prepare_response(request);
		request->progress = palloc0(sizeof(Progress));
	}
	if (request->header.version < FIRST_VERSION)
		reject_rest(request, KAFKA_UNSUPPORTED_VERSION, NULL);
	else if (body->acks < -1 || body->acks > 1)
		reject_rest(request, KAFKA_INVALID_REQUIRED_ACKS, NULL);
	else if (body->transactional_id != NULL)
		reject_rest(request, KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
					"pg_topics does not support Kafka transactions.");
	else if (!client_may_write(request->client))
		reject_rest(request, KAFKA_POLICY_VIOLATION, READ_ONLY_MESSAGE);
	else
		outcome = request_in_steps(request, body->topics.count, store_topic);
	return outcome == OUTCOME_REPLY ? conclude(request) : outcome;
}
