/*
 * client.c
 *	  Transactions that run with a client's privileges.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "catalog/pg_control.h"
#include "miscadmin.h"

#include "kafka/process/client.h"
#include "kafka/process/process.h"

#define COMPLAINT_INTERVAL_MS 10000

typedef struct ClientCall
{
	Client			client;
	TransactionBody body;
	void		   *argument;
} ClientCall;

static bool
is_read_only(Client client)
{
	return client.settings.read_only.is_set ? client.settings.read_only.value : DefaultXactReadOnly;
}

bool
client_may_write(Client client)
{
	static Millis next_complaint;

	if (!is_read_only(client))
		return true;
	if (clock_now() >= next_complaint)
	{
		const char *role = GetUserNameFromId(client.role, true);

		ereport(LOG, (errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
					  errmsg("refusing a Kafka client's write: default_transaction_read_only is on "
							 "for role \"%s\"",
							 role != NULL ? role : "")));
		next_complaint = clock_now() + COMPLAINT_INTERVAL_MS;
	}
	return false;
}

int
client_commit_level(Client client)
{
	return client.settings.commit_level.is_set ? client.settings.commit_level.value
											   : synchronous_commit;
}

void
become_client(Client client)
{
	if (client.anonymous && superuser_arg(client.role))
		ereport(ERROR, (errcode(ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION),
						errmsg("pg_topics.kafka_anonymous_role has become a superuser")));
	SetUserIdAndSecContext(client.role, SECURITY_LOCAL_USERID_CHANGE);
	XactReadOnly = is_read_only(client);
}

static bool
call_as_client(void *argument)
{
	const ClientCall *call = argument;

	become_client(call->client);
	return call->body(call->argument);
}

ErrorData *
try_work(TransactionBody body, void *argument)
{
	return IsTransactionState() ? try_subtransaction(body, argument)
								: try_transaction(body, argument);
}

ErrorData *
try_as_client(Client client, TransactionBody body, void *argument)
{
	return try_work(call_as_client, &(ClientCall){client, body, argument});
}

/* A commit waits only if the transaction has an ID and has written to the WAL. */
void
await_earlier_commits(void)
{
	char nothing = 0;

	if (TransactionIdIsValid(GetTopTransactionIdIfAny()) && XactLastRecEnd != InvalidXLogRecPtr)
		return;
	GetTopTransactionId();
	XLogBeginInsert();
	XLogRegisterData(&nothing, 1);
	XLogInsert(RM_XLOG_ID, XLOG_NOOP);
}

bool
commit_is_in_doubt(int level, int cancels_before)
{
	return level > SYNCHRONOUS_COMMIT_LOCAL_FLUSH && process_cancels() != cancels_before;
}

typedef struct Change
{
	ClientCall call;
	int		   level; /* of its commit, if it gets that far */
	int		   cancels;
} Change;

static bool
change_as_client(void *argument)
{
	Change *change = argument;

	if (!call_as_client(&change->call))
		return false;
	await_earlier_commits();
	change->level = client_commit_level(change->call.client);
	set_commit_level(change->level);

	/* The body's lock timeouts count as cancels too, and say nothing of the commit. */
	change->cancels = process_cancels();
	return true;
}

static bool
raise_doubt(void *unused)
{
	ereport(ERROR, (errcode(ERRCODE_QUERY_CANCELED), errmsg(IN_DOUBT_MESSAGE)));
}

ErrorData *
try_change_as_client(Client client, TransactionBody body, void *argument)
{
	Change	   change = {{client, body, argument}, SYNCHRONOUS_COMMIT_OFF};
	ErrorData *error;

	/* This forgets a cancel that came between two jobs. */
	process_cancels();
	error = try_work(change_as_client, &change);

	if (error == NULL && commit_is_in_doubt(change.level, change.cancels))
		return try_work(raise_doubt, NULL);
	return error;
}

void
log_error(ErrorData *error)
{
	error->elevel = LOG;
	ThrowErrorData(error);
}
