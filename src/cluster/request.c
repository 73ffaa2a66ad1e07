/*
 * request.c
 *	  Running a command on another node, as part of this transaction.
 *
 * A request is a row for a shard of topics_cluster.route on that node, or for
 * the reference table topics_cluster.broadcast.  Their trigger runs the command
 * and discards the row.  So Citus connects, begins and commits as for any write.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "cluster/citus.h"
#include "cluster/request.h"
#include "compat.h"
#include "meta/placement.h"
#include "meta/tables.h"
#include "util/polite_lock.h"

typedef struct Route
{
	int	   node;
	int	   slot;
	int64  shard;
	uint64 found_at; /* a count of catalog changes, which a shard's move is one of */
} Route;

static bool running;

void
request_check_caller(void)
{
	if (!superuser())
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("only pg_topics may call this function"),
						errhint("Use the functions in schema topics.")));
}

void
continue_as(Oid role)
{
	Oid owner;
	int context;

	GetUserIdAndSecContext(&owner, &context);
	SetUserIdAndSecContext(role, context);
}

Oid
request_role(FunctionCallInfo fcinfo)
{
	request_check_caller();
	return get_role_oid(TextDatumGetCString(PG_GETARG_DATUM(0)), false);
}

Topic *
request_topic(FunctionCallInfo fcinfo, TopicAccess access)
{
	request_check_caller();
	return topic_open(TextDatumGetCString(PG_GETARG_DATUM(0)), access);
}

static void
take_route(HeapTuple row, TupleDesc desc, void *context)
{
	Route *route = context;
	bool   isnull;

	route->slot = DatumGetInt32(heap_getattr(row, 1, desc, &isnull));
	route->shard = DatumGetInt64(heap_getattr(row, 2, desc, &isnull));
}

/* Returns a slot whose shard is on that node, and keeps Citus from moving the shard. */
static int
lock_route(int node)
{
	static HTAB *routes;
	Route		*route;
	bool		 found;

	if (routes == NULL)
		routes = hash_create("pg_topics routes", 16,
							 &(HASHCTL){.keysize = sizeof(int), .entrysize = sizeof(Route)},
							 HASH_ELEM | HASH_BLOBS);
	route = hash_search(routes, &node, HASH_ENTER, &found);
	if (!found)
		route->found_at = 0;
	do
	{
		uint64 changes = catalog_changes;

		if (route->found_at != changes)
			catalog_query("SELECT * FROM topics_data.find_route($1)", SQL_ARGS(INT4_ARG(node)),
						  take_route, route);
		route->found_at = changes;
		catalog_execute("SELECT lock_shard_metadata($1, ARRAY[$2])", INT4_ARG(ShareLock),
						INT8_ARG(route->shard));
		AcceptInvalidationMessages();
	} while (route->found_at != catalog_changes);
	return route->slot;
}

PG_FUNCTION_INFO_V1(topics_route_to);
Datum
topics_route_to(PG_FUNCTION_ARGS)
{
	request_check_caller();
	PG_RETURN_INT32(lock_route(PG_GETARG_INT32(0)));
}

/*
 * Citus does not count this node's own writes, so it would commit a single other
 * node in one phase.  An INSERT ... SELECT makes it use two, even with no rows.
 */
static void
use_two_phases(void)
{
	catalog_query("INSERT INTO topics_cluster.route (slot) SELECT 0 WHERE false", NULL, 0, NULL,
				  NULL);
}

/*
 * Outside BEGIN, Citus runs each query in a transaction of its own, unless it already
 * coordinates one.  This call makes it start, and works on a standby too.
 */
void
keep_transactions_open(void)
{
	if (!citus_is_coordinating())
		catalog_query("SELECT create_intermediate_result('pg_topics', 'SELECT 1 WHERE false')",
					  NULL, 0, NULL, NULL);
}

/* Under SERIALIZABLE even a transaction that has only read can fail to commit. */
static bool
has_nothing_else_to_commit(void)
{
	return !TransactionIdIsValid(GetTopTransactionIdIfAny()) && !IsolationIsSerializable() &&
		   !citus_is_coordinating();
}

