/*
 * client.h
 *	  Transactions that run with a client's privileges.
 */
#ifndef TOPICS_KAFKA_CLIENT_H
#define TOPICS_KAFKA_CLIENT_H

#include "util/transact.h"

/* Whom a connection has logged in as. */
typedef struct Client
{
	Oid	 role; /* InvalidOid before that */
	bool anonymous;
} Client;

/* Takes on the client's role, until the end of the transaction or the next call. */
extern void become_client(Client client);

/* Like try_transaction, which runs as the superuser, but with the client's role. */
extern ErrorData *try_as_client(Client client, TransactionBody body, void *argument);

/* Writes a caught error to the server's log. */
extern void log_error(ErrorData *error);

#endif
