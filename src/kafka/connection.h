/*
 * connection.h
 *	  The listener's connections: their buffers, limits and lifetimes.
 */
#ifndef TOPICS_KAFKA_CONNECTION_H
#define TOPICS_KAFKA_CONNECTION_H

#include "kafka/budget.h"
#include "kafka/events.h"
#include "kafka/fetch_history.h"
#include "kafka/request.h"
#include "kafka/tls.h"

/* Never 0, and never used twice, so it may outlive its connection. */
typedef uint64 ConnectionId;

/* What, besides the time, makes a waiting connection worth another look. */
typedef enum Awaited
{
	AWAIT_NOTHING,
	AWAIT_TIME,
	AWAIT_WORKER,
	AWAIT_RECORDS
} Awaited;

typedef struct TopicCount
{
	int32  topic_id;
	uint64 commits;
} TopicCount;

typedef struct Connection
{
	Watch		  watch;
	ConnectionId  id;
	MemoryContext context;
	TlsSession	 *tls;
	char		  host[64];
	Millis		  opened_at;
	Millis		  active_at;

	/* The bytes before each buffer's cursor are done with.  Idle ones are freed. */
	StringInfoData in;
	StringInfoData out;
	Share		   in_share;
	Share		   out_share; /* includes a paused request */
	bool		   input_ended;
	bool		   hung_up; /* its last input may still be in the socket */
	bool		   closing; /* once the output is sent */
	bool		   closed;

	Client		  client;
	struct Login *login;			 /* during SASL */
	bool		  bare_tokens;		 /* see BARE_TOKEN_VERSION */
	bool		  named_software;	 /* it has sent ApiVersions 3 or later */
	char		 *offered_member_id; /* see handle_join_group */

	FetchHistory fetches;

	/*
	 * Requests take effect in order.  Only Produce requests, all with one
	 * worker, overlap; any other stays first in "in" until it is answered.
	 */
	int			   unanswered;
	int64		   unanswered_bytes;
	bool		   first_is_out; /* the unanswered request is the first in "in" */
	bool		   first_approved;
	Millis		   first_seen_at;
	struct Worker *worker;
	Request		  *paused; /* the first, part done, in a memory context of its own */

	Awaited		awaited;
	Millis		wake_at;
	TopicCount *awaited_topics;
	int			nawaited_topics;
	dlist_node	node; /* in the list of waiting, or of closed, connections */
} Connection;

extern void connections_init(void);

/* Takes over the socket, or closes it if there is no room. */
extern void connection_open(pgsocket socket, const char *host);

/* NULL if it has closed. */
extern Connection *connection_find(ConnectionId id);

/* Logs the reason, if there is one.  The struct lasts until connections_tend. */
extern void connection_close(Connection *connection, const char *reason);
extern void connections_close_if(bool (*test)(const Connection *, const void *),
								 const void *argument, const char *reason);

/* Finds the first whole frame in the input; closes the connection on a bad length. */
extern bool connection_peek(Connection *connection, Bytes *frame);
extern void connection_consume(Connection *connection);

extern StringInfo connection_output(Connection *connection);

/* Whether so much output is unsent that no further request should be handled. */
extern bool connection_is_backed_up(const Connection *connection);

/* Whether there is memory for the first request's response.  If not, it is served when there is. */
extern bool connection_may_answer(Connection *connection, bool short_reply);

/* Has the connection served again at that time, or sooner if "awaited" happens. */
extern void connection_await(Connection *connection, Awaited awaited, Millis wake_at);

/* Serves those whose wait is over, closes idle ones, and returns when to call again. */
extern Millis connections_tend(bool workers_progressed);

/* In dispatch.c: handles as many of the connection's requests as can be now. */
extern void dispatch_requests(Connection *connection);

/* In dispatch.c: call this before returning OUTCOME_HELD. */
extern ConnectionId connection_hold(Connection *connection);

/* In dispatch.c: ends a forwarded or held request.  "response" is a frame, or empty. */
extern void connection_deliver(ConnectionId id, Outcome outcome, Bytes response,
							   int32 request_bytes);

/* In login.c: gives a connection the anonymous role, or closes it. */
extern bool login_anonymously(Connection *connection);

#endif
