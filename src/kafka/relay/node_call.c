/*
 * node_call.c
 *	  Asking another node, from a worker of the listener's.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "kafka/relay/node_call.h"
#include "meta/tables.h"

#define COMPLAINT_INTERVAL_MS 10000
#define HANG_UP_DELAY_MS	  500

typedef struct Question
{
	int			   node;
	int			   timeout_ms;
	const char	  *query;
	const Request *request;
	char		  *text;
	bytea		  *response;
	void (*send)(struct Question *question);
	ErrorData *error;
} Question;

static TimeoutId hang_up_timeout = MAX_TIMEOUTS;

/*
 * As a query that has timed out is rolled back, Citus sends a cancel request, and
 * would wait without limit for a node that hangs.  So we break the connections.  A
 * worker has no TCP connections but Citus's, which opens them again.  This runs in
 * a signal handler.
 */
static void
hang_up(void)
{
	int saved_errno = errno;

	for (int fd = STDERR_FILENO + 1; fd < max_files_per_process; fd++)
	{
		struct sockaddr_storage address = {0};
		socklen_t				size = sizeof(address);

		if (getsockname(fd, (struct sockaddr *) &address, &size) == 0 &&
			(address.ss_family == AF_INET || address.ss_family == AF_INET6))
			shutdown(fd, SHUT_RDWR);
	}
	errno = saved_errno;
}

/* It catches the error itself, as try_transaction would stop our timer before the rollback. */
static bool
try_question(void *argument)
{
	Question	 *question = argument;
	MemoryContext context = CurrentMemoryContext;

	/* Citus would warn of a stopped node at every attempt. */
	set_config_option("log_min_messages", "error", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true,
					  0, false);
	PG_TRY();
	{
		enable_timeout_after(STATEMENT_TIMEOUT, question->timeout_ms);
		question->send(question);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		question->error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	disable_timeout(STATEMENT_TIMEOUT, false);
	return question->error == NULL;
}

static ErrorData *
ask(Question *question)
{
	TimestampTz late =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), question->timeout_ms + HANG_UP_DELAY_MS);
	ErrorData *error;

	if (hang_up_timeout == MAX_TIMEOUTS)
		hang_up_timeout = RegisterTimeout(USER_TIMEOUT, hang_up);
	enable_timeout_every(hang_up_timeout, late, HANG_UP_DELAY_MS);
	error = try_transaction(try_question, question);
	disable_timeout(hang_up_timeout, false);
	return error != NULL ? error : question->error;
}

static void
take_text(HeapTuple row, TupleDesc desc, void *question)
{
	((Question *) question)->text = SPI_getvalue(row, desc, 1);
}

static void
send_query(Question *question)
{
	catalog_query("SELECT topics_data.ask_node($1, $2, NULL)",
				  SQL_ARGS(INT4_ARG(question->node), TEXT_ARG(question->query)), take_text,
				  question);
}

char *
node_query(int node, const char *query, ErrorData **error)
{
	Question question = {node, NODE_TIMEOUT_MS, query, .send = send_query};

	*error = ask(&question);
	return *error == NULL ? question.text : NULL;
}

static bytea *
request_as_frame(const Request *request)
{
	const Api	  *api = &kafka_apis[request->header.key];
	bool		   flexible = request->header.version >= api->first_flexible;
	StringInfoData frame;

	initStringInfo(&frame);
	wire_write(&frame, RequestHeader_layout, &request->header, 0, false);
	if (flexible)
		wire_write_integer(&frame, 0, 1);
	wire_write(&frame, api->request, request->body, request->header.version, flexible);
	return bytes_to_bytea((Bytes){frame.data, frame.len});
}

static void
take_response(HeapTuple row, TupleDesc desc, void *question)
{
	bool  isnull;
	Datum response = heap_getattr(row, 1, desc, &isnull);

	((Question *) question)->response = isnull ? NULL : DatumGetByteaPCopy(response);
}

/* Outside a transaction block, Citus sends a query without BEGIN. */
static void
send_request(Question *question)
{
	Client client = question->request->client;

	catalog_query(
		"SELECT decode(answer, 'base64') FROM topics_data.ask_node($1,"
		" 'SELECT encode(topics_data.answer_kafka_request("
		"$1[1], $1[2]::boolean, decode($1[3], ''base64'')), ''base64'')',"
		" ARRAY[$2, $3::text, encode($4, 'base64')]) AS answer",
		SQL_ARGS(INT4_ARG(question->node), TEXT_ARG(GetUserNameFromId(client.role, false)),
				 BOOL_ARG(client.anonymous),
				 ((SqlArg){BYTEAOID, PointerGetDatum(request_as_frame(question->request))})),
		take_response, question);
}

bool
node_call(int node, Request *request, int timeout_ms)
{
	static Millis next_complaint;
	const Api	 *api = &kafka_apis[request->header.key];
	Question	  question = {node, timeout_ms, .request = request, .send = send_request};
	ErrorData	 *error = ask(&question);

	/* The limit on elements is for clients' requests, and a response may have more. */
	WireReader reader = {.version = request->header.version,
						 .flexible = request->header.version >= api->first_flexible,
						 .elements = -PG_INT32_MAX / 2};

	if (error != NULL && clock_now() >= next_complaint)
	{
		log_error(error);
		next_complaint = clock_now() + COMPLAINT_INTERVAL_MS;
	}
	if (error != NULL || question.response == NULL)
		return false;
	reader.rest =
		(Bytes){VARDATA(question.response), (int32) VARSIZE(question.response) - VARHDRSZ};
	return wire_read(&reader, api->response, request->response);
}
