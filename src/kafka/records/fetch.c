/*
 * fetch.c
 *	  Fetch: stored batches, with Kafka's header put back on them.
 *
 * A request with nothing to send is dropped, with its transactions, and run
 * again when one of its topics has a commit or its time is up.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "kafka/process/process.h"
#include "kafka/records/fetch.h"
#include "kafka/records/fetch_batch.h"
#include "kafka/records/fetch_history.h"
#include "kafka/records/fetch_session.h"
#include "kafka/records/topic_access.h"
#include "read/offset_search.h"
#include "read/wakeup.h"
#include "store/tail.h"

#define MAX_WAIT_MS			(5 * 60 * 1000)
#define MAX_RECHECK_MS		100
#define LOCKED_PAUSE_MS		200
#define KNOWN_ENDS			32768
#define LOCKED_TOPICS		64
#define PARTITIONS_PER_STEP 256

/* The most records in a response when the output budget has no room, and when it is tight. */
#define CRAMPED_BYTES		  (FREE_BUFFER_BYTES / 2)
#define TIGHT_BYTES			  (64 * 1024)
#define TIGHT_BYTES_IF_PROVEN (1024 * 1024)

typedef struct Fetch
{
	Request	  *request;
	StringInfo records; /* of all partitions, in order */
	int		   max_bytes;
	int		   gap_bytes; /* of what among them only takes the client past a gap */
	bool	   failed;	  /* some partition has an error */
	bool	   full;	  /* a byte limit left records out */
	bool	   exhausted; /* that limit was the whole response's */

	/* We begin at this place in the request, and wrap round to the partitions before it. */
	int first_topic;
	int first_partition;

	/* A turn can end within a partition, as when its pages must come from disk. */
	bool  may_stop;
	int64 stopped_at;	 /* the offset at which the current transaction did so, or -1 */
	int64 resume_at;	 /* the same for the last turn */
	int64 sent_to;		 /* where that partition's last batch in "records" ends */
	int	  earlier_bytes; /* what that partition already has in "records" */

	/* What the current transaction is to read.  It lowers "end" if it stops early. */
	FetchTopic	 *in;
	FetchedTopic *out;
	int			  first;
	int			  end;
	TopicCount	 *count;
} Fetch;

/* High watermarks that we have seen, which spare an idle partition any look-up. */
static struct KnownEnd
{
	Oid	  relid;
	int	  partition;
	int64 high_watermark;
} known_ends[KNOWN_ENDS];

/*
 * Topics for which a lock wait has just timed out.  We skip them for a while,
 * or each of their consumers would make the listener wait in turn.
 */
static struct LockedTopic
{
	int32  topic_id;
	Millis until;
} locked_topics[LOCKED_TOPICS];

/* Records, as opposed to gaps. */
static int
bytes_found(const Fetch *fetch)
{
	return fetch->records->len - fetch->gap_bytes;
}

/* Whether an earlier turn has read some of this partition. */
static bool
is_resumed(const Fetch *fetch, const FetchedPartition *out)
{
	return fetch->resume_at >= 0 && out == &fetch->out->partitions.items[fetch->request->part];
}

/*
 * If our own limit left a partition out, the next Fetch begins with it.  If the
 * client's limit did, the order is the client's business, as with Kafka, unless
 * it has a session and so gives no order.
 */
static void
note_left_out(Fetch *fetch, int partition)
{
	const FetchRequest *body = fetch->request->body;

	if (fetch->max_bytes < body->max_bytes || body->session_epoch >= 0)
		history_note_left_out(&fetch->request->connection->fetches, fetch->in, partition);
}

/* How far a partition has been read. */
typedef struct Reach
{
	int64 read_to;
	int64 sent_to; /* lower if the last batches were empty */
	bool  full;	   /* a byte limit left records out */
} Reach;

/*
 * Appends batches to the response.  Returns false if the request must pause or
 * wait for room.  An aborted or compacted batch is passed over, as the next
 * record takes the client past it.
 */
static bool
append_batches(Fetch *fetch, Reader *reader, int64 limit, Reach *reach, FetchedPartition *out)
{
	StringInfo records = fetch->records;
	int64	   from = reach->read_to;
	int		   start = records->len;

	while (!reach->full && reader_next_batch(reader, true))
	{
		int	 before = records->len;
		int	 size = reader->batch.records.len;
		bool is_first = bytes_found(fetch) == 0;

		/* The response's first batch goes whatever its size, or the client would be stuck. */
		if ((reach->full = !is_first && before + KAFKA_BATCH_HEADER_SIZE + size > limit))
			break;
		if (fetch->request->cramped && is_first && size > CRAMPED_BYTES)
			fetch->request->needs_room = true;
		if (fetch->request->needs_room)
			return false;
		if (reach->read_to > from && fetch->may_stop && request_must_pause(fetch->request))
		{
			fetch->stopped_at = reach->read_to;
			fetch->sent_to = reach->sent_to;
			return false;
		}
		if (reader->batch.count > 0)
		{
			append_batch(records, fetch->request, reader);
			if (records->len == start)
				out->error = KAFKA_UNSUPPORTED_COMPRESSION_TYPE;
			if ((reach->full = records->len == before || (!is_first && records->len > limit)))
			{
				records->len = before;
				break;
			}
			reach->sent_to = reader->position;
		}
		reach->read_to = reader->position;
	}
	return true;
}

