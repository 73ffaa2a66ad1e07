/*
 * node_call.c
 *	  Asking another node, from a worker of the listener's.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/timeout.h"

#include "kafka/relay/node_call.h"
#include "meta/tables.h"

#define COMPLAINT_INTERVAL_MS 10000

typedef struct Question
{
	int			   node;
	int			   timeout_ms;
	const char	  *query;
	const Request *request;
	char		  *text;
	bytea		  *response;
} Question;

static void
begin_question(const Question *question)
{
	/* Citus would warn of a stopped node at every attempt. */
	set_config_option("log_min_messages", "error", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true,
					  0, false);
	enable_timeout_after(STATEMENT_TIMEOUT, question->timeout_ms);
}

static bool
end_question(void)
{
	disable_timeout(STATEMENT_TIMEOUT, true);
	CHECK_FOR_INTERRUPTS();
	return true;
}

static void
take_text(HeapTuple row, TupleDesc desc, void *question)
{
	((Question *) question)->text = SPI_getvalue(row, desc, 1);
}

static bool
send_query(void *argument)
{
	Question *question = argument;

	begin_question(question);
	catalog_query("SELECT topics_data.ask_node($1, $2, NULL)",
				  SQL_ARGS(INT4_ARG(question->node), TEXT_ARG(question->query)), take_text,
				  question);
	return end_question();
}

char *
node_query(int node, const char *query, ErrorData **error)
{
	Question question = {node, NODE_TIMEOUT_MS, query};

	*error = try_transaction(send_query, &question);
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
static bool
send_request(void *argument)
{
	Question *question = argument;
	Client	  client = question->request->client;

	begin_question(question);
	catalog_query(
		"SELECT decode(answer, 'base64') FROM topics_data.ask_node($1,"
		" 'SELECT encode(topics_data.answer_kafka_request("
		"$1[1], $1[2]::boolean, decode($1[3], ''base64'')), ''base64'')',"
		" ARRAY[$2, $3::text, encode($4, 'base64')]) AS answer",
		SQL_ARGS(INT4_ARG(question->node), TEXT_ARG(GetUserNameFromId(client.role, false)),
				 BOOL_ARG(client.anonymous),
				 ((SqlArg){BYTEAOID, PointerGetDatum(request_as_frame(question->request))})),
		take_response, question);
	return end_question();
}

bool
node_call(int node, Request *request, int timeout_ms)
{
	static Millis next_complaint;
	const Api	 *api = &kafka_apis[request->header.key];
	Question	  question = {node, timeout_ms, .request = request};
	ErrorData	 *error = try_transaction(send_request, &question);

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