void
requests_send(const char *command, List *requests, bool last)
{
	SavedUser saved = become_catalog_owner();
	ListCell *cell;

	/* A trigger on a shard may have produced.  Citus refuses this later if it must prepare us. */
	if (citus_is_participant())
		set_config_option("citus.allow_nested_distributed_execution", "on", PGC_SUSET,
						  PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	if (!last || list_length(requests) > 1 || !has_nothing_else_to_commit())
		use_two_phases();
	foreach (cell, requests)
	{
		const NodeRequest *request = lfirst(cell);
		Datum			   argument = CStringGetTextDatum(request->argument);
		ArrayType *arguments = construct_array(&argument, 1, TEXTOID, -1, false, TYPALIGN_INT);
		bool	   is_coordinator = request->node == COORDINATOR_NODE;

		catalog_execute(
			is_coordinator ? "INSERT INTO topics_cluster.coordinator VALUES ($2, $3, $4, $5)"
						   : "INSERT INTO topics_cluster.route VALUES ($1, $2, $3, $4, $5)",
			INT4_ARG(is_coordinator ? 0 : lock_route(request->node)), INT4_ARG(request->node),
			TEXT_ARG(command), ((SqlArg){TEXTARRAYOID, PointerGetDatum(arguments)}),
			((SqlArg){BYTEAOID, PointerGetDatum(bytes_to_bytea(request->payload))}));
	}
	restore_user(saved);
}

/* A table of Citus's that this transaction has written to, or InvalidOid. */
static Oid
find_written_table(void)
{
	ListCell *cell;

	foreach (cell, catalog_query_ids("SELECT logicalrelid::oid FROM pg_dist_partition", NULL, 0))
	{
		if (holds_relation_lock(lfirst_oid(cell), RowExclusiveLock))
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

static bool
has_routes(void)
{
	static uint64 found_at;
	static bool	  found;
	uint64		  changes = catalog_changes;

	if (found_at != changes)
		found = catalog_query("SELECT WHERE topics_data.has_routes()", NULL, 0, NULL, NULL) > 0;
	found_at = changes;
	return found;
}

/* Planning it can run the table's defaults and index expressions, so a superuser must not. */
static void
insert_nothing(HeapTuple row, TupleDesc desc, void *context)
{
	bool	  isnull;
	Oid		  role = DatumGetObjectId(heap_getattr(row, 1, desc, &isnull));
	char	 *command = SPI_getvalue(row, desc, 2);
	SavedUser saved = become_catalog_owner();

	continue_as(role);
	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_connect();
	if (SPI_execute(command, false, 0) != SPI_OK_INSERT)
		elog(ERROR, "could not run \"%s\"", command);
	SPI_finish();
	PopActiveSnapshot();
	restore_user(saved);
}

/* A database that has never had a distributed topic has no routes, but any table will do. */
void
require_two_phase_commit(void)
{
	Oid table;

	if (likely(!citus_is_coordinating()) || !TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return;
	if (has_routes())
		use_two_phases();
	else if (OidIsValid(table = find_written_table()))
		catalog_query("SELECT * FROM topics_data.empty_insert($1, $2)",
					  SQL_ARGS(OID_ARG(table), OID_ARG(GetUserId())), insert_nothing, NULL);
}

bool
request_is_running(void)
{
	return running;
}

static SqlArg
column_of_request(const TriggerData *trigger, const char *name)
{
	TupleDesc desc = RelationGetDescr(trigger->tg_relation);
	int		  attnum = SPI_fnumber(desc, name);
	SqlArg	  column;

	if (attnum <= 0)
		catalog_damaged(psprintf("A table of requests has no column \"%s\".", name));
	column.type = SPI_gettypeid(desc, attnum);
	column.value = slot_getattr(trigger->tg_trigslot, attnum, &column.isnull);
	return column;
}

void
request_run(void (*body)(void *argument), void *argument)
{
	bool was_running = running;

	running = true;
	PG_TRY();
	{
		body(argument);
	}
	PG_FINALLY();
	{
		running = was_running;
	}
	PG_END_TRY();
}

static void
run_command(void *trigger)
{
	catalog_execute(TextDatumGetCString(column_of_request(trigger, "command").value),
					column_of_request(trigger, "arguments"), column_of_request(trigger, "payload"));
}

/* A request's "node" is where it is to run, or for a broadcast the one node where it is not. */
PG_FUNCTION_INFO_V1(topics_take_request);
Datum
topics_take_request(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;
	bool		 is_named;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(trigger->tg_event) || !superuser())
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("only pg_topics may write to the tables in schema topics_cluster"),
						errhint("Leave out that schema.")));

	is_named = DatumGetInt32(column_of_request(trigger, "node").value) == citus_local_node();
	if (trigger->tg_trigger->tgnargs == 0 && !is_named)
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("a request of pg_topics has reached the wrong node"),
				 errdetail("Citus has just moved a shard."), errhint("Retry the transaction.")));
	if (trigger->tg_trigger->tgnargs == 0 || !is_named)
		request_run(run_command, trigger);
	return PointerGetDatum(NULL);
}

PG_FUNCTION_INFO_V1(topics_local_node);
Datum
topics_local_node(PG_FUNCTION_ARGS)
{
	int node = citus_local_node();

	fcinfo->isnull = node == NO_NODE;
	PG_RETURN_INT32(node);
}
