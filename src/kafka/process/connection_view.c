/*
 * connection_view.c
 *	  Listing and ending Kafka connections from SQL.
 *
 * The privileges are those of pg_stat_activity and pg_terminate_backend.
 */
#include "postgres.h"

#include <netdb.h>

#include "catalog/pg_authid.h"
#include "common/ip.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "kafka/process/registry.h"
#include "kafka/protocol/protocol.h"

enum
{
	COLUMN_ID,
	COLUMN_ROLE,
	COLUMN_CLIENT_ID,
	COLUMN_CLIENT_ADDR, /* from here on, not everyone may see them */
	COLUMN_CLIENT_PORT,
	COLUMN_TLS,
	COLUMN_LOGIN_METHOD,
	COLUMN_CONNECTED_AT,
	COLUMN_REQUESTS,
	COLUMN_BYTES_RECEIVED,
	COLUMN_BYTES_SENT,
	COLUMN_LAST_REQUEST,
	COLUMN_LAST_REQUEST_AT,
	COLUMN_COUNT
};

PG_FUNCTION_INFO_V1(topics_kafka_connections);
PG_FUNCTION_INFO_V1(topics_terminate_kafka_connection);

/* Control characters, and bytes that are not text in this database, become question marks. */
static text *
show_client_id(ConnectionStatus *status)
{
	Bytes id = {status->client_id, status->client_id_len};
	text *shown;

	for (int i = 0; i < id.len; i++)
		if ((uint8) id.data[i] < ' ' || id.data[i] == '\x7f')
			status->client_id[i] = '?';
	if ((shown = bytes_to_text(id)) != NULL)
		return shown;
	for (int i = 0; i < id.len; i++)
		if (IS_HIGHBIT_SET(id.data[i]))
			status->client_id[i] = '?';
	return bytes_to_text(id);
}

static void
show_details(const ConnectionStatus *status, Datum *values, bool *nulls)
{
	char		host[NI_MAXHOST];
	char		port[NI_MAXSERV];
	const char *api = status->requests > 0 && (uint16) status->last_key < API_KEY_LIMIT
						  ? kafka_apis[status->last_key].name
						  : NULL;

	if (pg_getnameinfo_all(&status->address.addr, (int) status->address.salen, host, sizeof(host),
						   port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV) == 0)
	{
		clean_ipv6_addr(status->address.addr.ss_family, host);
		values[COLUMN_CLIENT_ADDR] = DirectFunctionCall1(inet_in, CStringGetDatum(host));
		values[COLUMN_CLIENT_PORT] = Int32GetDatum(pg_strtoint32(port));
	}
	else
		nulls[COLUMN_CLIENT_ADDR] = nulls[COLUMN_CLIENT_PORT] = true;
	values[COLUMN_TLS] = BoolGetDatum(status->tls);
	values[COLUMN_LOGIN_METHOD] = CStringGetTextDatum(status->method);
	nulls[COLUMN_LOGIN_METHOD] = !OidIsValid(status->role);
	values[COLUMN_CONNECTED_AT] = TimestampTzGetDatum(status->opened_at);
	values[COLUMN_REQUESTS] = Int64GetDatum(status->requests);
	values[COLUMN_BYTES_RECEIVED] = Int64GetDatum(status->bytes_received);
	values[COLUMN_BYTES_SENT] = Int64GetDatum(status->bytes_sent);
	values[COLUMN_LAST_REQUEST] = api != NULL ? CStringGetTextDatum(api) : (Datum) 0;
	nulls[COLUMN_LAST_REQUEST] = api == NULL;
	values[COLUMN_LAST_REQUEST_AT] = TimestampTzGetDatum(status->last_request_at);
	nulls[COLUMN_LAST_REQUEST_AT] = status->requests == 0;
}

Datum
topics_kafka_connections(PG_FUNCTION_ARGS)
{
	ReturnSetInfo	*result = (ReturnSetInfo *) fcinfo->resultinfo;
	bool			 sees_all = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
	ConnectionStatus status;

	InitMaterializedSRF(fcinfo, 0);
	for (int slot = 0; slot < registry_size(); slot++)
	{
		Datum values[COLUMN_COUNT] = {0};
		bool  nulls[COLUMN_COUNT] = {0};

		CHECK_FOR_INTERRUPTS();
		if (!registry_read(slot, &status))
			continue;
		values[COLUMN_ID] = Int64GetDatum(status.number);
		values[COLUMN_ROLE] = ObjectIdGetDatum(status.role);
		values[COLUMN_CLIENT_ID] = PointerGetDatum(show_client_id(&status));
		nulls[COLUMN_CLIENT_ID] = status.client_id_len == 0;
		if (sees_all || has_privs_of_role(GetUserId(), status.role))
			show_details(&status, values, nulls);
		else
			memset(&nulls[COLUMN_CLIENT_ADDR], true, COLUMN_COUNT - COLUMN_CLIENT_ADDR);
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

static void
check_may_terminate(const ConnectionStatus *status)
{
	const char *rule = NULL;

	if (!superuser() && (!OidIsValid(status->role) || superuser_arg(status->role)))
		rule = "Only a superuser may end a superuser's connection, or one that has not logged in.";
	else if (!has_privs_of_role(GetUserId(), status->role) &&
			 !has_privs_of_role(GetUserId(), ROLE_PG_SIGNAL_BACKEND))
		rule = "That takes the privileges of the connection's role, or of pg_signal_backend.";
	if (rule != NULL)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied to terminate Kafka connection " INT64_FORMAT,
							   status->number),
						errhint("%s", rule)));
}

Datum
topics_terminate_kafka_connection(PG_FUNCTION_ARGS)
{
	ConnectionStatus status;

	for (int slot = 0; slot < registry_size(); slot++)
	{
		/* If the connection logs in meanwhile, we go round once more. */
		while (registry_read(slot, &status) && status.number == PG_GETARG_INT64(0))
		{
			check_may_terminate(&status);
			if (registry_terminate(slot, &status))
				PG_RETURN_BOOL(true);
		}
	}
	PG_RETURN_BOOL(false);
}
