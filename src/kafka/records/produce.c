/*
 * produce.c
 *	  Produce: checking each batch, and storing it as it was sent.
 *
 * A request takes all its locks before it stores anything, so that it can be
 * put off and run again.
 */
#include "postgres.h"

#include "common/string.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "batch/headers.h"
#include "batch/records.h"
#include "kafka/process/encoding.h"
#include "kafka/process/process.h"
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

typedef struct Incoming
{
	ProducedPartition *result;
	Batch			   batch;
	int64			   min_timestamp;
	bool			   strays;
} Incoming;

typedef struct Destination
{
	Topic	 *topic;
	Writer	  writer;
	bool	  is_open;
	Incoming *batches; /* those that passed every check */
	int		  nbatches;
} Destination;

static bool
reject(ProducedPartition *result, KafkaError error, const char *message)
{
	result->error = error;
	result->message = message;
	return false;
}

static void
reject_topic(ProducedTopic *topic, KafkaError error, const char *message)
{
	wire_foreach (ProducedPartition, result, topic->partitions)
		reject(result, error, message);
}

static void
prepare_response(Request *request, KafkaError error, const char *message)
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
			out->partitions.items[p] = (ProducedPartition){
				in->partitions.items[p].index, error, -1, -1, -1, .message = message};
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
	/* Outside a transaction there is no conversion to UTF-8. */
	prepare_response(request, timed_out ? KAFKA_REQUEST_TIMED_OUT : KAFKA_STORAGE_ERROR,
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
check_timestamps(const Topic *topic, Incoming *incoming, int64 max_timestamp)
{
	Batch *batch = &incoming->batch;
	int64  now = timestamp_to_millis(GetCurrentTimestamp());

	if (topic->config.append_time)
	{
		batch->attributes |= BATCH_APPEND_TIME;
		incoming->min_timestamp = max_timestamp = now;
	}
	else if (max_timestamp > now + MAX_TIME_AHEAD_MS)
		return reject(
			incoming->result, KAFKA_INVALID_TIMESTAMP,
			psprintf(
				"Timestamp " INT64_FORMAT
				" is more than an hour ahead of the server's clock. Timestamps are milliseconds since 1970.",
				max_timestamp));
	else if (incoming->min_timestamp < MIN_RECORD_TIME)
		return reject(incoming->result, KAFKA_INVALID_TIMESTAMP,
					  psprintf("Timestamp " INT64_FORMAT
							   " is too far in the past. Timestamps are milliseconds since 1970.",
							   incoming->min_timestamp));

	/* Look-ups by time trust the header's maximum, and some clients leave it unset. */
	if (topic->config.append_time || batch->max_timestamp != max_timestamp)
	{
		batch->max_timestamp = max_timestamp;
		batch_set_crc(batch);
	}
	return true;
}

static bool
check_records(const Topic *topic, Incoming *incoming)
{
	Batch		*batch = &incoming->batch;
	BatchDecoder decoder;
	Record		 record;
	int64		 max_timestamp = PG_INT64_MIN;
	const char	*problem = batch_decoder_open(&decoder, batch, 0, scratch_buffer());

	if (problem != NULL)
		return reject(incoming->result, KAFKA_INVALID_RECORD, problem);
	incoming->min_timestamp = PG_INT64_MAX;
	while (batch_decoder_next(&decoder, &record))
	{
		RecordFault fault = record_check(topic, &record, BYTEAOID, BYTEAOID, &problem);

		CHECK_FOR_INTERRUPTS();
		if (fault != RECORD_OK)
			return reject_record(incoming->result, fault, problem);
		if (record.headers.len > 0 && (problem = headers_check(record.headers)) != NULL)
			return reject(incoming->result, KAFKA_INVALID_RECORD, problem);
		incoming->min_timestamp = Min(incoming->min_timestamp, record.timestamp);
		max_timestamp = Max(max_timestamp, record.timestamp);
		if (!incoming->strays)
			incoming->strays = record_is_stray(topic, &record, incoming->result->index);
	}
	if (decoder.error != NULL)
		return reject(incoming->result, KAFKA_INVALID_RECORD, decoder.error);
	return check_timestamps(topic, incoming, max_timestamp);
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

/* Returns false if a lock is busy. */
static bool
open_destination(Destination *destination, ProducedTopic *out)
{
	KafkaError error = find_topic(out->name, TOPIC_WRITE, &destination->topic);

	if (error == KAFKA_OK)
		error = lock_topic(&destination->topic, RowExclusiveLock);
	if (error == KAFKA_BUSY)
		return false;
	if (error != KAFKA_OK)
		reject_topic(out, error, NULL);
	else if (advertised_partitions(destination->topic) > destination->topic->layout.partitions)
		reject_topic(out, KAFKA_POLICY_VIOLATION,
					 "The topic has been shrunk, and takes no records from Kafka clients until "
					 "its surplus partitions are empty.");
	else
		return destination->is_open = writer_open(&destination->writer, destination->topic, false);
	return true;
}

/* Returns false if a lock is busy. */
static bool
gather_batches(Destination *destination, ProduceTopic *in, ProducedTopic *out, int16 version)
{
	destination->batches = palloc(in->partitions.count * sizeof(Incoming));
	for (int p = 0; p < in->partitions.count; p++)
	{
		Incoming *incoming = &destination->batches[destination->nbatches];

		*incoming = (Incoming){&out->partitions.items[p]};
		if (!check_batch(destination->writer.topic, in->partitions.items[p].records, version,
						 incoming))
			continue;
		if (incoming->batch.producer_id >= 0 && !producer_lock(incoming->batch.producer_id))
			return false;
		destination->nbatches++;
	}
	return true;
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

	result->base_offset =
		writer_store(writer, result->index, batch, incoming->min_timestamp, incoming->strays);
	if (batch->attributes & BATCH_APPEND_TIME)
		result->append_time = batch->max_timestamp;
	if (batch->producer_id >= 0)
		producer_remember(*producers, &state, batch, result->base_offset);
}

static bool
store_request(Request *request)
{
	ProduceRequest *body = request->body;
	ProducedTopic  *out = ((ProduceResponse *) request->response)->topics.items;
	int				ntopics = body->topics.count;
	Destination	   *destinations = palloc0(ntopics * sizeof(Destination));
	VersionStore   *producers = NULL;
	bool			ready = true;

	for (int t = 0; t < ntopics && ready; t++)
		ready = open_destination(&destinations[t], &out[t]);
	for (int t = 0; t < ntopics && ready; t++)
		if (destinations[t].is_open)
			ready = gather_batches(&destinations[t], &body->topics.items[t], &out[t],
								   request->header.version);
	for (int t = 0; t < ntopics; t++)
	{
		for (int i = 0; i < destinations[t].nbatches && ready; i++)
			store_batch(&destinations[t].writer, &destinations[t].batches[i], &producers);
		if (destinations[t].is_open)
			writer_close(&destinations[t].writer);
	}
	if (producers != NULL)
		versions_close(producers);
	return ready;
}

Outcome
handle_produce(Request *request)
{
	ProduceRequest *body = request->body;

	request->durability = body->acks == -1 ? DURABLE_AS_CONFIGURED : DURABLE_LOCALLY;
	request->patience_ms = Min(body->timeout_ms, MAX_PATIENCE_MS);
	if (request->header.version < FIRST_VERSION)
		prepare_response(request, KAFKA_UNSUPPORTED_VERSION, NULL);
	else if (body->acks < -1 || body->acks > 1)
		prepare_response(request, KAFKA_INVALID_REQUIRED_ACKS, NULL);
	else if (body->transactional_id != NULL)
		prepare_response(request, KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
						 "pg_topics does not support Kafka transactions.");
	else
	{
		prepare_response(request, KAFKA_OK, NULL);
		if (!store_request(request))
			return OUTCOME_RETRY;
	}
	return conclude(request);
}
