/*
 * produce.c
 *	  Produce: storing each batch as it was sent.
 *
 * A request is stored in steps, one partition after another.  As in Kafka, some
 * of its partitions can succeed while the others time out.
 */
#include "postgres.h"

#include "common/string.h"
#include "utils/memutils.h"

#include "kafka/records/batch_check.h"
#include "kafka/records/batch_policy.h"
#include "kafka/records/idempotence.h"
#include "kafka/records/produce.h"
#include "kafka/records/reroute.h"
#include "kafka/records/stale_counts.h"
#include "kafka/records/topic_access.h"
#include "kafka/records/transactional_produce.h"
#include "write/writer.h"

#define FIRST_VERSION	3
#define MAX_PATIENCE_MS 60000

/* Once a request's batches have inflated to this, the client must send the rest again. */
#define MAX_INFLATED_PER_REQUEST ((int64) 100 * 1024 * 1024)

/* What a producer's state has for the offset of a batch that went to other partitions. */
#define STORED_ELSEWHERE PG_INT64_MAX

/* What the batches for one topic share within a step. */
typedef struct Target
{
	Writer			 writer;
	VersionStore	*producers;	  /* opened on first use */
	TransactionalId *transaction; /* likewise */
	Routing			 routing;
	KeySample		*sample;
} Target;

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

static int64
store_piece(Target *target, const Piece *piece)
{
	Batch stored = policy_recompress(target->writer.topic, &piece->batch);
	int64 base_offset = writer_store(&target->writer, piece->partition, &stored,
									 piece->min_timestamp, piece->strays);

	transactional_add_batch(target->transaction, &target->writer, piece->partition, base_offset,
							&stored);
	if (stored.records.data != piece->batch.records.data)
		pfree(unconstify(char *, stored.records.data));
	return base_offset;
}

/* Returns false, having stored nothing, if the batch can stay whole. */
static bool
store_rerouted(Target *target, const Incoming *incoming)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "rerouted batch", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	List		 *pieces = reroute_batch(&target->routing, target->writer.topic, incoming);
	bool		  split = pieces != NIL;
	ListCell	 *cell;

	MemoryContextSwitchTo(caller);
	foreach (cell, pieces)
		store_piece(target, lfirst(cell));
	MemoryContextDelete(context);
	return split;
}

/* Returns the base offset in the partition that the producer named, or STORED_ELSEWHERE. */
static int64
store_records(Target *target, const Incoming *incoming)
{
	Piece whole = {incoming->heir, incoming->batch, incoming->findings.min_timestamp,
				   incoming->findings.strays};
	int64 base_offset;

	if (target->routing.counts != NIL && store_rerouted(target, incoming))
		return STORED_ELSEWHERE;
	base_offset = store_piece(target, &whole);
	return incoming->heir == incoming->result->index ? base_offset : STORED_ELSEWHERE;
}

/* Only Java's producer knows that -1 stands for a whole batch.  Others count on from it. */
static int64
unknown_offset(const Request *request, const Batch *batch)
{
	return request->news.is_java ? -1 : -batch->count;
}

/* Sequences belong to the partition that the producer named, wherever its records go. */
static void
store_batch(Target *target, Incoming *incoming)
{
	const Topic		  *topic = target->writer.topic;
	ProducedPartition *result = incoming->result;
	const Batch		  *batch = &incoming->batch;
	int64			   stored_at = -1;
	ProducerState	   state;

	if (batch->producer_id >= 0)
	{
		if (target->producers == NULL)
			target->producers = producers_open();
		result->error = producer_check(target->producers, topic->id, result->index, batch,
									   target->transaction != NULL ? target->transaction->began : 0,
									   &state, &stored_at);

		/* It has overtaken a batch that failed, and that one's retry would then be refused. */
		if (state.version == 0 && batch->base_sequence != 0 &&
			transactional_starts_at_zero(incoming->request, batch))
			result->error = KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER;
	}
	result->start_offset = topic->layout.start_offsets[result->index];
	if (result->error != KAFKA_OK)
		return;
	if (stored_at >= 0)
	{
		/*
		 * The batch is a repeat, but the first attempt's commit may not have
		 * been flushed or replicated yet.  Only a transaction that writes waits
		 * for that, so write the state again.
		 */
		Assert(batch->producer_id >= 0);
		producer_store(target->producers, &state, batch);
	}
	else
	{
		stored_at = store_records(target, incoming);
		if (batch->attributes & BATCH_APPEND_TIME)
			result->append_time = batch->max_timestamp;
		if (batch->producer_id >= 0)
			producer_remember(target->producers, &state, batch, stored_at);
	}
	result->base_offset =
		stored_at == STORED_ELSEWHERE ? unknown_offset(incoming->request, batch) : stored_at;
}

