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

/* For use within a change: rolls it back, and has admin_attempt return this code and message. */
extern void admin_refuse(KafkaError error, const char *message) __attribute__((noreturn));

/* The change to attempt for something that a request names twice. */
extern void refuse_repeat(void *argument);

/* For use within a change: refuses if the search for a topic gave an error. */
extern void admin_check_found(KafkaError error);

/* For use within a change: returns the topic, or refuses unless the client may administer it. */
extern Topic *admin_find_topic(const char *name);

/* For use within a change: runs a query.  Returns its first value if that is a bigint, else 0. */
extern int64 admin_sql(const char *sql, const SqlArg *args, int nargs);

#endif
