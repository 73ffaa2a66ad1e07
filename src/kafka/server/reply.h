/*
 * reply.h
 *	  When a request may be answered, and answers that come later.
 */
#ifndef TOPICS_KAFKA_REPLY_H
#define TOPICS_KAFKA_REPLY_H

#include "kafka/server/connection.h"

/*
 * Whether there is memory for the first request's response.  If not, the
 * connection is served again when there is.
 */
extern bool connection_may_answer(Connection *connection, bool short_reply);

/* Has the connection closed after its output is sent, if the outcome calls for that. */
extern void connection_apply_outcome(Connection *connection, Outcome outcome);

/* Sets the first request aside for connection_deliver.  Its handler then returns OUTCOME_HELD. */
extern ConnectionId connection_hold(Connection *connection);

/*
 * Ends a forwarded or held request, unless its connection has closed meanwhile.
 * "response" is a whole frame, or empty.
 */
extern void connection_deliver(ConnectionId id, Outcome outcome, Bytes response,
							   int32 request_bytes);

/* Keeps the reply to a JOB_LOOK_UP_PEER, and has the login go on. */
extern void connection_deliver_lookup(ConnectionId id, Bytes reply);

#endif
