/*
 * describe_transactions.c
 *	  ListTransactions, DescribeTransactions and DescribeProducers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "kafka/coordinator/re2_syntax.h"
#include "kafka/coordinator/topic_pattern.h"
#include "kafka/process/encoding.h"
#include "kafka/records/topic_access.h"
#include "kafka/records/transactional_produce.h"
#include "kafka/transactions/describe_transactions.h"
#include "meta/query.h"
#include "util/millis.h"

#define MAX_PATTERN_BYTES 1000
#define MAX_MATCHING_MS	  10000
#define MAX_ANSWER_BYTES  ((Size) 128 * 1024 * 1024)

/* All that Kafka has.  Ours come first, in the order of KafkaTransactionState. */
static const char *const state_names[] = {
	"Empty",		 "Ongoing",		 "CompleteCommit",	  "CompleteAbort",
	"PrepareCommit", "PrepareAbort", "PrepareEpochFence", "Dead"};

static Outcome
answer_as_client(Request *request, TransactionBody body)
{
	ErrorData *error = try_as_client(request->client, body, request);

	if (error == NULL)
		return OUTCOME_REPLY;
	log_error(error);
	return OUTCOME_CLOSE;
}

/* Returns the wanted states as bits, and lists the names that are no state's. */
static int
read_state_filter(const ListTransactionsRequest *body, ListTransactionsResponse *response)
{
	int wanted = body->states.count > 0 ? 0 : -1;

	response->unknown_states.items = palloc(body->states.count * sizeof(Word));
	wire_foreach (Word, name, body->states)
	{
		int state = 0;

		while (state < lengthof(state_names) && strcmp(state_names[state], name->value) != 0)
			state++;
		if (state < lengthof(state_names))
			wanted |= 1 << state;
		else
			response->unknown_states.items[response->unknown_states.count++] = *name;
	}
	return wanted;
}

/* Returns false if the pattern is invalid or too costly. */
static bool
keep_matching(const char *re2, List **ids)
{
	Millis		give_up_at = clock_now() + MAX_MATCHING_MS;
	const char *ours = NULL;
	List	   *names = NIL;
	List	   *matches = NIL;
	List	   *kept = NIL;
	text	   *pattern;
	ListCell   *cell;

	if (strlen(re2) <= MAX_PATTERN_BYTES)
		ours = translate_re2(re2, true, &(const char *){NULL});
	if (ours == NULL || (ours = database_string(ours)) == NULL)
		return false;
	pattern = cstring_to_text(ours);
	foreach (cell, *ids)
		names = lappend(names, unconstify(char *, ((TransactionalId *) lfirst(cell))->name));
	for (int first = 0; first <= list_length(names); first += NAMES_PER_MATCH)
	{
		if (!pattern_match(pattern, names, first, &matches) || clock_now() > give_up_at)
			return false;
	}
	foreach (cell, *ids)
	{
		if (list_length(kept) < list_length(matches) &&
			list_nth(matches, list_length(kept)) == ((TransactionalId *) lfirst(cell))->name)
			kept = lappend(kept, lfirst(cell));
	}
	*ids = kept;
	return true;
}

static bool
passes_filters(const ListTransactionsRequest *body, const TransactionalId *id)
{
	if (body->longer_than_ms >= 0 && id->began != 0 &&
		(GetCurrentTimestamp() - id->began) / 1000 <= body->longer_than_ms)
		return false;
	wire_foreach (Int64Item, producer_id, body->producer_ids)
		if (producer_id->value == id->current.producer_id)
			return true;
	return body->producer_ids.count == 0;
}

