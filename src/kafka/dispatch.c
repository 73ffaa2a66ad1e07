/*
 * dispatch.c
 *	  Takes a connection's requests, in order, to their handlers.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "kafka/auth/without_sasl.h"
#include "kafka/cluster_routes.h"
#include "kafka/dispatch.h"
#include "kafka/process/registry.h"
#include "kafka/process/settings.h"
#include "kafka/routes.h"
#include "kafka/server/buffers.h"
#include "kafka/server/pool.h"
#include "kafka/server/reply.h"
#include "kafka/server/socket_io.h"

/* Limits that keep one connection from taking the listener's time or memory. */
#define REQUESTS_PER_TURN	 64
#define MAX_PAUSED_BYTES	 ((Size) 256 * 1024 * 1024)
#define MAX_UNANSWERED		 256
#define MAX_UNANSWERED_BYTES (8 * 1024 * 1024)

/* Turns get shorter as the lines grow, so that everyone in them has one within about this. */
#define ALL_TURNS_MS 100

/* What a request may be, and may hold while paused, if the output budget has no room. */
#define MAX_CRAMPED_REQUEST_BYTES 4096
#define MAX_CRAMPED_PAUSED_BYTES  ((Size) 256 * 1024)

#define LOCK_RETRY_MS	 100
#define LOCK_PATIENCE_MS 30000

typedef struct Call
{
	Request *request;
	Outcome	 outcome;
} Call;

static bool
call_handler(void *argument)
{
	Call *call = argument;

	call->outcome = routes[call->request->header.key].in_listener(call->request);

	/* The listener must not write, or its commit could wait for the disk or a standby. */
	Assert(!TransactionIdIsValid(GetTopTransactionIdIfAny()));
	return true;
}

static Outcome
run_in_listener(Request *request)
{
	const Route *route = &routes[request->header.key];
	Call		 call = {request};
	ErrorData	*error;

	request->retry_at = clock_now() + LOCK_RETRY_MS;
	if (route_in_cluster(request, &call.outcome))
		return call.outcome;
	if (route->in_listener == NULL)
		return OUTCOME_FORWARD;
	if (route->no_transaction)
		return route->in_listener(request);

	error = route->before_login ? try_transaction(call_handler, &call)
								: try_as_client(request->client, call_handler, &call);
	if (error != NULL && !error_is_retryable(error))
	{
		log_error(error);
		return OUTCOME_CLOSE;
	}
	if (error != NULL)
		call.outcome = OUTCOME_RETRY;
	if (call.outcome == OUTCOME_RETRY && clock_now() > request->received_at + LOCK_PATIENCE_MS)
		connection_close(request->connection, "its request waited too long for a lock");
	return call.outcome;
}

static void
forward(Connection *connection, Bytes frame, ApiKey key, bool relayed)
{
	JobHeader job = {.kind = connection->bare_tokens ? JOB_BARE_TOKEN : JOB_REQUEST,
					 .sender = connection->id,
					 .client = connection->client,
					 .received_at = connection->first_seen_at,
					 .cost = connection->job_cost,
					 .relayed = relayed,
					 .news = connection->news};
	Pool	  pool = relayed ? relay_pool(key) : routes[key].pool;
	Worker	 *worker = connection->unanswered > 0 ? connection->worker : pool_choose(pool);

	/* Only Produce requests overlap, and one worker keeps them in order. */
	Assert(connection->unanswered == 0 || (key == API_Produce && worker != NULL));
	Assert(routes[key].in_worker != NULL || relayed);
	if (worker == NULL || !(key == API_Produce ? pool_send_frame(worker, &job, connection)
											   : pool_send(worker, &job, frame)))
	{
		connection_await(connection, AWAIT_WORKER, clock_now() + WORKER_RETRY_MS);
		return;
	}
	connection->worker = worker;
	connection->unanswered++;
	connection->unanswered_bytes += frame.len;
	connection->first_is_out = key != API_Produce;
	connection->has_produced |= key == API_Produce;
}

/* Returns NULL if the connection had to be closed, or its login must wait. */
static Request *
begin_request(Connection *connection, Bytes frame)
{
	Request	   *request = palloc(sizeof(Request));
	const char *problem;

	*request = (Request){.connection = connection,
						 .approved = connection->first_approved,
						 .received_at = connection->first_seen_at};
	problem = request_parse(request, frame, connection->bare_tokens);
	if (problem != NULL)
	{
		connection_close(connection,
						 psprintf("could not read a request with API key %d, version %d: %s",
								  request->header.key, request->header.version, problem));
		return NULL;
	}
	if (!routes[request->header.key].before_login && !OidIsValid(connection->client.role) &&
		!login_without_sasl(connection))
		return NULL;
	request->client = connection->client;
	request->cramped =
		routes[request->header.key].repeatable && !share_could_grow(&connection->out_share);
	return request;
}

static void
pause_request(Request *request)
{
	if (MemoryContextMemAllocated(CurrentMemoryContext, true) > MAX_PAUSED_BYTES)
		elog(ERROR, "Kafka response is too large");
	request->resumed = true;
	request->header.client_id = NULL_BYTES; /* the frame may move */
	request->connection->paused = request;
	connection_await(request->connection, AWAIT_TIME, 0);
}

/* Whether a request that began without room in the budget has turned out to need some. */
static bool
has_outgrown(const Request *request, Outcome outcome)
{
	StringInfoData response;

	if (request->needs_room)
		return true;
	if (outcome == OUTCOME_PAUSE)
		return MemoryContextMemAllocated(CurrentMemoryContext, true) > MAX_CRAMPED_PAUSED_BYTES;
	initStringInfo(&response);
	request_write_response(request, outcome, &response);
	return unread(&request->connection->out) + response.len >= FREE_BUFFER_BYTES;
}