/*
 * Finding the high watermark costs more than reading a few batches.  We know it
 * already if we read to the end, or if nothing has been written since we last
 * saw it.
 */
static int64
find_end(Fetch *fetch, Reader *reader, int64 known_end, const FetchPartition *in, Reach reach)
{
	bool  blocked = !reach.full && TransactionIdIsValid(reader->blocker);
	int64 end;

	fetch->count->blocked |= blocked;
	if (!reach.full && (reach.read_to > in->offset || (reach.read_to == known_end && blocked)))
		return reach.read_to;
	if (reach.full && in->offset <= known_end && !tail_reaches(reader->topic, in->index, known_end))
		return known_end;
	end = high_watermark(reader, in->index);
	fetch->count->blocked |= TransactionIdIsValid(reader->blocker);
	return end;
}

/*
 * Appends a partition's batches to the response, and returns its high
 * watermark.  "known_end" is a high watermark that we saw earlier, or -1.
 */
static int64
read_batches(Fetch *fetch, Reader *reader, int64 known_end, const FetchPartition *in,
			 FetchedPartition *out)
{
	StringInfo records = fetch->records;
	int		   start = records->len;
	int64	   limit = Min((int64) start + in->max_bytes, fetch->max_bytes);
	int64	   end;
	Reach	   reach = {in->offset, is_resumed(fetch, out) ? fetch->sent_to : in->offset};

	reach.full =
		fetch->exhausted || (bytes_found(fetch) > 0 && start + KAFKA_BATCH_HEADER_SIZE > limit);
	if (in->offset <= known_end || is_resumed(fetch, out))
		reader_resume(reader, in->index, in->offset, END_OF_LOG);
	else
		reader_seek(reader, in->index, in->offset, END_OF_LOG);
	if (!append_batches(fetch, reader, limit, &reach, out))
		return known_end;
	if (reach.full && records->len == start && !is_resumed(fetch, out) && out->error == KAFKA_OK &&
		limit == fetch->max_bytes)
		note_left_out(fetch, in->index);
	fetch->full |= reach.full;
	fetch->exhausted |= reach.full && limit == fetch->max_bytes && records->len > limit / 2;

	end = find_end(fetch, reader, known_end, in, reach);
	if (in->offset > end && in->offset > end_offset(reader, in->index))
		out->error = KAFKA_OFFSET_OUT_OF_RANGE;
	else if (!reach.full && reach.sent_to < end && records->len <= Max(fetch->max_bytes, 0))
	{
		int before = records->len;

		append_gap(records, fetch->request, reach.sent_to, end);
		fetch->gap_bytes += records->len - before;
	}
	return end;
}

static void
fetch_partition(Fetch *fetch, const Topic *topic, Reader **reader, const FetchPartition *in,
				FetchedPartition *out)
{
	struct KnownEnd *known = &known_ends[(topic->relid * 257 + in->index) % KNOWN_ENDS];
	int				 start = fetch->records->len;

	out->error = check_partition(topic, in->index, in->current_leader_epoch);
	if (out->error != KAFKA_OK)
		return;
	out->start_offset = topic->layout.start_offsets[in->index];
	if (in->offset < out->start_offset)
	{
		out->error = KAFKA_OFFSET_OUT_OF_RANGE;
		return;
	}
	if (known->relid != topic->relid || known->partition != in->index)
		*known = (struct KnownEnd){topic->relid, in->index, -1};
	if (known->high_watermark != in->offset || tail_reaches(topic, in->index, in->offset))
	{
		if (*reader == NULL)
			*reader = reader_open(topic, GetActiveSnapshot());
		/* A resize has just made the partition, and our snapshot is older. */
		if (in->index >= (*reader)->layout->width)
		{
			fetch->count->blocked = true;
			return;
		}
		known->high_watermark = read_batches(fetch, *reader, known->high_watermark, in, out);
	}
	out->high_watermark = out->last_stable_offset = known->high_watermark;
	out->records.len = fetch->records->len - start;
}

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
	int		   start = fetch->records->len;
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
	fetch->records->len = start;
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

/* Reads partitions from request->part on, and moves that past those that are complete. */
static void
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

/*
 * A stretch is a run of one topic's partitions.  If we begin in the middle of a
 * topic, that topic has two: the first and the last.
 */
static int
count_stretches(const Fetch *fetch)
{
	return ((FetchRequest *) fetch->request->body)->topics.count + (fetch->first_partition > 0);
}

static void
choose_stretch(Fetch *fetch, int stretch, int *first, int *end)
{
	FetchRequest *body = fetch->request->body;
	int			  topic = (fetch->first_topic + stretch) % body->topics.count;

	fetch->in = &body->topics.items[topic];
	fetch->out = &((FetchResponse *) fetch->request->response)->topics.items[topic];
	fetch->count = &fetch->request->connection->awaited_topics[topic];
	*first = stretch == 0 ? fetch->first_partition : 0;
	*end = stretch == body->topics.count ? fetch->first_partition : fetch->in->partitions.count;
}

