/*
 * fetch.c
 *	  Fetch: stored batches, with Kafka's header put back on them.
 *
 * A request with nothing to send is dropped, with its transactions, and run
 * again when one of its topics has a commit or its time is up.
 */
#include "postgres.h"

#include "kafka/process/process.h"
#include "kafka/records/fetch.h"
#include "kafka/records/fetch_batch.h"
#include "kafka/records/fetch_history.h"
#include "kafka/records/fetch_session.h"
#include "kafka/records/fetch_step.h"
#include "kafka/records/ready_batch.h"

#define MAX_WAIT_MS			(5 * 60 * 1000)
#define MAX_RECHECK_MS		100
#define PARTITIONS_PER_STEP 256

/* The most records in a response when the output budget is tight. */
#define TIGHT_BYTES			  (64 * 1024)
#define TIGHT_BYTES_IF_PROVEN (1024 * 1024)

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
	const char *next = fetch->records.buffer->data;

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
	Assert(next == fetch->records.buffer->data + fetch->records.buffer->len);
	fetch->request->records = &fetch->records;
}

static Fetch *
begin_fetch(Request *request)
{
	FetchRequest *body = request->body;
	Connection	 *connection = request->connection;
	Fetch		 *fetch = palloc(sizeof(Fetch));

	*fetch = (Fetch){request, patchwork_on(scratch_buffer()),
					 history_response_limit(&connection->fetches, request), .resume_at = -1};
	wire_allocate(((FetchResponse *) request->response)->topics, body->topics.count);
	history_take_left_out(&connection->fetches, body, &fetch->first_topic, &fetch->first_partition);
	return fetch;
}

/* During the pause, ready batches may be freed and other requests will use the scratch buffer. */
static Outcome
pause_fetch(Fetch *fetch)
{
	patchwork_fill(&fetch->records, 0);
	if (!fetch->request->resumed)
	{
		StringInfo own = makeStringInfo();

		appendBinaryStringInfo(own, fetch->records.buffer->data, fetch->records.buffer->len);
		fetch->records.buffer = own;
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
	int bytes =
		client_passes_gaps(fetch->request) ? fetch->records.buffer->len : bytes_found(fetch);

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
	ready_batches_trim();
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
