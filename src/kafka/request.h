/*
 * request.h
 *	  A request on its way through the listener and, perhaps, a worker.
 *
 * The listener owns every socket and does whatever only reads.  Whatever
 * writes, may wait or burns CPU goes to a worker in one of the pools.
 */
#ifndef TOPICS_KAFKA_REQUEST_H
#define TOPICS_KAFKA_REQUEST_H

#include "kafka/process.h"
#include "kafka/protocol.h"

/* After SaslHandshake 0, tokens travel bare.  We treat them as this SaslAuthenticate. */
#define BARE_TOKEN_VERSION (-1)

typedef enum Outcome
{
	OUTCOME_REPLY,
	OUTCOME_LAST_REPLY, /* and then close the connection */
	OUTCOME_CLOSE,
	OUTCOME_SILENT,	 /* there is no response */
	OUTCOME_RETRY,	 /* call the handler again later; later requests wait */
	OUTCOME_PAUSE,	 /* listener only: call it again in the next turn, to go on from there */
	OUTCOME_HELD,	 /* listener only: connection_deliver will answer */
	OUTCOME_FORWARD, /* listener only: to a worker */
	OUTCOME_APPROVED /* worker only: back to the listener, with "approved" set */
} Outcome;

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
	Millis		  received_at;

	/* In the listener. */
	struct Connection *connection;
	bool			   approved;
	Millis			   retry_at;

	/* For a handler that works in steps.  Its memory lasts; its transaction and frame do not. */
	Millis pause_at; /* 0 for never */
	bool   resumed;
	int	   item;	 /* the next of the request's topics, groups or the like */
	int	   part;	 /* the next of that item's partitions */
	void  *progress; /* the handler's own */

	/* In a worker. */
	Durability durability;
	int32	   patience_ms; /* how long it may be retried */
} Request;

typedef Outcome (*Handler)(Request *request);

/* Answers with one error throughout, without touching the database. */
typedef Outcome (*Refuser)(Request *request, bool timed_out, const char *message);

typedef enum Pool
{
	POOL_PRODUCE, /* in these two, jobs share a transaction and never wait for a lock */
	POOL_GROUP,
	POOL_ADMIN, /* in these two, a worker has one job, which makes its own transactions */
	POOL_LOGIN,
	POOL_COUNT
} Pool;

static inline bool
pool_shares_commits(Pool pool)
{
	return pool == POOL_PRODUCE || pool == POOL_GROUP;
}

typedef struct Route
{
	Handler in_listener;	/* NULL to forward at once */
	bool	no_transaction; /* otherwise in_listener runs in one, as the client */
	bool	before_login;
	bool	short_reply; /* about as long as the request at most, so it need not wait for memory */
	Handler in_worker;
	Pool	pool;
	Refuser refuse;
} Route;

extern const Route routes[API_KEY_LIMIT];

/* Fills in the header, body and response.  Returns NULL, or what is wrong. */
extern const char *request_parse(Request *request, Bytes frame, bool bare_token);

/* Answers one item, from request->part on.  Returns OUTCOME_REPLY once it is complete. */
typedef Outcome (*ItemHandler)(Request *request, int item);

/* Handles the items that are left, or as many as this turn allows. */
extern Outcome request_in_steps(Request *request, int count, ItemHandler handle);

/* Notes that one of an item's parts is done.  Returns whether to go on with another now. */
extern bool request_next_part(Request *request, int count);

extern bool request_must_pause(const Request *request);

/* Valid text, and short enough to be part of a member's id. */
extern const char *request_client_id(const Request *request);

/* Appends the response's frame, if the outcome has one. */
extern void request_write_response(const Request *request, Outcome outcome, StringInfo out);

/* login.c */
extern Outcome handle_api_versions(Request *request);
extern Outcome handle_sasl_handshake(Request *request);
extern Outcome handle_sasl_authenticate(Request *request);
extern Outcome verify_plain_password(Request *request);

/* metadata.c */
extern Outcome handle_metadata(Request *request);
extern Outcome create_missing_topics(Request *request);
extern Outcome handle_find_coordinator(Request *request);

/* produce.c, idempotence.c */
extern Outcome handle_produce(Request *request);
extern Outcome refuse_produce(Request *request, bool timed_out, const char *message);
extern Outcome handle_init_producer_id(Request *request);

/* fetch.c, positions.c */
extern Outcome handle_fetch(Request *request);
extern Outcome handle_list_offsets(Request *request);
extern Outcome handle_offset_for_leader_epoch(Request *request);

/* membership.c, claims.c */
extern Outcome handle_join_group(Request *request);
extern Outcome admit_to_group(Request *request);
extern Outcome refuse_join_group(Request *request, bool timed_out, const char *message);
extern Outcome handle_sync_group(Request *request);
extern Outcome handle_heartbeat(Request *request);
extern Outcome handle_leave_group(Request *request);

/* commits.c */
extern Outcome check_offset_commit(Request *request);
extern Outcome handle_offset_commit(Request *request);
extern Outcome refuse_offset_commit(Request *request, bool timed_out, const char *message);
extern Outcome handle_offset_fetch(Request *request);
extern Outcome handle_offset_delete(Request *request);

/* admin_groups.c */
extern Outcome await_member_lists(Request *request);
extern Outcome handle_list_groups(Request *request);
extern Outcome handle_describe_groups(Request *request);
extern Outcome handle_delete_groups(Request *request);

/* admin_topics.c, configs.c */
extern Outcome handle_create_topics(Request *request);
extern Outcome handle_create_partitions(Request *request);
extern Outcome handle_delete_topics(Request *request);
extern Outcome handle_delete_records(Request *request);
extern Outcome handle_describe_configs(Request *request);
extern Outcome handle_alter_configs(Request *request);
extern Outcome handle_incremental_alter_configs(Request *request);

#endif