static bool
list_transactions(void *argument)
{
	ListTransactionsRequest	 *body = ((Request *) argument)->body;
	ListTransactionsResponse *response = ((Request *) argument)->response;
	int						  states = read_state_filter(body, response);
	List					 *found = NIL;

	for (TransactionalId *id = transactional_id_before(NULL); id != NULL;
		 id = transactional_id_before(id->name))
	{
		CHECK_FOR_INTERRUPTS();
		if (has_privs_of_role(GetUserId(), id->owner) && (states & 1 << id->state) &&
			passes_filters(body, id))
			found = lappend(found, id);
	}
	if (body->pattern != NULL && body->pattern[0] != '\0' && !keep_matching(body->pattern, &found))
	{
		*response = (ListTransactionsResponse){.error = KAFKA_INVALID_REGULAR_EXPRESSION};
		return true;
	}
	wire_allocate(response->transactions, list_length(found));
	wire_foreach (ListedTransaction, out, response->transactions)
	{
		const TransactionalId *id = llast(found);

		*out = (ListedTransaction){client_string(id->name), id->current.producer_id,
								   state_names[id->state]};
		found = list_delete_last(found);
	}
	return true;
}

Outcome
handle_list_transactions(Request *request)
{
	return answer_as_client(request, list_transactions);
}

/* A small request that repeats a name must not get a boundless answer. */
static void
check_size(void)
{
	if (MemoryContextMemAllocated(CurrentMemoryContext, true) > MAX_ANSWER_BYTES)
		elog(ERROR, "Kafka response is too large");
}

static Datum
column(HeapTuple row, TupleDesc desc, int number)
{
	bool isnull;

	return heap_getattr(row, number, desc, &isnull);
}

/* A row has a topic's id and its partitions, and also the number of rows. */
static void
describe_topic(HeapTuple row, TupleDesc desc, void *context)
{
	DescribedTransaction *out = context;
	const Topic			 *topic = topic_find_by_id(DatumGetInt32(column(row, desc, 1)));
	int					  count = array_count(column(row, desc, 2));
	const int64			 *partitions = int64_array_values(column(row, desc, 2), count);
	TopicPartitions		 *described;

	if (topic == NULL || !topic_allows(topic, GetUserId(), TOPIC_DESCRIBE))
		return;
	if (out->topics.items == NULL)
		out->topics.items = palloc(DatumGetInt64(column(row, desc, 3)) * sizeof(TopicPartitions));
	described = &out->topics.items[out->topics.count++];
	described->name = pstrdup(topic->name);
	wire_allocate(described->partitions, count);
	for (int p = 0; p < count; p++)
		described->partitions.items[p].value = (int32) partitions[p];
}

static KafkaError
describe_transaction(DescribedTransaction *out)
{
	const char			  *name = transactional_id_in_database(out->transactional_id);
	const TransactionalId *id = name != NULL ? transactional_id_find(name) : NULL;

	if (id == NULL)
		return out->transactional_id[0] ? KAFKA_TRANSACTIONAL_ID_NOT_FOUND : KAFKA_INVALID_REQUEST;
	if (!has_privs_of_role(GetUserId(), id->owner))
		return KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED;
	out->state = state_names[id->state];
	out->timeout_ms = id->timeout_ms;
	out->start_time = id->began != 0 ? timestamp_to_millis(id->began) : -1;
	out->producer_id = id->current.producer_id;
	out->producer_epoch = id->current.epoch;
	if (id->state == TRANSACTION_OPEN)
		catalog_query("SELECT topic_id, array_agg(partition ORDER BY partition), count(*) OVER ()"
					  " FROM (SELECT (key >> 32)::int, key & 2147483647 FROM unnest($1) AS key"
					  "  UNION SELECT topic_id, partition FROM topics_data.uncommitted_batch"
					  "  WHERE producer_id = $2 AND began = $3) AS p (topic_id, partition)"
					  " GROUP BY topic_id ORDER BY topic_id",
					  SQL_ARGS(INT8S_ARG(id->partitions, id->npartitions),
							   INT8_ARG(id->current.producer_id), INT8_ARG(id->began)),
					  describe_topic, out);
	return KAFKA_OK;
}

/* A transaction for each id, so that what it has read is freed. */
static bool
describe_next_transaction(void *argument)
{
	Request				 *request = argument;
	DescribedTransaction *out =
		&((DescribeTransactionsResponse *) request->response)->transactions.items[request->item];

	out->transactional_id = ((DescribeTransactionsRequest *) request->body)
								->transactional_ids.items[request->item]
								.value;
	out->error = describe_transaction(out);
	check_size();
	return true;
}

