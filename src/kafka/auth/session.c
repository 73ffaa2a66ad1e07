/*
 * session.c
 *	  Whether a role may have a connection, at its login and for as long as it lasts.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "kafka/auth/session.h"
#include "kafka/process/registry.h"

#define REVIEW_INTERVAL_MS 1000
#define REVIEW_STEP_MS	   5

/* What the catalog says of a role, and of the database. */
typedef struct Standing
{
	Oid			 role; /* the hash key */
	bool		 exists;
	bool		 is_superuser;
	bool		 can_login;
	bool		 password_expired;
	bool		 may_connect;
	bool		 database_is_open;
	int			 role_limit; /* these two are negative for none */
	int			 database_limit;
	RoleSettings settings;
} Standing;

static Standing
read_standing(Oid role)
{
	Standing  standing = {role};
	HeapTuple tuple = SearchSysCache1(AUTHOID, ObjectIdGetDatum(role));
	Datum	  valid_until;
	bool	  for_ever;

	if (!HeapTupleIsValid(tuple))
		return standing;
	standing.exists = true;
	standing.is_superuser = ((Form_pg_authid) GETSTRUCT(tuple))->rolsuper;
	standing.can_login = ((Form_pg_authid) GETSTRUCT(tuple))->rolcanlogin;
	standing.role_limit = ((Form_pg_authid) GETSTRUCT(tuple))->rolconnlimit;
	valid_until = SysCacheGetAttr(AUTHOID, tuple, Anum_pg_authid_rolvaliduntil, &for_ever);
	standing.password_expired =
		!for_ever && DatumGetTimestampTz(valid_until) < GetCurrentTimestamp();
	ReleaseSysCache(tuple);

	tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for database %u", MyDatabaseId);
	standing.database_is_open = ((Form_pg_database) GETSTRUCT(tuple))->datallowconn;
	standing.database_limit = ((Form_pg_database) GETSTRUCT(tuple))->datconnlimit;
	ReleaseSysCache(tuple);

	standing.may_connect = database_aclcheck_compat(MyDatabaseId, role, ACL_CONNECT) == ACLCHECK_OK;
	standing.settings = role_settings_read(role);
	return standing;
}

/* Returns NULL if the client may be connected. */
static const char *
objection(const Standing *standing, Client client)
{
	if (!standing->exists)
		return "the role does not exist";
	if (client.anonymous && standing->is_superuser)
		return "pg_topics.kafka_anonymous_role cannot be a superuser";
	if (!client.anonymous && !standing->can_login)
		return "the role is not permitted to log in";
	if (client.by_password && standing->password_expired)
		return "the role's password has expired";
	if (!standing->database_is_open)
		return "the database is not currently accepting connections";
	if (!standing->may_connect)
		return "the role lacks the CONNECT privilege on the database";
	return NULL;
}

/* SQL sessions count too.  As in PostgreSQL, a superuser has no limit. */
static const char *
check_limits(const Standing *standing)
{
	int		  of_role = 0;
	int		  in_all = 0;
	List	 *connections;
	ListCell *cell;

	if (standing->is_superuser || (standing->role_limit < 0 && standing->database_limit < 0))
		return NULL;
	connections = connections_list();
	foreach (cell, connections)
	{
		Oid role = ((Connection *) lfirst(cell))->client.role;

		of_role += role == standing->role;
		in_all += OidIsValid(role);
	}
	list_free(connections);
	if (standing->role_limit >= 0 &&
		of_role + CountUserBackends(standing->role) >= standing->role_limit)
		return "too many connections for the role";
	if (standing->database_limit >= 0 &&
		in_all + CountDBConnections(MyDatabaseId) >= standing->database_limit)
		return "too many connections for the database";
	return NULL;
}

/* From PostgreSQL 18 the setting can also be a list of what to log. */
static bool
logs_connections(void)
{
	const char *value = GetConfigOption("log_connections", false, false);
	bool		on;

	return parse_bool(value, &on) ? on : value[0] != '\0';
}

const char *
session_begin(Connection *connection, Client client, const char *method)
{
	Standing	standing = read_standing(client.role);
	const char *problem = objection(&standing, client);

	if (problem == NULL)
		problem = check_limits(&standing);
	if (problem == NULL && !OidIsValid(get_extension_oid("pg_topics", true)))
		problem = "extension \"pg_topics\" has not been created in pg_topics.kafka_database";
	if (problem != NULL)
		return problem;

	if (logs_connections())
		ereport(LOG, (errmsg("Kafka connection authorized: host=%s user=%s method=%s",
							 connection->host, GetUserNameFromId(client.role, false), method)));
	client.settings = standing.settings;
	connection->client = client;
	registry_note_login(connection_slot(connection), client.role, method);
	return NULL;
}

/* Goes on from *next_slot for a few milliseconds.  Sets it to 0 once it has seen all. */
static bool
review_some(void *argument)
{
	int	   *next_slot = argument;
	Millis	stop_at = clock_now() + REVIEW_STEP_MS;
	HASHCTL control = {
		.keysize = sizeof(Oid), .entrysize = sizeof(Standing), .hcxt = CurrentMemoryContext};
	HTAB *standings =
		hash_create("Kafka roles", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	List	 *connections = connections_list();
	ListCell *cell;

	foreach (cell, connections)
	{
		Connection *connection = lfirst(cell);
		Standing   *standing;
		const char *problem;
		bool		known;

		if (connection_slot(connection) < *next_slot || !OidIsValid(connection->client.role))
			continue;
		standing = hash_search(standings, &connection->client.role, HASH_ENTER, &known);
		if (!known)
			*standing = read_standing(connection->client.role);
		connection->client.settings = standing->settings;
		if ((problem = objection(standing, connection->client)) != NULL)
			connection_close(connection, problem);
		*next_slot = connection_slot(connection) + 1;
		if (!known && clock_now() >= stop_at)
			return true;
	}
	*next_slot = 0;
	return true;
}

static bool
is_terminated(const Connection *connection, const void *unused)
{
	return registry_is_terminated(connection_slot(connection));
}

/*
 * Nothing wakes a process when a role changes or a password expires, so this
 * looks every second.
 */
Millis
sessions_review(void)
{
	static Millis due;
	static int	  next_slot;
	ErrorData	 *error;

	if (registry_take_terminations())
	{
		connections_close_if(is_terminated, NULL, "it was terminated by an administrator");
		return 0;
	}
	if (!connections_exist())
		return NEVER;
	if (clock_now() < due)
		return due;

	error = try_transaction(review_some, &next_slot);
	if (error != NULL && !error_is_retryable(error))
		log_error(error);
	if (error != NULL || next_slot == 0)
		due = clock_now() + REVIEW_INTERVAL_MS;

	/* Another turn at once gives the memory of closed connections to those that wait. */
	return 0;
}
