/*
 * connection.h
 *	  The listener's connections: opening, finding and closing them, and what they wait for.
 */
#ifndef TOPICS_KAFKA_CONNECTION_H
#define TOPICS_KAFKA_CONNECTION_H

#include "libpq/pqcomm.h"
#include "nodes/pg_list.h"

#include "kafka/server/budget.h"
#include "kafka/server/events.h"
#include "kafka/process/request.h"
#include "kafka/process/tier.h"
#include "kafka/server/tls.h"

/* An id is never 0 and is not used again, so it is safe to keep after its connection closes. */
typedef uint64 ConnectionId;

/* What a connection waits for.  It is also served when its wake_at comes, whatever this is. */
typedef enum Awaited
{
	AWAIT_NOTHING,
	AWAIT_TIME,
	AWAIT_WORKER,
	AWAIT_RECORDS,
	AWAIT_TURN /* see connection_join_line */
} Awaited;

/* A topic's count of commits as a waiting Fetch last saw it. */
typedef struct TopicCount
{
	int32  topic_id;
	uint64 commits;
	bool   blocked; /* by a lock or a transaction, whose end may not change the count */
} TopicCount;

typedef struct FetchHistory
{
	/* The least time from a response to the next Fetch bounds the round trip.  0 if unknown. */
	Millis answered_at;
	Millis least_turnaround;

	/* The first partition that the last response had no room for. */
	bool   has_left_out;
	uint32 left_out_topic; /* the hash of its name or id */
	int	   left_out_partition;

	struct FetchSession *session;
} FetchHistory;

typedef struct Connection
{
	Watch		  watch;
	ConnectionId  id;
	MemoryContext context;
	TlsSession	 *tls;
	char		  host[64];
	SockAddr	  address;
	Millis		  opened_at;
	Millis		  active_at;

	/* In each buffer, the bytes before "cursor" are done with.  Idle buffers are freed. */
	StringInfoData in;
	StringInfoData out;
	Share		   in_share;
	Share		   out_share; /* includes a paused request */
	bool		   input_ended;
	bool		   hung_up; /* the peer has closed, but input may remain in the socket */
	bool		   closing; /* it will be closed once the output is sent */
	bool		   closed;

	Client		  client;
	struct Login *login;	   /* during SASL */
	Bytes		  lookup;	   /* the reply to its JOB_LOOK_UP_PEER */
	bool		  lookup_sent; /* and not yet answered */
	bool		  bare_tokens; /* see BARE_TOKEN_VERSION */
	bool		  asked_versions;
	bool		  named_software;	 /* it has sent ApiVersions 3 or later */
	bool		  has_codecs;		 /* that software is known to have lz4 and zstd */
	char		 *offered_member_id; /* see handle_join_group */
	uint64		  admitted_topics;	 /* a hash; see consumer_heartbeat.c */

	FetchHistory fetches;

	/* See records/stale_counts.c. */
	ResizeNews news;
	List	  *holds;
	TopicBits  stale_topics;
	bool	   has_produced;

	/*
	 * Requests take effect in order.  Several can be unanswered only if all are
	 * Produce requests, and those go to one worker.  Any other request stays
	 * first in "in" until it is answered.
	 */
	int			   unanswered;
	int64		   unanswered_bytes;
	bool		   first_is_out; /* the first in "in" is with a worker, or held */
	bool		   first_approved;
	bool		   first_needs_room; /* its response proved too large to do without the budget */
	Millis		   first_seen_at;
	struct Worker *worker;
	Request		  *paused; /* the first request, part done, in its own memory context */

	/* What its work has lately cost the listener and a worker, which decides its tier. */
	Micros cost;
	Micros job_cost;
	bool   has_event; /* its socket was ready when it joined the line */

	Awaited		awaited;
	Millis		wake_at;
	TopicCount *awaited_topics;
	int			nawaited_topics;
	dlist_node	node; /* in a line, or in the list of waiting or of closed connections */
} Connection;

static inline int
connection_slot(const Connection *connection)
{
	return (int) (uint32) connection->id;
}

/* Whether it has begun as any client does, and has not gone on to SASL or to a request. */
static inline bool
connection_is_undeclared(const Connection *connection)
{
	return connection->asked_versions && connection->login == NULL &&
		   !OidIsValid(connection->client.role);
}

/* "ready" is called whenever a connection's socket has an event of interest. */
extern void connections_init(void (*ready)(Watch *watch, uint32 events));

/* Takes over the socket, or closes it if there is no room. */
extern void connection_open(pgsocket socket, const SockAddr *address, const char *host);

/* Returns NULL if the connection has closed. */
extern Connection *connection_find(ConnectionId id);

/* Returns a new list of those that are open. */
extern List *connections_list(void);
extern bool	 connections_exist(void);

/* Logs the reason, if there is one.  The struct stays valid until connections_free_closed. */
extern void connection_close(Connection *connection, const char *reason);
extern void connections_close_if(bool (*test)(const Connection *, const void *),
								 const void *argument, const char *reason);
extern void connections_free_closed(void);

/* Has the connection served again at that time, or sooner if "awaited" happens. */
extern void connection_await(Connection *connection, Awaited awaited, Millis wake_at);

/* Has it wait for a turn, unless it does already.  Each tier has a line. */
extern void connection_join_line(Connection *connection, Tier tier);

/* The line must not be empty.  The connection stays in it until it is told to await nothing. */
extern Connection *connections_next_in_line(Tier tier);
extern bool		   connections_line_is_empty(Tier tier);
extern int		   connections_in_line(void);

/* The connections that await anything but a turn, linked by their "node".  Callers only read it. */
extern dlist_head *connections_waiting(void);

#endif
