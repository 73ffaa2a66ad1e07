/*
 * add_to_transaction.c
 *	  AddPartitionsToTxn and AddOffsetsToTxn, with which the protocol's first
 *	  version begins a transaction and says what it will write.
 */
#include "postgres.h"

#include "lib/qunique.h"
#include "utils/memutils.h"

#include "kafka/records/topic_access.h"
#include "kafka/transactions/add_to_transaction.h"
#include "kafka/transactions/transaction_request.h"

#define FIRST_FENCED_VERSION  2
#define FIRST_BATCHED_VERSION 4

/* Every Produce request reads them all. */
#define MAX_JOINED_PARTITIONS 50000

static int
compare_keys(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

static KafkaError
join(const Request *request, TransactionalId *id, const int64 *keys, int count)
{
	int64 *all;

	if (!connection_is_current(request, id, &id->connections.for_coordinator))
		return KAFKA_NOT_COORDINATOR;
	all = MemoryContextAlloc(CurTransactionContext, (id->npartitions + count) * sizeof(int64));
	memcpy(all, keys, count * sizeof(int64));
	memcpy(all + count, id->partitions, id->npartitions * sizeof(int64));
	count += id->npartitions;
	qsort(all, count, sizeof(int64), compare_keys);
	id->partitions = all;
	id->npartitions = (int) qunique(all, count, sizeof(int64), compare_keys);
	if (id->npartitions > MAX_JOINED_PARTITIONS)
		return KAFKA_POLICY_VIOLATION;
	if (id->state != TRANSACTION_OPEN)
		transactional_id_begin(id);
	transactional_id_store(id);
	return KAFKA_OK;
}

static void
set_errors(AddedResults *out, KafkaError error)
{
	wire_foreach (TopicErrors, topic, out->topics)
		wire_foreach (PartitionError, partition, topic->partitions)
			partition->error = error;
}

/*
 * Gives every version the newest one's shape.  The progress has, for each
 * transaction, the ids of the topics that have been looked up.
 */
static void
prepare(Request *request)
{
	AddPartitionsToTxnRequest  *body = request->body;
	AddPartitionsToTxnResponse *response = request->response;
	int32					  **topic_ids;

	if (request->header.version < FIRST_BATCHED_VERSION)
	{
		wire_allocate(body->transactions, 1);
		*body->transactions.items =
			(AddedPartitions){body->transactional_id, body->producer_id, body->producer_epoch,
							  .topics = {body->topics.items, body->topics.count}};
	}
	wire_allocate(response->transactions, body->transactions.count);
	request->progress = topic_ids = palloc(body->transactions.count * sizeof(int32 *));
	for (int i = 0; i < body->transactions.count; i++)
	{
		const AddedPartitions *in = &body->transactions.items[i];
		AddedResults		  *out = &response->transactions.items[i];

		out->transactional_id = in->transactional_id;
		wire_allocate(out->topics, in->topics.count);
		topic_ids[i] = palloc(in->topics.count * sizeof(int32));
		for (int t = 0; t < in->topics.count; t++)
		{
			TopicErrors *topic = &out->topics.items[t];

			topic->name = in->topics.items[t].name;
			wire_allocate(topic->partitions, in->topics.items[t].partitions.count);
			for (int p = 0; p < topic->partitions.count; p++)
				topic->partitions.items[p].index = in->topics.items[t].partitions.items[p].value;
		}
		response->topics.items = out->topics.items;
		response->topics.count = out->topics.count;
	}
}

Outcome
refuse_add_partitions(Request *request, bool timed_out, const char *message)
{
	if (!request->resumed)
		prepare(request);
	wire_foreach (AddedResults, out,
				  ((AddPartitionsToTxnResponse *) request->response)->transactions)
		set_errors(out, KAFKA_TRY_AGAIN);
	return OUTCOME_REPLY;
}

/* Returns the topic's id.  A partition that passes is left as KAFKA_OPERATION_NOT_ATTEMPTED. */
static int32
check_partitions(TopicErrors *out)
{
	Topic	  *topic;
	KafkaError error = find_topic(out->name, TOPIC_WRITE, &topic);

	if (error == KAFKA_OK && topic_is_distributed(topic))
		error = KAFKA_POLICY_VIOLATION;
	wire_foreach (PartitionError, partition, out->partitions)
	{
		partition->error = error != KAFKA_OK ? error : check_partition(topic, partition->index, -1);
		if (partition->error == KAFKA_OK)
			partition->error = KAFKA_OPERATION_NOT_ATTEMPTED;
	}
	return error == KAFKA_OK ? topic->id : 0;
}

/* Returns NULL if some partition has been refused, as then none is added. */
static int64 *
collect_keys(const AddedResults *out, const int32 *topic_ids, int *count)
{
	int64 *keys;

	*count = 0;
	wire_foreach (TopicErrors, topic, out->topics)
		*count += topic->partitions.count;
	keys = MemoryContextAlloc(CurTransactionContext, *count * sizeof(int64));
	for (int t = 0, k = 0; t < out->topics.count; t++)
	{
		wire_foreach (PartitionError, partition, out->topics.items[t].partitions)
		{
			if (partition->error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION ||
				partition->error == KAFKA_TOPIC_AUTHORIZATION_FAILED)
				return NULL;
			keys[k++] = partition_key(topic_ids[t], partition->index);
		}
	}
	return keys;
}

static void
verify(const TransactionalId *id, const int64 *keys, AddedResults *out)
{
	wire_foreach (TopicErrors, topic, out->topics)
		wire_foreach (PartitionError, partition, topic->partitions)
			partition->error =
				transaction_has_joined(id, *keys++) ? KAFKA_OK : KAFKA_TRANSACTION_ABORTABLE;
}

static Outcome
add_partitions(Request *request, int item)
{
	AddedPartitions *in = &((AddPartitionsToTxnRequest *) request->body)->transactions.items[item];
	AddedResults	*out =
		&((AddPartitionsToTxnResponse *) request->response)->transactions.items[item];
	int32			*topic_ids = ((int32 **) request->progress)[item];
	TransactionalId *id;
	KafkaError		 error;
	int64			*keys;
	int				 count;

	for (bool more = request->part < in->topics.count; more;
		 more = request_next_part(request, in->topics.count))
		topic_ids[request->part] = check_partitions(&out->topics.items[request->part]);
	if (request->part < in->topics.count)
		return OUTCOME_PAUSE;
	if ((keys = collect_keys(out, topic_ids, &count)) == NULL)
		return OUTCOME_REPLY;

	error = open_transaction(request, in->transactional_id,
							 (ProducerEpoch){in->producer_id, in->producer_epoch}, &id);
	if (error == KAFKA_OK && !in->verify_only)
		error = join(request, id, keys, count);
	set_errors(out, error_for_version(request, error, FIRST_FENCED_VERSION));
	if (error == KAFKA_OK && in->verify_only)
		verify(id, keys, out);
	return transaction_outcome(error);
}

Outcome
handle_add_partitions(Request *request)
{
	if (!request->resumed)
		prepare(request);
	return request_in_steps(
		request, ((AddPartitionsToTxnRequest *) request->body)->transactions.count, add_partitions);
}

Outcome
refuse_add_offsets(Request *request, bool timed_out, const char *message)
{
	((AddOffsetsToTxnResponse *) request->response)->error = KAFKA_TRY_AGAIN;
	return OUTCOME_REPLY;
}

/* The group is checked by TxnOffsetCommit, which names its topics. */
Outcome
handle_add_offsets(Request *request)
{
	AddOffsetsToTxnRequest *body = request->body;
	TransactionalId		   *id;
	KafkaError				error =
		open_transaction(request, body->transactional_id,
						 (ProducerEpoch){body->producer_id, body->producer_epoch}, &id);

	if (error == KAFKA_OK)
		error = join(request, id, &(int64){OFFSETS_KEY}, 1);
	((AddOffsetsToTxnResponse *) request->response)->error =
		error_for_version(request, error, FIRST_FENCED_VERSION);
	return transaction_outcome(error);
}
