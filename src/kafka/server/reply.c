/*
 * reply.c
 *	  When a request may be answered, and answers that come later.
 */
#include "postgres.h"

#include "kafka/server/buffers.h"
#include "kafka/server/reply.h"

#define PAUSED_RECHECK_MS 10

bool
connection_may_answer(Connection *connection, bool short_reply)
{
	static ConnectionId finishers[2];
	ConnectionId	   *finishing = &finishers[connection->out_share.proven];
	const Connection   *other;

	connection_count_memory(connection);
	if (connection->paused == NULL)
		return (short_reply && unread(&connection->out) < FREE_BUFFER_BYTES / 2) ||
			   share_may_grow(&connection->out_share);
	if (connection->paused->cramped || share_has_room(&connection->out_share))
		return true;

	/*
	 * The budget is spent, perhaps by paused requests, which free their memory
	 * only by finishing.  So one proven and one other go on regardless.
	 */
	other = connection_find(*finishing);
	if (other == NULL || other->paused == NULL)
		*finishing = connection->id;
	if (*finishing != connection->id)
		connection_await(connection, AWAIT_TIME, clock_now() + PAUSED_RECHECK_MS);
	return *finishing == connection->id;
}

void
connection_apply_outcome(Connection *connection, Outcome outcome)
{
	if (outcome == OUTCOME_LAST_REPLY || outcome == OUTCOME_CLOSE)
		connection->closing = true;
}

ConnectionId
connection_hold(Connection *connection)
{
	Assert(connection->unanswered == 0 && !connection->first_is_out);
	connection->worker = NULL;
	connection->unanswered++;
	connection->first_is_out = true;
	return connection->id;
}

void
connection_deliver(ConnectionId id, Outcome outcome, Bytes response, int32 request_bytes)
{
	Connection *connection = connection_find(id);

	if (connection == NULL)
		return;
	Assert(connection->unanswered > 0 && connection->unanswered_bytes >= request_bytes);
	Assert(connection->unanswered == 1 || !connection->first_is_out);
	connection->unanswered--;
	connection->unanswered_bytes -= request_bytes;
	if (response.len > 0 && !connection->closing)
		appendBinaryStringInfo(connection_output(connection), response.data, response.len);
	connection_apply_outcome(connection, outcome);

	if (outcome == OUTCOME_APPROVED)
	{
		connection->first_is_out = false;
		connection->first_approved = true;
	}
	else if (connection->first_is_out)
		connection_consume(connection);

	/* The response is sent later in this turn, so that several can share a system call. */
	connection_await(connection, AWAIT_TIME, 0);
}

void
connection_deliver_lookup(ConnectionId id, Bytes reply)
{
	Connection *connection = connection_find(id);

	if (connection == NULL)
		return;
	connection->lookup_sent = false;
	connection->lookup =
		(Bytes){memcpy(MemoryContextAlloc(connection->context, reply.len), reply.data, reply.len),
				reply.len};
	connection_await(connection, AWAIT_TIME, 0);
}
