/*
 * client.c
 *	  Transactions that run with a client's privileges.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kafka/process/client.h"

typedef struct ClientCall
{
	Client			client;
	TransactionBody body;
	void		   *argument;
} ClientCall;

void
become_client(Client client)
{
	if (client.anonymous && superuser_arg(client.role))
		ereport(ERROR, (errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
						errmsg("pg_topics.kafka_anonymous_role has become a superuser")));
	SetUserIdAndSecContext(client.role, SECURITY_LOCAL_USERID_CHANGE);
}

static bool
call_as_client(void *argument)
{
	const ClientCall *call = argument;

	become_client(call->client);
	return call->body(call->argument);
}

ErrorData *
try_as_client(Client client, TransactionBody body, void *argument)
{
	return try_transaction(call_as_client, &(ClientCall){client, body, argument});
}

void
log_error(ErrorData *error)
{
	error->elevel = LOG;
	ThrowErrorData(error);
}