static void
dispatch(Connection *connection, Bytes frame, Millis turn_ends_at)
{
	Request *request = connection->paused ? connection->paused : begin_request(connection, frame);
	Outcome	 outcome;

	if (request == NULL)
		return;
	connection->paused = NULL;
	request->pause_at = turn_ends_at;
	outcome = run_in_listener(request);
	Assert(outcome != OUTCOME_APPROVED);
	if (request->cramped && has_outgrown(request, outcome))
		connection->first_needs_room = true;
	else if (outcome == OUTCOME_FORWARD)
		forward(connection, request->substitute.len > 0 ? request->substitute : frame,
				request->header.key, request->relayed);
	else if (outcome == OUTCOME_PAUSE)
		pause_request(request);
	else if (outcome == OUTCOME_RETRY)
		connection_await(connection, request->header.key == API_Fetch ? AWAIT_RECORDS : AWAIT_TIME,
						 request->retry_at);
	else if (outcome != OUTCOME_HELD)
	{
		Patchwork out = patchwork_on(connection_output(connection));

		request_lend_response(request, outcome, &out);
		connection_transmit_borrowed(connection, &out);
		connection_apply_outcome(connection, outcome);
		connection_consume(connection);
	}
}

/* An error outside a transaction, such as a lack of memory, costs only this connection. */
static void
dispatch_guarded(Connection *connection, Bytes frame, Millis turn_ends_at)
{
	static MemoryContext shared;
	MemoryContext		 context;
	MemoryContext		 previous;

	if (shared == NULL)
		shared = AllocSetContextCreate(TopMemoryContext, "Kafka request", (Size) 64 * 1024,
									   (Size) 64 * 1024, (Size) ALLOCSET_DEFAULT_MAXSIZE);
	context = connection->paused != NULL ? GetMemoryChunkContext(connection->paused) : shared;
	previous = MemoryContextSwitchTo(context);
	PG_TRY();
	{
		dispatch(connection, frame, turn_ends_at);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		EmitErrorReport();
		FlushErrorState();
		connection_close(connection, "its request failed");
	}
	PG_END_TRY();
	MemoryContextSwitchTo(previous);

	/* A request that pauses takes the shared context with it, until it is done. */
	if (connection->paused != NULL && context == shared)
	{
		MemoryContextSetParent(context, connection->context);
		shared = NULL;
	}
	else if (context == shared)
		MemoryContextReset(context);
	else if (connection->paused == NULL)
		MemoryContextDelete(context);
}

/* The key is the frame's first field.  Returns -1 for one that we do not know. */
static int
peek_key(Bytes frame)
{
	return frame.len >= 2 && frame.data[0] == 0 && (uint8) frame.data[1] < API_KEY_LIMIT
			   ? frame.data[1]
			   : -1;
}

/* The listener forwards a Produce request without parsing it. */
static bool
is_produce(const Connection *connection, Bytes frame)
{
	return OidIsValid(connection->client.role) && peek_key(frame) == API_Produce;
}

/*
 * Whether the request may start without room in the output budget.  One that
 * only reads is given a try, as most responses are small.
 */
static bool
has_short_reply(const Connection *connection, Bytes frame)
{
	int key = connection->bare_tokens ? API_SaslAuthenticate : peek_key(frame);

	if (key < 0 || routes[key].short_reply)
		return true;
	return routes[key].repeatable ? !connection->first_needs_room
								  : frame.len <= MAX_CRAMPED_REQUEST_BYTES;
}

/* Finds the first whole frame.  A length that is not allowed closes the connection. */
static bool
peek_request(Connection *connection, Bytes *frame)
{
	int32 length = connection_frame_length(connection);

	if (length < 0 || length > kafka_settings.max_request_bytes)
	{
		connection_close(connection,
						 psprintf("request length %d is outside pg_topics.kafka_max_request_size, "
								  "or the client does not speak plain Kafka",
								  length));
		return false;
	}
	/* No step of a login is this long, so the client means to do without one. */
	if (!OidIsValid(connection->client.role) && length > MAX_REQUEST_BEFORE_LOGIN &&
		!login_without_sasl(connection))
		return false;
	return connection_peek(connection, frame);
}

bool
dispatch_requests(Connection *connection)
{
	int	   length = ALL_TURNS_MS / (connections_in_line() + 1);
	Millis turn_ends_at = clock_now() + Max(1, Min(length, TURN_MS));
	Bytes  frame;
	int	   handled = 0;

	for (; !connection->closed && !connection->closing; handled++)
	{
		if (connection->first_is_out || connection->awaited != AWAIT_NOTHING ||
			connection_is_backed_up(connection) || !peek_request(connection, &frame))
			break;
		if (connection->unanswered > 0 &&
			(!is_produce(connection, frame) || connection->unanswered >= MAX_UNANSWERED ||
			 connection->unanswered_bytes >= MAX_UNANSWERED_BYTES || budget_is_tight(BUDGET_INPUT)))
			break;
		if (!connection_may_answer(connection, has_short_reply(connection, frame)))
			break;

		if (connection->first_seen_at == 0)
		{
			connection->first_seen_at = clock_now();
			if (!connection->bare_tokens)
				registry_note_request(connection_slot(connection), frame);
		}
		if (handled == REQUESTS_PER_TURN || (handled > 0 && clock_now() >= turn_ends_at))
			connection_await(connection, AWAIT_TIME, 0);
		else if (is_produce(connection, frame))
			forward(connection, frame, API_Produce, false);
		else
			dispatch_guarded(connection, frame, turn_ends_at);
	}
	return handled > 0;
}