static Outcome
answer_each(Request *request, int count, TransactionBody body)
{
	for (request->item = 0; request->item < count; request->item++)
	{
		if (answer_as_client(request, body) != OUTCOME_REPLY)
			return OUTCOME_CLOSE;
	}
	return OUTCOME_REPLY;
}

Outcome
handle_describe_transactions(Request *request)
{
	int count = ((DescribeTransactionsRequest *) request->body)->transactional_ids.count;

	wire_allocate(((DescribeTransactionsResponse *) request->response)->transactions, count);
	return answer_each(request, count, describe_next_transaction);
}

/* The context has a list for each partition of the topic. */
static void
collect_producer(HeapTuple row, TupleDesc desc, void *context)
{
	List		  **producers = &((List **) context)[DatumGetInt32(column(row, desc, 1))];
	ActiveProducer *producer = palloc(sizeof(ActiveProducer));

	*producer = (ActiveProducer){
		.producer_id = DatumGetInt64(column(row, desc, 2)),
		.producer_epoch = DatumGetInt16(column(row, desc, 3)),
		.last_sequence = (int32) DatumGetInt64(column(row, desc, 4)),
		.last_timestamp = timestamp_to_millis(DatumGetTimestampTz(column(row, desc, 5))),
		.coordinator_epoch = -1,
		.transaction_start_offset = DatumGetInt64(column(row, desc, 6)),
	};
	*producers = lappend(*producers, producer);
}

static List **
producers_by_partition(const Topic *topic)
{
	List **producers = palloc0(topic->layout.width * sizeof(List *));

	catalog_query("SELECT partition, producer_id, epoch, batches[cardinality(batches) - 1],"
				  " written_at, coalesce(first_offset, -1)"
				  " FROM (SELECT DISTINCT ON (producer_id, partition) *"
				  "  FROM topics_data.kafka_producer WHERE topic_id = $1 AND partition < $2"
				  "  ORDER BY producer_id, partition, version DESC) AS newest"
				  " LEFT JOIN (SELECT producer_id, partition, min(base_offset) AS first_offset"
				  "  FROM topics_data.uncommitted_batch"
				  "  WHERE topic_id = $1 AND transactional_id IS NOT NULL"
				  "  GROUP BY producer_id, partition) AS open USING (producer_id, partition)",
				  SQL_ARGS(INT4_ARG(topic->id), INT4_ARG(topic->layout.width)), collect_producer,
				  producers);
	return producers;
}

static bool
describe_next_topic(void *argument)
{
	Request				  *request = argument;
	const TopicPartitions *in =
		&((DescribeProducersRequest *) request->body)->topics.items[request->item];
	TopicProducers *out =
		&((DescribeProducersResponse *) request->response)->topics.items[request->item];
	Topic	  *topic;
	KafkaError error = find_topic(in->name, TOPIC_READ, &topic);
	List	 **producers = error == KAFKA_OK ? producers_by_partition(topic) : NULL;

	out->name = in->name;
	wire_allocate(out->partitions, in->partitions.count);
	for (int p = 0; p < in->partitions.count; p++)
	{
		PartitionProducers *result = &out->partitions.items[p];

		result->index = in->partitions.items[p].value;
		result->error = producers == NULL ? error : check_partition(topic, result->index, -1);
		if (producers == NULL || result->error != KAFKA_OK)
			continue;
		wire_allocate(result->producers, list_length(producers[result->index]));
		for (int i = 0; i < result->producers.count; i++)
			result->producers.items[i] = *(ActiveProducer *) list_nth(producers[result->index], i);
		check_size();
	}
	return true;
}

Outcome
handle_describe_producers(Request *request)
{
	int count = ((DescribeProducersRequest *) request->body)->topics.count;

	wire_allocate(((DescribeProducersResponse *) request->response)->topics, count);
	return answer_each(request, count, describe_next_topic);
}
