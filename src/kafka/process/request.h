/*
 * request.h
 *	  A request on its way through the listener and, perhaps, a worker.
 *
 * The listener owns every socket and does whatever only reads.  Whatever
 * writes, may wait or burns CPU goes to a worker in one of the pools.
 */
#ifndef TOPICS_KAFKA_REQUEST_H
#define TOPICS_KAFKA_REQUEST_H

#include "kafka/process/client.h"
#include "kafka/process/clock.h"
#include "kafka/process/resize_news.h"
#include "kafka/protocol/protocol.h"

/*
 * After version 0 of SaslHandshake, SASL tokens come in frames without a
 * request header.  We treat each as a SaslAuthenticate of this made-up version.
 */
#define BARE_TOKEN_VERSION (-1)

/* What a handler wants to be done with its request. */
typedef enum Outcome
{
	OUTCOME_REPLY,
	OUTCOME_LAST_REPLY, /* and then close the connection */
	OUTCOME_CLOSE,
	OUTCOME_SILENT,	 /* there is no response */
	OUTCOME_RETRY,	 /* call the handler again later; later requests wait */
	OUTCOME_PAUSE,	 /* call it again in the next turn, to go on from there */
	OUTCOME_HELD,	 /* listener only: connection_deliver will answer */
	OUTCOME_FORWARD, /* listener only: to a worker */
	OUTCOME_APPROVED /* worker only: back to the listener, with "approved" set */
} Outcome;

/* What the commit must wait for.  A shared commit takes the highest that its jobs ask for. */
typedef enum Durability
{
	DURABLE_NOT,
	DURABLE_LOCALLY,
	DURABLE_AS_CONFIGURED
} Durability;

typedef struct Request
{
	RequestHeader header;
	void		 *body;
	void		 *response; /* starts zeroed */
	Client		  client;
	uint64		  sender; /* in a worker, the id of its connection */
	Millis		  received_at;
	bool		  relayed; /* it needs another node, or has come from one; see cluster_routes.c */

	/* In the listener. */
	struct Connection *connection;
	bool			   approved;
	Millis			   retry_at;
	Bytes			   substitute; /* if not empty, the frame to forward instead of the client's */
	bool			   cramped;	   /* the budget has no room, so only a small response will do */
	bool			   needs_room; /* the handler can tell that its response would not be small */
	const Patchwork	  *records;	   /* into whose buffer a Fetch's response points */

	/*
	 * For a handler that works in steps.  What it allocates lasts from one step
	 * to the next.  Its transaction does not, and nor do pointers into the
	 * frame, in the listener.  A worker commits each step, goes on from there
	 * after OUTCOME_RETRY too, and takes "item" and "part" back after a failure.
	 */
	Millis pause_at; /* 0 for never */
	bool   resumed;
	int	   item;	 /* the next of the request's topics, groups or the like */
	int	   part;	 /* the next of that item's partitions */
	void  *progress; /* the handler's own */

	/* In a worker. */
	Durability durability;
	int32	   patience_ms; /* how long it may be retried */
	ResizeNews news;
	TopicBits  stale_topics; /* with a batch that was hashed before a grow */
} Request;

/* Fills in the header, body and response.  Returns NULL, or what is wrong. */
extern const char *request_parse(Request *request, Bytes frame, bool bare_token);

/* Answers one item, from request->part on.  Returns OUTCOME_REPLY once it is complete. */
typedef Outcome (*ItemHandler)(Request *request, int item);

/* Handles the items that are left, or as many as this turn allows. */
extern Outcome request_in_steps(Request *request, int count, ItemHandler handle);

/* Notes that one of an item's parts is done.  Returns whether to go on with another now. */
extern bool request_next_part(Request *request, int count);

/* Whether the turn is over, or the transaction has taken its quota of locks. */
extern bool request_must_pause(const Request *request);

/* Valid text, and short enough to be part of a member's id. */
extern const char *request_client_id(const Request *request);

/* Appends the response's frame, if the outcome has one. */
extern void request_write_response(const Request *request, Outcome outcome, StringInfo out);

/* The same, with holes for its long fields.  They must be filled before another request runs. */
extern void request_lend_response(const Request *request, Outcome outcome, Patchwork *borrower);

#endif