static Outcome
fetch_stretch(Request *request, int stretch)
{
	Fetch *fetch = request->progress;
	int	   first;
	int	   end;

	choose_stretch(fetch, stretch, &first, &end);
	fetch->out->name = fetch->in->name;
	fetch->out->id = fetch->in->id;
	wire_allocate_once(fetch->out->partitions, fetch->in->partitions.count);
	request->part = Max(first, request->part);
	do
		fetch_step(fetch, Min(end, request->part + PARTITIONS_PER_STEP));
	while (request->part < end && !request_must_pause(request));
	return request->part < end ? OUTCOME_PAUSE : OUTCOME_REPLY;
}

/* Points each partition at its records.  This comes last, as the buffer moves when it grows. */
static void
point_at_records(Fetch *fetch)
{
	const char *next = fetch->records->data;

	for (int stretch = 0; stretch < count_stretches(fetch); stretch++)
	{
		int first;
		int end;

		choose_stretch(fetch, stretch, &first, &end);
		for (int p = first; p < end; p++)
		{
			fetch->out->partitions.items[p].records.data = next;
			next += fetch->out->partitions.items[p].records.len;
		}
	}
	Assert(next == fetch->records->data + fetch->records->len);
}

static Fetch *
begin_fetch(Request *request)
{
	FetchRequest *body = request->body;
	Connection	 *connection = request->connection;
	Fetch		 *fetch = palloc(sizeof(Fetch));

	*fetch = (Fetch){request, scratch_buffer(),
					 history_response_limit(&connection->fetches, request), .resume_at = -1};
	wire_allocate(((FetchResponse *) request->response)->topics, body->topics.count);
	history_take_left_out(&connection->fetches, body, &fetch->first_topic, &fetch->first_partition);
	return fetch;
}

/* Other requests will use the scratch buffer during the pause, so the records move out of it. */
static Outcome
pause_fetch(Fetch *fetch)
{
	if (!fetch->request->resumed)
	{
		StringInfo own = makeStringInfo();

		appendBinaryStringInfo(own, fetch->records->data, fetch->records->len);
		fetch->records = own;
	}
	return OUTCOME_PAUSE;
}

static bool
is_blocked(const Connection *connection)
{
	for (int i = 0; i < connection->nawaited_topics; i++)
		if (connection->awaited_topics[i].blocked)
			return true;
	return false;
}

/* A client that stays before a gap would ask again without a pause, so for it a gap is nothing. */
static bool
has_enough(const Fetch *fetch)
{
	int bytes = client_passes_gaps(fetch->request) ? fetch->records->len : bytes_found(fetch);

	return bytes >= ((FetchRequest *) fetch->request->body)->min_bytes || fetch->failed ||
		   fetch->full || fetch->request->connection->nawaited_topics == 0;
}

static Outcome
wait_for_more(const Fetch *fetch, Millis deadline)
{
	Request *request = fetch->request;
	Millis	 now = clock_now();
	Millis	 pause = 1 + (now - request->received_at) / 2;

	request->retry_at = deadline;
	if (bytes_found(fetch) > 0)
	{
		/*
		 * There are records, but fewer than min_bytes.  Reading them again at
		 * every commit would take quadratic time, so we look again after ever
		 * longer pauses instead.
		 */
		request->connection->nawaited_topics = 0;
		request->retry_at = Min(deadline, now + pause);
	}
	else if (is_blocked(request->connection))
		request->retry_at = Min(deadline, now + Min(pause, MAX_RECHECK_MS));
	return OUTCOME_RETRY;
}

/* While memory is short, responses are small, so that a client which never reads holds little. */
static int
affordable_bytes(const Request *request)
{
	if (request->cramped)
		return CRAMPED_BYTES;
	if (!budget_is_tight(BUDGET_OUTPUT))
		return PG_INT32_MAX;
	return request->connection->out_share.proven ? TIGHT_BYTES_IF_PROVEN : TIGHT_BYTES;
}

Outcome
handle_fetch(Request *request)
{
	FetchRequest  *body = request->body;
	FetchResponse *response = request->response;
	Millis		   deadline = request->received_at + Min(body->max_wait_ms, MAX_WAIT_MS);
	Fetch		  *fetch;

	if (!request->resumed && (response->error = fetch_session_begin(request)) != KAFKA_OK)
		return OUTCOME_REPLY;
	if (!request->resumed)
		request->progress = begin_fetch(request);
	fetch = request->progress;
	fetch->max_bytes = Min(fetch->max_bytes, affordable_bytes(request));
	if (request_in_steps(request, count_stretches(fetch), fetch_stretch) == OUTCOME_PAUSE)
		return pause_fetch(fetch);
	fetch_session_note(request);
	if (!has_enough(fetch) && !request->needs_room && clock_now() < deadline)
		return wait_for_more(fetch, deadline);

	if (!request->needs_room)
		request->connection->fetches.answered_at = clock_now();
	point_at_records(fetch);
	fetch_session_answer(request);
	return OUTCOME_REPLY;
}
