/*
 * fetch_step.c
 *	  One transaction of a Fetch, which reads some partitions of one topic.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "kafka/process/process.h"
#include "kafka/records/fetch_step.h"
#include "kafka/records/topic_access.h"
#include "read/wakeup.h"

#define LOCKED_PAUSE_MS 200
#define LOCKED_TOPICS	64

/*
 * Topics for which a lock wait has just timed out.  We skip them for a while,
 * or each of their consumers would make the listener wait in turn.
 */
static struct LockedTopic
{
	int32  topic_id;
	Millis until;
} locked_topics[LOCKED_TOPICS];

/* Gives the partitions an answer with no records.  If it has no error, clients simply ask again. */
static void
answer_range(Fetch *fetch, KafkaError error)
{
	for (int p = fetch->first; p < fetch->end; p++)
		fetch->out->partitions.items[p] = (FetchedPartition){
			fetch->in->partitions.items[p].index, error, -1, -1, -1, .preferred_replica = -1};
}

static bool
fetch_range(void *argument)
{
	Fetch	  *fetch = argument;
	Reader	  *reader = NULL;
	Topic	  *topic;
	KafkaError error =
		find_topic_by_name_or_uuid(fetch->in->name, fetch->in->id, TOPIC_READ, &topic);

	if (error == KAFKA_OK)
	{
		const struct LockedTopic *locked = &locked_topics[topic->id % LOCKED_TOPICS];

		/*
		 * Read the count of commits, then take the snapshot, then refresh the
		 * topic.  A commit that the snapshot misses then changes the count,
		 * which wakes this Fetch.
		 */
		if (fetch->count->topic_id != topic->id)
			*fetch->count = (TopicCount){topic->id, wakeup_count(topic->id)};
		PopActiveSnapshot();
		PushActiveSnapshot(GetTransactionSnapshot());
		error = locked->topic_id == topic->id && clock_now() < locked->until
					? KAFKA_BUSY
					: lock_topic(&topic, AccessShareLock);
	}
	fetch->count->blocked |= error == KAFKA_BUSY;
	answer_range(fetch, error == KAFKA_BUSY ? KAFKA_OK : error);
	for (int p = fetch->first; p < fetch->end && error == KAFKA_OK; p++)
	{
		FetchPartition	  in = fetch->in->partitions.items[p];
		FetchedPartition *out = &fetch->out->partitions.items[p];

		if (is_resumed(fetch, out))
		{
			in.offset = fetch->resume_at;
			in.max_bytes -= fetch->earlier_bytes;
		}
		fetch_partition(fetch, topic, &reader, &in, out);
		if (fetch->may_stop && (fetch->stopped_at >= 0 || request_must_pause(fetch->request)))
			fetch->end = p + 1;
	}
	if (reader != NULL)
		reader_close(reader);
	return true;
}

/* Returns NULL, or an error that trying again will not cure. */
static ErrorData *
try_range(Fetch *fetch, int first, int end)
{
	int		   start = fetch->records.buffer->len;
	int		   gap_bytes = fetch->gap_bytes;
	bool	   exhausted = fetch->exhausted;
	ErrorData *error;

	fetch->first = first;
	fetch->end = end;
	fetch->stopped_at = -1;
	error = try_as_client(fetch->request->client, fetch_range, fetch);
	if (error == NULL)
		return NULL;
	fetch->stopped_at = -1;
	patchwork_truncate(&fetch->records, start);
	fetch->gap_bytes = gap_bytes;
	fetch->exhausted = exhausted;
	answer_range(fetch, error_is_retryable(error) ? KAFKA_OK : KAFKA_STORAGE_ERROR);
	if (!error_is_retryable(error))
		return error;
	fetch->count->blocked = true;
	locked_topics[fetch->count->topic_id % LOCKED_TOPICS] =
		(struct LockedTopic){fetch->count->topic_id, clock_now() + LOCKED_PAUSE_MS};
	return NULL;
}

/* Adds what earlier turns have read.  If this turn met an error, the next Fetch will too. */
static void
join_earlier_records(Fetch *fetch, FetchedPartition *out)
{
	out->records.len += fetch->earlier_bytes;
	out->error = KAFKA_OK;
	out->high_watermark = out->last_stable_offset = Max(out->high_watermark, fetch->resume_at);
	fetch->resume_at = -1;
}

void
fetch_step(Fetch *fetch, int end)
{
	static Millis next_complaint;
	int			  first = fetch->request->part;

	fetch->may_stop = true;
	/* One damaged partition must not cost the client the others. */
	if (try_range(fetch, first, end) != NULL)
	{
		fetch->may_stop = false;
		for (int p = first; p < end; p++)
		{
			ErrorData *error = try_range(fetch, p, p + 1);

			if (error != NULL && clock_now() >= next_complaint)
			{
				log_error(error);
				next_complaint = clock_now() + 1000;
			}
		}
	}
	if (fetch->resume_at >= 0)
		join_earlier_records(fetch, &fetch->out->partitions.items[first]);
	for (int p = first; p < fetch->end; p++)
		fetch->failed |= fetch->out->partitions.items[p].error != KAFKA_OK;
	fetch->request->part = fetch->end;
	if (fetch->stopped_at >= 0)
	{
		fetch->resume_at = fetch->stopped_at;
		fetch->earlier_bytes = fetch->out->partitions.items[--fetch->request->part].records.len;
	}
}
