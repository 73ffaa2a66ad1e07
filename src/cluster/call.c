/*
 * call.c
 *	  Making the current SQL function's call on other nodes, as the calling role.
 *
 * A call travels as SQL text, and each row comes back as JSON.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/tstoreReceiver.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "cluster/call.h"
#include "cluster/citus.h"
#include "meta/object_lock.h"
#include "meta/tables.h"
#include "util/transact.h"

/* The caller has pinned the search path, so that names come out in full. */
static char *
call_as_sql(FunctionCallInfo fcinfo)
{
	Oid		   function = fcinfo->flinfo->fn_oid;
	StringInfo sql = makeStringInfo();
	Oid		  *types;
	int		   nargs;

	get_func_signature(function, &types, &nargs);
	appendStringInfo(sql, "SELECT * FROM %s(",
					 quote_qualified_identifier(get_namespace_name(get_func_namespace(function)),
												get_func_name(function)));
	for (int i = 0; i < nargs; i++)
	{
		Oid	 output;
		bool is_varlena;

		getTypeOutputInfo(types[i], &output, &is_varlena);
		appendStringInfo(
			sql, "%s%s::%s", i > 0 ? ", " : "",
			PG_ARGISNULL(i) ? "NULL"
							: quote_literal_cstr(OidOutputFunctionCall(output, PG_GETARG_DATUM(i))),
			format_type_be_qualified(types[i]));
	}
	appendStringInfoString(sql, ") AS result");
	return sql->data;
}

/* An SQL expression for the array that topics_data.call_as takes. */
static char *
describe_call(const Topic *topic, FunctionCallInfo fcinfo)
{
	char	 *role = GetUserNameFromId(GetUserId(), false);
	SavedUser saved = become_catalog_owner();
	char	 *sql;

	/* The other styles write a zone's abbreviation, which may be read as another zone's. */
	set_config_option("DateStyle", "ISO", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
					  false);
	sql = call_as_sql(fcinfo);
	restore_user(saved);
	return psprintf("topics_data.describe_call(%s, %s, %s)", quote_literal_cstr(role),
					quote_literal_cstr(sql), topic ? quote_literal_cstr(topic->name) : "NULL");
}

static void
run_into(Tuplestorestate *rows, TupleDesc desc, const char *sql)
{
	DestReceiver *receiver = CreateDestReceiver(rows != NULL ? DestTuplestore : DestNone);

	if (rows != NULL)
		SetTuplestoreDestReceiverParams(receiver, rows, CurrentMemoryContext, true, desc,
										"a node's answer does not have the expected columns");
	SPI_connect();
	if (SPI_execute_extended(sql, &(SPIExecuteOptions){.dest = receiver}) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
	SPI_finish();
	receiver->rDestroy(receiver);
}

void
add_query_rows(FunctionCallInfo fcinfo, const char *sql)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	SavedUser	   saved = become_catalog_owner();

	run_into(result->setResult, result->setDesc, sql);
	restore_user(saved);
}

void
call_other_nodes(const Topic *topic, FunctionCallInfo fcinfo)
{
	char	 *call = describe_call(topic, fcinfo);
	SavedUser saved = become_catalog_owner();

	run_into(NULL, NULL, psprintf("SELECT topics_data.call_other_nodes(%s)", call));
	restore_user(saved);
}

void
run_on_owners(const Topic *topic, const char *command, int level, bool past_owners)
{
	/* That is how Citus names the connection that it opens for this. */
	if (strncmp(application_name, "citus_run_command", strlen("citus_run_command")) == 0)
		return;

	/* The command could wait for our locks there, and no node would see the deadlock. */
	if (citus_is_coordinating())
		ereport(
			ERROR,
			(errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
			 errmsg(
				 "cannot maintain distributed topic \"%s\" in a transaction that has used other nodes",
				 topic->name),
			 errhint("Make the call in a transaction of its own.")));
	run_into(NULL, NULL,
			 psprintf("SELECT topics_data.run_on_owners(%s, %s, %s, %s)",
					  quote_literal_cstr(topic->name), quote_literal_cstr(command),
					  level == ERROR ? "true" : "false", past_owners ? "true" : "false"));
}