/*
 * Another broker may name us as the leader before a move has committed here.  If
 * we refused a new producer's first batch then, its second would overtake it.
 */
static bool
may_store_here(const Request *request, const Topic *topic, ProducedPartition *result)
{
	if (((ProduceRequest *) request->body)->transactional_id != NULL)
	{
		result->error = KAFKA_POLICY_VIOLATION;
		result->message = NO_TRANSACTIONS_MESSAGE;
	}
	else if (check_partition(topic, result->index, -1) == KAFKA_NOT_LEADER_OR_FOLLOWER)
		result->error = hold_placement(topic) ? KAFKA_NOT_LEADER_OR_FOLLOWER : KAFKA_BUSY;
	return result->error == KAFKA_OK;
}

/* Returns OUTCOME_REPLY once the request's current partition has its answer. */
static Outcome
store_partition(Request *request, Target *target)
{
	ProduceTopic	*in = &((ProduceRequest *) request->body)->topics.items[request->item];
	ProducedTopic	*out = &((ProduceResponse *) request->response)->topics.items[request->item];
	Incoming		 incoming = {request, &out->partitions.items[request->part], target->sample};
	ProduceProgress *progress = request->progress;

	/* The worker then refuses the sender's later requests too, so that they cannot overtake. */
	if (progress->inflated >= MAX_INFLATED_PER_REQUEST)
	{
		request->patience_ms = 0;
		return OUTCOME_RETRY;
	}
	*incoming.result = (ProducedPartition){incoming.result->index, KAFKA_OK, -1, -1, -1};
	if (unlikely(topic_is_distributed(target->writer.topic)) &&
		!may_store_here(request, target->writer.topic, incoming.result))
		return incoming.result->error == KAFKA_BUSY ? OUTCOME_RETRY : OUTCOME_REPLY;
	if (!check_batch(target->writer.topic, in->partitions.items[request->part].records, &incoming))
	{
		if (incoming.paused)
			return OUTCOME_PAUSE;
	}
	else if (incoming.batch.producer_id >= 0 && !producer_lock(incoming.batch.producer_id))
		return OUTCOME_RETRY;
	else if ((incoming.result->error =
				  transactional_admit(request, target->writer.topic, incoming.result->index,
									  &incoming.batch, &target->transaction)) == KAFKA_BUSY)
		return OUTCOME_RETRY;
	else if (incoming.result->error == KAFKA_OK)
		store_batch(target, &incoming);
	progress->inflated += incoming.inflated;
	return OUTCOME_REPLY;
}

/* Batches for one partition keep the order that they have in the frame. */
static int
compare_partitions(const void *a, const void *b)
{
	const ProducePartition *left = a;
	const ProducePartition *right = b;

	if (left->index != right->index)
		return left->index < right->index ? -1 : 1;
	return (left->records.data > right->records.data) - (left->records.data < right->records.data);
}

/* A grow moves keys to higher partitions, so the lower ones have a key's older records. */
static void
sort_partitions(ProduceTopic *in, ProducedTopic *out)
{
	qsort(in->partitions.items, in->partitions.count, sizeof(ProducePartition), compare_partitions);
	for (int p = 0; p < in->partitions.count; p++)
		out->partitions.items[p].index = in->partitions.items[p].index;
}

static Outcome
store_topic(Request *request, int item)
{
	ProducedTopic *out = &((ProduceResponse *) request->response)->topics.items[item];
	Target		   target = {0};
	Topic		  *topic;
	Outcome		   outcome;
	KafkaError	   error;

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

	if (!writer_open(&target.writer, topic, false))
		return OUTCOME_RETRY;
	target.sample = key_sample_of(topic);
	target.routing = routing_for(topic, request);
	if (request->part == 0 && topic_was_just_resized(topic))
		sort_partitions(&((ProduceRequest *) request->body)->topics.items[item], out);
	do
		outcome = store_partition(request, &target);
	while (outcome == OUTCOME_REPLY && request_next_part(request, out->partitions.count));
	if (target.producers != NULL)
		versions_close(target.producers);
	writer_close(&target.writer);
	key_sample_report(target.sample, topic);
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
