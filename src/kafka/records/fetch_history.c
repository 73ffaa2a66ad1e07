/*
 * fetch_history.c
 *	  What a connection's earlier Fetches say about how to answer the next.
 *
 * Not every client varies the order of its partitions, so a busy one could take
 * every response.  Each Fetch therefore begins where the last ran out of room.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "kafka/records/fetch_history.h"
#include "meta/tables.h"

/* Bounds the time for which one request keeps the listener from the others. */
#define MAX_RESPONSE_BYTES (8 * 1024 * 1024)

/* A response of this size stays in the processors' caches, ours and the client's. */
#define NEAR_RESPONSE_BYTES (1024 * 1024)

/* A distant client has one Fetch in flight, and gets responses large enough for this rate. */
#define BYTES_PER_MS ((int64) 256 * 1024)

int
history_response_limit(FetchHistory *history, const Request *request)
{
	const FetchRequest *body = request->body;
	int64				limit = (int64) Max(body->min_bytes, 1) - 1 + NEAR_RESPONSE_BYTES;

	if (history->answered_at != 0)
	{
		Millis turnaround = Max(request->received_at - history->answered_at, 1);

		if (history->least_turnaround == 0 || turnaround < history->least_turnaround)
			history->least_turnaround = turnaround;
		limit = Max(limit, history->least_turnaround * BYTES_PER_MS);
	}
	return (int) Min(limit, Min(body->max_bytes, MAX_RESPONSE_BYTES));
}

static uint32
topic_hash(const FetchTopic *topic)
{
	return topic->name ? name_hash(topic->name) : hash_bytes(topic->id.bytes, sizeof(KafkaUuid));
}

void
history_take_left_out(FetchHistory *history, const FetchRequest *body, int *topic, int *partition)
{
	*topic = *partition = 0;
	for (int t = 0; t < body->topics.count && history->has_left_out; t++)
	{
		const FetchTopic *wanted = &body->topics.items[t];

		if (topic_hash(wanted) != history->left_out_topic)
			continue;
		for (int p = 0; p < wanted->partitions.count; p++)
			if (wanted->partitions.items[p].index == history->left_out_partition)
			{
				*topic = t;
				*partition = p;
			}
	}
	history->has_left_out = false;
}

void
history_note_left_out(FetchHistory *history, const FetchTopic *topic, int partition)
{
	if (history->has_left_out)
		return;
	history->has_left_out = true;
	history->left_out_topic = topic_hash(topic);
	history->left_out_partition = partition;
}
