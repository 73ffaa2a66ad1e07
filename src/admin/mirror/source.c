/*
 * source.c
 *	  Asking the source, through postgres_fdw and as the current user.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "admin/mirror/source.h"

#define ROWS_PER_FETCH 100

/* InvalidOid stands for PUBLIC. */
static bool
has_mapping(const ForeignServer *server, Oid role)
{
	return SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(role),
								 ObjectIdGetDatum(server->serverid));
}

void
source_check_server(const char *name)
{
	ForeignServer *server = GetForeignServerByName(name, true);
	char		  *role = GetUserNameFromId(GetUserId(), false);
	char		  *handler =
		 server != NULL ? get_func_name(GetForeignDataWrapper(server->fdwid)->fdwhandler) : NULL;

	if (handler == NULL || strcmp(handler, "postgres_fdw_handler") != 0)
		ereport(ERROR,
				(errcode(server == NULL ? ERRCODE_UNDEFINED_OBJECT : ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("there is no server \"%s\" of postgres_fdw", name),
				 errhint("Pass the name that CREATE SERVER gave to the source, not its address.")));
	if (!DatumGetBool(DirectFunctionCall2(has_server_privilege_id,
										  ObjectIdGetDatum(server->serverid),
										  CStringGetTextDatum("USAGE"))))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied for foreign server %s", name),
						errhint("Its owner can run GRANT USAGE ON FOREIGN SERVER %s TO %s.",
								quote_identifier(name), quote_identifier(role))));
	if (!has_mapping(server, GetUserId()) && !has_mapping(server, InvalidOid))
		ereport(
			ERROR,
			(errcode(ERRCODE_UNDEFINED_OBJECT),
			 errmsg("role \"%s\" has no user mapping for server \"%s\"", role, name),
			 errhint(
				 "Run CREATE USER MAPPING FOR %s SERVER %s OPTIONS (user '...', password '...'), "
				 "naming the topic's owner there.",
				 quote_identifier(role), quote_identifier(name))));
}

static char *
table_name(void)
{
	return psprintf(DATA_SCHEMA ".source_%d", MyProcPid);
}

/* Nobody else ever sees the table.  In our schema it needs no privilege to create one. */
Source
source_open(const char *server, const char *topic)
{
	char *sql = psprintf("CREATE FOREIGN TABLE %s (request jsonb, fields jsonb, batches bytea)"
						 " SERVER %s OPTIONS (schema_name 'topics', table_name 'export',"
						 " fetch_size '%d', use_remote_estimate 'false')",
						 table_name(), quote_identifier(server), ROWS_PER_FETCH);
	CreateForeignTableStmt *statement = parse_statement(sql);
	Oid						user = GetUserId();
	SavedUser				saved = become_catalog_owner();
	Oid relid = DefineRelation(&statement->base, RELKIND_FOREIGN_TABLE, user, NULL, sql).objectId;

	restore_user(saved);
	CreateForeignTable(statement, relid);
	CommandCounterIncrement();
	return (Source){server, topic, relid};
}

void
source_close(const Source *source)
{
	performDeletion(&(ObjectAddress){RelationRelationId, source->relid, 0}, DROP_RESTRICT,
					PERFORM_DELETION_INTERNAL);
}

static void
name_source(void *argument)
{
	const Source *source = argument;

	if (geterrcode() == ERRCODE_UNDEFINED_TABLE)
		errhint("The server's database needs pg_topics, of the same version as here.");
	errcontext("reading topic \"%s\" on server \"%s\"", source->topic, source->server);
}

/* Sends the request first, if there is no portal yet. */
static SPITupleTable *
fetch_rows(const Source *source, Datum request, Portal *portal)
{
	ErrorContextCallback context = {error_context_stack, name_source, (void *) source};

	error_context_stack = &context;
	if (*portal == NULL)
		*portal = SPI_cursor_open_with_args(
			NULL,
			psprintf("SELECT fields, batches FROM %s WHERE request OPERATOR(pg_catalog.=) $1",
					 table_name()),
			1, &(Oid){JSONBOID}, &request, NULL, true, CURSOR_OPT_NO_SCROLL);
	SPI_cursor_fetch(*portal, true, ROWS_PER_FETCH);
	error_context_stack = context.previous;
	return SPI_tuptable;
}

void
source_ask(const Source *source, const char *what, Jsonb *arguments, ReplyCallback each_row,
		   void *context)
{
	MemoryContext row_context;
	Datum		  request;
	Portal		  portal = NULL;
	uint64		  count;

	SPI_connect();
	row_context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics reply", ALLOCSET_DEFAULT_SIZES);
	request = PointerGetDatum(fields_query(
		"SELECT coalesce($1, '{}') || jsonb_build_object('format', $2, 'topic', $3, 'what', $4)",
		SQL_ARGS((SqlArg){JSONBOID, PointerGetDatum(arguments), arguments == NULL},
				 INT4_ARG(MIRROR_FORMAT), TEXT_ARG(source->topic), TEXT_ARG(what))));
	do
	{
		SPITupleTable *rows = fetch_rows(source, request, &portal);

		count = rows->numvals;
		for (uint64 i = 0; i < count; i++)
		{
			Datum values[2];
			bool  nulls[2];

			MemoryContextSwitchTo(row_context);
			heap_deform_tuple(rows->vals[i], rows->tupdesc, values, nulls);
			each_row(nulls[0] ? NULL : DatumGetJsonbP(values[0]),
					 nulls[1] ? NULL_BYTES : bytes_from_bytea(values[1]), context);
			MemoryContextReset(row_context);
		}
		SPI_freetuptable(rows);
	} while (count == ROWS_PER_FETCH);
	SPI_cursor_close(portal);
	SPI_finish();
}
