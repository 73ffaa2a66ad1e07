/*
 * whole_request.c
 *	  Running a handler that works in steps to its end, where waiting is allowed.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kafka/relay/whole_request.h"

#define PATIENCE_MS 3000
#define RETRY_US	5000

typedef struct Attempt
{
	Request *request;
	Outcome (*handler)(Request *);
	Outcome outcome;
} Attempt;

/* Rolling back frees the locks that the holder of the busy one may be waiting for. */
static bool
attempt_request(void *argument)
{
	Attempt *attempt = argument;
	Request *request = attempt->request;

	memset(request->response, 0, kafka_apis[request->header.key].response_size);
	request->item = request->part = 0;
	attempt->outcome = attempt->handler(request);
	return attempt->outcome != OUTCOME_RETRY;
}

Outcome
handle_whole(Request *request, Outcome (*handler)(Request *), bool writes)
{
	Millis deadline = clock_now() + PATIENCE_MS;

	do
	{
		Attempt	   attempt = {request, handler};
		ErrorData *error = writes ? try_change_as_client(request->client, attempt_request, &attempt)
								  : try_as_client(request->client, attempt_request, &attempt);

		if (error == NULL && attempt.outcome != OUTCOME_RETRY)
			return attempt.outcome;
		if (error != NULL && error_class(error) != ERROR_CLASS_LOCK)
		{
			log_error(error);
			break;
		}
		pg_usleep(RETRY_US);
		CHECK_FOR_INTERRUPTS();
	} while (clock_now() < deadline);
	return OUTCOME_CLOSE;
}
