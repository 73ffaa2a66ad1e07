/*
 * admin_call.h
 *	  Administration for a Kafka client: SQL's own functions, called as its role.
 */
#ifndef TOPICS_KAFKA_ADMIN_CALL_H
#define TOPICS_KAFKA_ADMIN_CALL_H

#include "kafka/records/topic_access.h"
#include "kafka/process/request.h"
#include "meta/tables.h"

typedef struct AdminCall
{
	const Request *request;
	int32		   timeout_ms; /* for each attempt */
	bool		   validate_only;
	KafkaError	   invalid; /* the code for a value that SQL rejects */
} AdminCall;

/* Runs one change in its own transaction.  An error becomes a code and a message. */
extern KafkaError admin_attempt(const AdminCall *call, void (*change)(void *), void *argument,
								const char **message);

/* Within a change: ends it with that code. */
extern void admin_refuse(KafkaError error, const char *message) __attribute__((noreturn));

/* Within a change: the topic, if the client may administer it. */
extern Topic *admin_find_topic(const char *name);

/* Within a change: returns the query's first value if that is a bigint, else 0. */
extern int64 admin_sql(const char *sql, const SqlArg *args, int nargs);

#endif
