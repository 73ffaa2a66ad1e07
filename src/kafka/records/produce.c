/*
 * produce.c
 *	  Produce: storing each batch as it was sent.
 *
 * A request is stored in steps, one partition after another.  As in Kafka, some
 * of its partitions can succeed while the others time out.
 */
#include "postgres.h"

#include "common/string.h"

#include "kafka/records/batch_check.h"
#include "kafka/records/idempotence.h"
#include "kafka/records/produce.h"
#include "kafka/records/topic_access.h"
#include "kafka/records/transactional_produce.h"
#include "write/writer.h"

#define FIRST_VERSION	3
#define MAX_PATIENCE_MS 60000

/* Once a request's batches have inflated to this, the client must send the rest again. */
#define MAX_INFLATED_PER_REQUEST ((int64) 100 * 1024 * 1024)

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
		out->id = in->id;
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
	else if (((ProduceProgress *) request->progress)->inflated >= MAX_INFLATED_PER_REQUEST)
		message = "The request's batches inflate to more than 100 MB in all. Send the rest again.";

	/* Outside a transaction there is no conversion to UTF-8. */
	reject_rest(request, timed_out ? KAFKA_REQUEST_TIMED_OUT : KAFKA_STORAGE_ERROR,
				pg_is_ascii(message) ? message : "See the server's log.");
	return conclude(request);
}

static void
store_batch(Writer *writer, Incoming *incoming, VersionStore **producers, const TransactionalId *id)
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
	transactional_add_batch(id, writer, result->index, result->base_offset, batch);
	if (batch->attributes & BATCH_APPEND_TIME)
		result->append_time = batch->max_timestamp;
	if (batch->producer_id >= 0)
		producer_remember(*producers, &state, batch, result->base_offset);
}

/* Returns OUTCOME_REPLY once the request's current partition has its answer. */
static Outcome
store_partition(Request *request, Writer *writer, VersionStore **producers, TransactionalId **id)
{
	ProduceTopic	*in = &((ProduceRequest *) request->body)->topics.items[request->item];
	ProducedTopic	*out = &((ProduceResponse *) request->response)->topics.items[request->item];
	Incoming		 incoming = {request, &out->partitions.items[request->part]};
	ProduceProgress *progress = request->progress;

	/* The worker then refuses the sender's later requests too, so that they cannot overtake. */
	if (progress->inflated >= MAX_INFLATED_PER_REQUEST)
	{
		request->patience_ms = 0;
		return OUTCOME_RETRY;
	}
	*incoming.result = (ProducedPartition){incoming.result->index, KAFKA_OK, -1, -1, -1};
	if (!check_batch(writer->topic, in->partitions.items[request->part].records, &incoming))
	{
		if (incoming.paused)
			return OUTCOME_PAUSE;
	}
	else if (incoming.batch.producer_id >= 0 && !producer_lock(incoming.batch.producer_id))
		return OUTCOME_RETRY;
	else if ((incoming.result->error =
				  transactional_admit(request, writer->topic, incoming.result->index,
									  &incoming.batch, id)) == KAFKA_BUSY)
		return OUTCOME_RETRY;
	else if (incoming.result->error == KAFKA_OK)
		store_batch(writer, &incoming, producers, *id);
	progress->inflated += incoming.inflated;
	return OUTCOME_REPLY;
}

static Outcome
store_topic(Request *request, int item)
{
	ProducedTopic	*out = &((ProduceResponse *) request->response)->topics.items[item];
	VersionStore	*producers = NULL;
	TransactionalId *id = NULL;
	Topic			*topic;
	Writer			 writer;
	Outcome			 outcome;
	KafkaError		 error;

	if (out->partitions.count == 0)
		return OUTCOME_REPLY;
	error = find_topic_by_name_or_uuid(out->name, out->id, TOPIC_WRITE, &topic);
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
		outcome = store_partition(request, &writer, &producers, &id);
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
		request->progress = palloc0(sizeof(ProduceProgress));
	}
	if (request->header.version < FIRST_VERSION)
		reject_rest(request, KAFKA_UNSUPPORTED_VERSION, NULL);
	else if (body->acks < -1 || body->acks > 1)
		reject_rest(request, KAFKA_INVALID_REQUIRED_ACKS, NULL);
	else if (!client_may_write(request->client))
		reject_rest(request, KAFKA_POLICY_VIOLATION, READ_ONLY_MESSAGE);
	else
		outcome = request_in_steps(request, body->topics.count, store_topic);
	return outcome == OUTCOME_REPLY ? conclude(request) : outcome;
}