static Datum
return_value(FunctionCallInfo fcinfo, const char *sql)
{
	SavedUser saved = become_catalog_owner();
	Datum	  value;

	SPI_connect();
	if (SPI_execute(sql, false, 0) != SPI_OK_SELECT || SPI_processed != 1)
		elog(ERROR, "a node has not answered with one row");
	value = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &fcinfo->isnull);
	if (!fcinfo->isnull)
		value = SPI_datumTransfer(value, TupleDescAttr(SPI_tuptable->tupdesc, 0)->attbyval,
								  TupleDescAttr(SPI_tuptable->tupdesc, 0)->attlen);
	SPI_finish();
	restore_user(saved);
	return value;
}

/* "answers" is a function that gives a node and a JSON object for each row. */
static Datum
return_merged(FunctionCallInfo fcinfo, const char *answers, const char *merge)
{
	StringInfo names = makeStringInfo();
	StringInfo columns = makeStringInfo();
	TupleDesc  desc;
	Oid		   type;
	char	  *sql;

	if (get_call_result_type(fcinfo, &type, &desc) != TYPEFUNC_COMPOSITE)
	{
		desc = CreateTemplateTupleDesc(1);
		TupleDescInitEntry(desc, 1, "result", type == VOIDOID ? TEXTOID : type, -1, 0);
	}
	for (int i = 0; i < desc->natts; i++)
	{
		const char *name = quote_identifier(NameStr(TupleDescAttr(desc, i)->attname));

		appendStringInfo(names, "%s%s", i > 0 ? ", " : "", name);
		appendStringInfo(columns, "%s%s %s", i > 0 ? ", " : "", name,
						 format_type_be_qualified(TupleDescAttr(desc, i)->atttypid));
	}
	sql =
		psprintf("WITH parts AS (SELECT a.node, r.* FROM %s a, json_to_record(a.fields) AS r (%s))"
				 " SELECT %s FROM (%s) AS merged",
				 answers, columns->data, names->data, merge);
	if (!fcinfo->flinfo->fn_retset)
		return return_value(fcinfo, sql);
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	add_query_rows(fcinfo, sql);
	return 0;
}

Datum
call_node(const Topic *topic, FunctionCallInfo fcinfo, CallKind kind, int node)
{
	return return_merged(fcinfo,
						 psprintf("topics_data.call_nodes('{%d}', %s, %s)", node,
								  describe_call(topic, fcinfo),
								  kind == CALL_WRITES ? "true" : "false"),
						 "TABLE parts");
}

Datum
call_owner(const Topic *topic, FunctionCallInfo fcinfo, CallKind kind, int partition)
{
	/* The sender's map was stale.  Passing the call on could send it round in a circle. */
	if (request_is_running())
		topic_check_owner(topic, partition);
	return call_node(topic, fcinfo, kind, (int) topic->layout.owners[partition]);
}

/* The placement lock keeps a partition from being seen on two nodes, or on none. */
Datum
call_all_nodes(const Topic *topic, FunctionCallInfo fcinfo, CallKind kind, const char *merge)
{
	Datum result;

	topic = placement_lock(topic, ShareLock);
	result =
		return_merged(fcinfo,
					  psprintf("topics_data.call_all_nodes(%s, %s)", describe_call(topic, fcinfo),
							   kind == CALL_WRITES ? "true" : "false"),
					  merge);
	if (kind == CALL_READS)
		object_unlock(LOCK_PLACEMENT, topic->id, 0, ShareLock);
	return result;
}

