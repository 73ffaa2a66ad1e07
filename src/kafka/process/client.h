/*
 * client.h
 *	  Transactions that run with a client's privileges.
 */
#ifndef TOPICS_KAFKA_CLIENT_H
#define TOPICS_KAFKA_CLIENT_H

#include "kafka/process/role_settings.h"
#include "util/transact.h"

/* Whom a connection has logged in as. */
typedef struct Client
{
	Oid			 role; /* InvalidOid before that */
	bool		 anonymous;
	bool		 by_password;
	RoleSettings settings;
} Client;

/* Takes on the client's role, until the end of the transaction or the next call. */
extern void become_client(Client client);

/* Uses a transaction, or a subtransaction in the session that answers another node's broker. */
extern ErrorData *try_work(TransactionBody body, void *argument);

/* Like try_work, which runs as the superuser, but with the client's role. */
extern ErrorData *try_as_client(Client client, TransactionBody body, void *argument);

/*
 * The same for a body that changes something.  It commits as the client's SQL
 * session would.  If a cancel leaves that in doubt, this returns an error though
 * the change stands.
 */
extern ErrorData *try_change_as_client(Client client, TransactionBody body, void *argument);

/* False if default_transaction_read_only is on for the client.  That is logged now and then. */
extern bool client_may_write(Client client);

#define READ_ONLY_MESSAGE "default_transaction_read_only is on."

/* The client's synchronous_commit. */
extern int client_commit_level(Client client);

/*
 * Makes this transaction's commit wait for the disk and the standbys even if it
 * writes nothing.  Call it when a change is found to have been made already, as
 * the commit that made it may not have finished that wait.
 */
extern void await_earlier_commits(void);

/*
 * PostgreSQL lets a cancel cut short the wait for a standby, and then reports
 * success.  Given process_cancels() from before a transaction that committed at
 * this level, returns whether that may have happened.
 */
extern bool commit_is_in_doubt(int level, int cancels_before);

#define IN_DOUBT_MESSAGE "the wait for a synchronous standby was canceled"

/* Writes a caught error to the server's log. */
extern void log_error(ErrorData *error);

#endif
