/*
 * without_sasl.c
 *	  Logging in a client that goes straight to its requests.
 *
 * It names no role.  It gets the one that its certificate is for, and failing
 * that the anonymous role.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/postmaster.h"
#include "utils/acl.h"

#include "kafka/auth/peer.h"
#include "kafka/auth/session.h"
#include "kafka/auth/without_sasl.h"
#include "kafka/process/settings.h"

#define LOCK_RETRY_MS	 100
#define SILENCE_CHECK_MS 1000

typedef struct Attempt
{
	Connection *connection;
	Peer		peer;
	const char *problem;
	Millis		retry_at; /* 0 unless it must wait */
} Attempt;

/* These return whether the attempt is over, for now or for good. */

static bool
await_host_name(Attempt *attempt, Verdict verdict)
{
	if (verdict.demand == DEMAND_HOST_NAME)
		attempt->retry_at = peer_look_up_host_name(attempt->connection);
	return verdict.demand == DEMAND_HOST_NAME;
}

static bool
try_certified_role(Attempt *attempt, Oid role)
{
	const char *name = OidIsValid(role) ? GetUserNameFromId(role, true) : NULL;
	Verdict		verdict;

	if (name == NULL)
		return false;
	verdict = hba_judge(&attempt->peer, name);
	if (verdict.demand != DEMAND_CERTIFICATE)
		return await_host_name(attempt, verdict);
	attempt->problem = session_begin(attempt->connection, (Client){role}, CERTIFICATE_METHOD);
	if (attempt->problem != NULL)
		attempt->problem = psprintf("%s (role \"%s\")", attempt->problem, name);
	return true;
}

/* The role that the common name names comes first, so that only a map needs the search. */
static bool
try_certificate(Attempt *attempt)
{
	const char *name = attempt->peer.common_name;
	Oid			role;
	int			count;

	if (strlen(name) < NAMEDATALEN && try_certified_role(attempt, get_role_oid(name, true)))
		return true;
	count = peer_certified_roles(attempt->connection, &role);
	if (count < 0)
		attempt->retry_at = peer_look_up_roles(attempt->connection);
	else if (count > 1)
		attempt->problem = psprintf("pg_ident.conf maps its certificate \"%s\" to several roles, "
									"so it must name one with SASL PLAIN",
									attempt->peer.subject);
	else
		return count == 1 && try_certified_role(attempt, role);
	return true;
}

static void
try_anonymous_role(Attempt *attempt)
{
	const char *name = kafka_settings.anonymous_role;
	Client		client = {.anonymous = true};
	Verdict		verdict;

	if (name[0] == '\0')
	{
		attempt->problem =
			attempt->peer.has_certificate
				? psprintf("it did not log in with SASL, and no \"cert\" line of pg_hba.conf gives "
						   "its certificate \"%s\" a role",
						   attempt->peer.subject)
				: "it did not log in with SASL, and pg_topics.kafka_anonymous_role is not set";
		return;
	}
	if (!OidIsValid(client.role = get_role_oid(name, true)))
	{
		attempt->problem = "pg_topics.kafka_anonymous_role names no role";
		return;
	}
	verdict = hba_judge(&attempt->peer, name);
	if (await_host_name(attempt, verdict))
		return;
	if (verdict.demand == DEMAND_NOTHING || verdict.demand == DEMAND_CERTIFICATE)
		attempt->problem = session_begin(attempt->connection, client, "anonymous");
	else
		attempt->problem = psprintf(
			"%s; the anonymous role \"%s\" needs a \"trust\" line%s",
			verdict.problem != NULL ? verdict.problem : "pg_hba.conf asks for a password", name,
			verdict.line > 0 ? psprintf(" in place of line %d, or above it", verdict.line) : "");
}

static bool
try_roles(void *argument)
{
	Attempt *attempt = argument;

	attempt->peer = peer_of(attempt->connection);
	if (!attempt->peer.has_certificate || !try_certificate(attempt))
		try_anonymous_role(attempt);
	return true;
}

bool
login_without_sasl(Connection *connection)
{
	Attempt	   attempt = {connection};
	ErrorData *error = NULL;

	if (connection->login != NULL)
		attempt.problem = "it did not finish logging in";
	else
		error = try_transaction(try_roles, &attempt);
	if (error != NULL && error_is_retryable(error))
		attempt.retry_at = clock_now() + LOCK_RETRY_MS;
	else if (error != NULL)
		attempt.problem = error->message;

	if (attempt.problem != NULL)
		connection_close(connection, attempt.problem);
	else if (attempt.retry_at != 0)
		connection_await(connection, AWAIT_WORKER, attempt.retry_at);
	return attempt.problem == NULL && attempt.retry_at == 0;
}

Millis
admit_silent_clients(void)
{
	static Millis due;
	Millis		  now = clock_now();
	List		 *connections;
	ListCell	 *cell;

	if (!connections_exist())
		return NEVER;
	if (now < due)
		return due;
	connections = connections_list();
	foreach (cell, connections)
	{
		Connection *connection = lfirst(cell);

		if (!connection_is_undeclared(connection) || connection->awaited != AWAIT_NOTHING ||
			now - connection->opened_at <= (Millis) AuthenticationTimeout * 1000)
			continue;
		login_without_sasl(connection);
		if (clock_now() >= now + TURN_MS)
			return 0;
	}
	due = now + SILENCE_CHECK_MS;

	/* Another turn at once serves those that must now wait for a look-up. */
	return 0;
}