static void
run_call(void *argument)
{
	FunctionCallInfo fcinfo = argument;
	ReturnSetInfo	*result = (ReturnSetInfo *) fcinfo->resultinfo;

	run_into(result->setResult, result->setDesc,
			 psprintf("SELECT pg_catalog.to_json(r.*)::pg_catalog.text FROM (%s) r",
					  TextDatumGetCString(PG_GETARG_DATUM(1))));
}

PG_FUNCTION_INFO_V1(topics_call_as);
Datum
topics_call_as(PG_FUNCTION_ARGS)
{
	static const char *const settings[] = {"TimeZone", "DateStyle", "IntervalStyle"};
	Oid						 role = request_role(fcinfo);
	SavedUser				 saved = become_catalog_owner();

	for (int i = 0; i < (int) lengthof(settings); i++)
		set_config_option(settings[i], TextDatumGetCString(PG_GETARG_DATUM(2 + i)), PGC_USERSET,
						  PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);

	/* The node that was called gives any notice, and gives it once. */
	set_config_option("client_min_messages", "warning", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
	continue_as(role);
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	request_run(run_call, fcinfo);
	restore_user(saved);
	return 0;
}

static bool
has_map(const Layout *layout, Datum owners)
{
	return layout->nsegments > 0 && layout->owners != NULL &&
		   memcmp(layout->owners, ARR_DATA_PTR(DatumGetArrayTypeP(owners)),
				  sizeof(int64) * Min(layout->width, array_count(owners))) == 0;
}

/* A move that has committed on the sender may still be committing here. */
PG_FUNCTION_INFO_V1(topics_require_map);
Datum
topics_require_map(PG_FUNCTION_ARGS)
{
	Topic *topic = request_topic(fcinfo, TOPIC_DESCRIBE);
	Datum  owners = PG_GETARG_DATUM(1);

	if (!has_map(&topic->layout, owners))
		topic = placement_lock(topic, ShareLock);
	if (!has_map(IsolationUsesXactSnapshot() ? topic_layout(topic, GetActiveSnapshot())
											 : &topic->layout,
				 owners))
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("a partition of topic \"%s\" has moved to another node", topic->name),
				 errhint("Retry the transaction.")));
	PG_RETURN_VOID();
}

static bool
is_connection_error(const ErrorData *error)
{
	return ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_CONNECTION_EXCEPTION ||
		   error->sqlerrcode == ERRCODE_ADMIN_SHUTDOWN ||
		   error->sqlerrcode == ERRCODE_CRASH_SHUTDOWN ||
		   error->sqlerrcode == ERRCODE_CANNOT_CONNECT_NOW;
}

static void
take_name(HeapTuple row, TupleDesc desc, void *name)
{
	*(char **) name = SPI_getvalue(row, desc, 1);
}

/* Each try may wait for a time-out, so a statement tries a node only until it has failed. */
bool
try_node(int node, bool (*body)(void *argument), void *argument)
{
	static List		  *failed;
	static TimestampTz failed_in;
	MemoryContext	   caller;
	ErrorData		  *error;
	char			  *name = NULL;

	if (failed_in != GetCurrentStatementStartTimestamp())
	{
		list_free(failed);
		failed = NIL;
		failed_in = GetCurrentStatementStartTimestamp();
	}
	if (list_member_int(failed, node))
		return false;
	error = try_subtransaction(body, argument);
	if (error == NULL)
		return true;
	if (!is_connection_error(error))
		ReThrowError(error);

	caller = MemoryContextSwitchTo(TopMemoryContext);
	failed = lappend_int(failed, node);
	MemoryContextSwitchTo(caller);
	catalog_query("SELECT topics_data.node_name($1)", SQL_ARGS(INT4_ARG(node)), take_name, &name);
	ereport(WARNING, (errcode(ERRCODE_CONNECTION_FAILURE),
					  errmsg("node %s does not answer, so its partitions are left out", name),
					  errdetail_internal("%s", error->message),
					  errhint("topics.placement shows which they are.")));
	return false;
}
