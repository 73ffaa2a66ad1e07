/*
 * request.c
 *	  Reading a request, working through it in steps, and writing its response.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "kafka/process/lock_quota.h"
#include "kafka/process/request.h"

#define MAX_CLIENT_ID_BYTES 200

const char *
request_parse(Request *request, Bytes frame, bool bare_token)
{
	const char *problem = NULL;

	if (bare_token)
	{
		SaslAuthenticateRequest *body = palloc(sizeof(SaslAuthenticateRequest));

		body->token = frame;
		request->body = body;
		request->header = (RequestHeader){API_SaslAuthenticate, BARE_TOKEN_VERSION};
	}
	else
		problem = protocol_read_request(frame, &request->header, &request->body);
	if (problem == NULL)
		request->response = palloc0(kafka_apis[request->header.key].response_size);
	return problem;
}

bool
request_must_pause(const Request *request)
{
	CHECK_FOR_INTERRUPTS();
	return request->pause_at != 0 && (clock_now() >= request->pause_at || lock_quota_is_spent());
}

bool
request_next_part(Request *request, int count)
{
	return ++request->part < count && !request_must_pause(request);
}

Outcome
request_in_steps(Request *request, int count, ItemHandler handle)
{
	if (!request->resumed)
		request->item = 0;
	while (request->item < count)
	{
		Outcome outcome = handle(request, request->item);

		if (outcome != OUTCOME_REPLY)
			return outcome;
		request->part = 0;
		if (++request->item < count && request_must_pause(request))
			return OUTCOME_PAUSE;
	}
	return OUTCOME_REPLY;
}

const char *
request_client_id(const Request *request)
{
	Bytes id = request->header.client_id;

	if (id.len <= 0 || !bytes_are_utf8(id))
		return "";
	return pnstrdup(id.data, pg_encoding_mbcliplen(PG_UTF8, id.data, id.len, MAX_CLIENT_ID_BYTES));
}

void
request_lend_response(const Request *request, Outcome outcome, Patchwork *borrower)
{
	StringInfo out = borrower->buffer;

	if (request->header.version != BARE_TOKEN_VERSION)
	{
		if (outcome == OUTCOME_REPLY || outcome == OUTCOME_LAST_REPLY)
			protocol_write_response(out, borrower, &request->header, request->response);
		if (request->records != NULL)
			patchwork_see_through(borrower, request->records);
	}
	else if (outcome == OUTCOME_REPLY)
	{
		Bytes token = ((SaslAuthenticateResponse *) request->response)->token;
		int	  start = wire_begin_frame(out);

		if (token.len > 0)
			appendBinaryStringInfo(out, token.data, token.len);
		wire_end_frame(out, start);
	}
}

void
request_write_response(const Request *request, Outcome outcome, StringInfo out)
{
	Patchwork borrower = patchwork_on(out);

	request_lend_response(request, outcome, &borrower);
	patchwork_fill(&borrower, 0);
}
