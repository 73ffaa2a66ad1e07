/*
 * topic_partitions.c
 *	  DescribeTopicPartitions: the topics in order of name, a page at a time.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "admin/admin.h"
#include "kafka/cluster/topic_partitions.h"
#include "kafka/topics/metadata.h"
#include "kafka/topics/repeats.h"

/* Kafka's default for max.request.partition.size.limit. */
#define MAX_PAGE_PARTITIONS 2000

typedef struct Listing
{
	List *all_ids; /* if the request names no topic */
	int	  room;	   /* in partitions */
} Listing;

static void
end_page(DescribeTopicPartitionsResponse *response, const char *name, int partition)
{
	response->next = palloc(sizeof(PartitionCursor));
	*response->next = (PartitionCursor){pstrdup(name), partition};
}

static void
add_partitions(Request *request, const Topic *topic, DescribedTopic *out)
{
	const PartitionCursor *cursor = ((DescribeTopicPartitionsRequest *) request->body)->cursor;
	Listing				  *page = request->progress;
	int					   count = advertised_partitions(topic);
	int					   first = 0;

	if (cursor != NULL && strcmp(cursor->topic, topic->name) == 0)
		first = Min(cursor->partition, count);
	out->id = topic_uuid(topic);
	out->operations = topic_operations(topic);
	wire_allocate(out->partitions, Min(count - first, page->room));
	for (int i = 0; i < out->partitions.count; i++)
	{
		MetadataPartition placed = place_partition(topic, first + i);

		out->partitions.items[i] = (DescribedPartition){
			placed.error,
			placed.index,
			placed.leader,
			placed.leader_epoch,
			{placed.replicas.items, placed.replicas.count},
			{placed.in_sync_replicas.items, placed.in_sync_replicas.count},
			.offline_replicas = {placed.offline_replicas.items, placed.offline_replicas.count}};
	}
	page->room -= out->partitions.count;
	if (first + out->partitions.count < count)
		end_page(request->response, topic->name, first + out->partitions.count);
}

static void
add_topic(Request *request, const char *name)
{
	const PartitionCursor *cursor = ((DescribeTopicPartitionsRequest *) request->body)->cursor;
	DescribeTopicPartitionsResponse *response = request->response;
	DescribedTopic					*out;
	Topic							*topic;

	if (cursor != NULL && strcmp(name, cursor->topic) < 0)
		return;
	if (((Listing *) request->progress)->room == 0)
	{
		end_page(response, name, 0);
		return;
	}
	out = &response->topics.items[response->topics.count++];
	*out = (DescribedTopic){KAFKA_INVALID_TOPIC, pstrdup(name), .operations = OPERATIONS_OMITTED};
	if (topic_name_is_valid(name))
		out->error = find_topic(name, TOPIC_DESCRIBE, &topic);
	if (out->error == KAFKA_OK)
		add_partitions(request, topic, out);
}

static Outcome
describe_item(Request *request, int item)
{
	const Named *names = ((DescribeTopicPartitionsRequest *) request->body)->topics.items;
	Listing		*page = request->progress;
	const Topic *topic;

	if (((DescribeTopicPartitionsResponse *) request->response)->next != NULL)
		return OUTCOME_REPLY;
	if (page->all_ids == NIL)
	{
		if (item == 0 || strcmp(names[item - 1].name, names[item].name) != 0)
			add_topic(request, names[item].name);
		return OUTCOME_REPLY;
	}
	topic = topic_find_by_id(list_nth_int(page->all_ids, item));
	if (topic != NULL && topic_allows(topic, GetUserId(), TOPIC_DESCRIBE))
		add_topic(request, topic->name);
	return OUTCOME_REPLY;
}

static bool
has_valid_cursor(const DescribeTopicPartitionsRequest *body)
{
	bool is_listed = body->topics.count == 0;

	if (body->cursor == NULL)
		return true;
	wire_foreach (Named, topic, body->topics)
		is_listed |= strcmp(topic->name, body->cursor->topic) == 0;
	return is_listed && body->cursor->partition >= 0;
}

Outcome
handle_describe_topic_partitions(Request *request)
{
	DescribeTopicPartitionsRequest	*body = request->body;
	DescribeTopicPartitionsResponse *response = request->response;
	Listing							*page = request->progress;

	if (!request->resumed && !has_valid_cursor(body))
	{
		wire_allocate(response->topics, body->topics.count);
		for (int t = 0; t < body->topics.count; t++)
			response->topics.items[t] =
				(DescribedTopic){KAFKA_INVALID_REQUEST, body->topics.items[t].name,
								 .operations = OPERATIONS_OMITTED};
		return OUTCOME_REPLY;
	}
	if (!request->resumed)
	{
		request->progress = page = palloc0(sizeof(Listing));
		page->room = Max(1, Min(body->limit, MAX_PAGE_PARTITIONS));
		if (body->topics.count == 0)
			page->all_ids = topic_list_ids();
		else
			qsort(body->topics.items, body->topics.count, sizeof(Named), compare_leading_names);
		response->topics.items =
			palloc((body->topics.count + list_length(page->all_ids)) * sizeof(DescribedTopic));
	}
	return request_in_steps(request, body->topics.count + list_length(page->all_ids),
							describe_item);
}
