/*
 * process.h
 *	  What the listener and its workers share: start-up, time and transactions.
 */
#ifndef TOPICS_KAFKA_PROCESS_H
#define TOPICS_KAFKA_PROCESS_H

#include "lib/stringinfo.h"
#include "postmaster/bgworker.h"

/* Milliseconds on a clock that never goes back and that all processes share. */
typedef int64 Millis;

#define NEVER PG_INT64_MAX

extern Millis clock_now(void);

/* The time left, as WaitLatch wants it. */
extern long clock_timeout(Millis until);

extern BackgroundWorker process_describe(const char *kind, const char *function);

/* Connects to the database.  A lock wait past the timeout fails; 0 for none. */
extern void process_start(int lock_timeout_ms);

/* Handles signals, and returns whether the configuration was reloaded. */
extern bool process_check_signals(void);

/* Call before sleeping; returns when to call it again. */
extern Millis process_report_statistics(void);

/* The process's one buffer for records, emptied.  Fresh memory costs more than filling it. */
extern StringInfo scratch_buffer(void);

/* Whom a connection has logged in as. */
typedef struct Client
{
	Oid	 role; /* InvalidOid before that */
	bool anonymous;
} Client;

/* Until the end of the transaction, or the next call. */
extern void become_client(Client client);

/* Returns false to have the transaction rolled back. */
typedef bool (*TransactionBody)(void *argument);

/*
 * Runs "body" in a transaction of its own, with a snapshot, in the caller's
 * memory context.  Returns NULL, or the error that aborted it.  Outside such
 * a transaction we are the superuser; "client" may be NULL to stay so.
 */
extern ErrorData *transact(const Client *client, TransactionBody body, void *argument);

/* Whether the error says only that the work should be tried again. */
extern bool error_is_transient(const ErrorData *error);
extern void log_error(ErrorData *error);

#endif
