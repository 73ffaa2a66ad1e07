/*
 * repeat.c
 *	  Making a change to a distributed topic on every node.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "cluster/citus.h"
#include "cluster/repeat.h"
#include "cluster/request.h"
#include "meta/placement.h"
#include "meta/tables.h"

/* These work on the node that is called, or route by themselves.  A name covers its _bytes twin. */
static const char *const local_functions[] = {
	"append",  "consume", "distribute_topic", "drop_topic", "heartbeat", "leave", "peek",
	"pending", "poll",	  "receive_batches",  "release",	"verify",	 "wait",
};

/* These are called on every node.  Whatever is in neither list is refused. */
static const char *const repeated_functions[] = {
	"configure", "configure_group", "create_group", "drop_group", "pause", "resume", "roll",
	"seek",		 "set_types",
};

static bool
is_listed(const char *function, const char *const *names, int count)
{
	for (int i = 0; i < count; i++)
	{
		size_t length = strlen(names[i]);

		if (strncmp(function, names[i], length) == 0 &&
			(function[length] == '\0' || strcmp(function + length, "_bytes") == 0))
			return true;
	}
	return false;
}

/* The caller has pinned the search path, so that names come out in full. */
static char *
call_as_sql(FunctionCallInfo fcinfo, const char *function)
{
	StringInfo sql = makeStringInfo();
	Oid		  *types;
	int		   nargs;

	get_func_signature(fcinfo->flinfo->fn_oid, &types, &nargs);
	appendStringInfo(sql, "SELECT FROM topics.%s(", quote_identifier(function));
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
	appendStringInfoChar(sql, ')');
	return sql->data;
}

static void
on_distributed_call(const Topic *topic, FunctionCallInfo fcinfo)
{
	char	 *function = get_func_name(fcinfo->flinfo->fn_oid);
	char	 *role = GetUserNameFromId(GetUserId(), false);
	SavedUser saved;

	if (request_is_running() || is_listed(function, local_functions, lengthof(local_functions)))
		return;
	if (!is_listed(function, repeated_functions, lengthof(repeated_functions)))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("topics.%s() does not work on distributed topic \"%s\"", function,
							   topic->name),
						errhint("Use a topic that is not distributed.")));

	/* Times that are given as text must mean the same on every node. */
	saved = become_catalog_owner();
	catalog_execute("SELECT topics_data.on_other_nodes("
					" 'SELECT topics_data.call_as($1[1], $1[2], $1[3], $1[4], $1[5])',"
					" ARRAY[$1, $2, current_setting('TimeZone'), current_setting('DateStyle'),"
					"  current_setting('IntervalStyle')])",
					TEXT_ARG(role), TEXT_ARG(call_as_sql(fcinfo, function)));
	restore_user(saved);
}

PG_FUNCTION_INFO_V1(topics_call_as);
Datum
topics_call_as(PG_FUNCTION_ARGS)
{
	static const char *const settings[] = {"TimeZone", "DateStyle", "IntervalStyle"};
	Oid						 role = get_role_oid(TextDatumGetCString(PG_GETARG_DATUM(0)), false);
	SavedUser				 saved = become_catalog_owner();
	Oid						 owner;
	int						 context;

	for (int i = 0; i < (int) lengthof(settings); i++)
		set_config_option(settings[i], TextDatumGetCString(PG_GETARG_DATUM(2 + i)), PGC_USERSET,
						  PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);

	/* The node that was called gives any notice, and gives it once. */
	set_config_option("client_min_messages", "warning", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
	GetUserIdAndSecContext(&owner, &context);
	SetUserIdAndSecContext(role, context);
	SPI_connect();
	SPI_execute(TextDatumGetCString(PG_GETARG_DATUM(1)), false, 0);
	SPI_finish();
	restore_user(saved);
	PG_RETURN_VOID();
}

/* Citus itself repeats some commands on each node, such as DROP OWNED. */
static bool
is_origin(void)
{
	return citus_local_node() != NO_NODE && !request_is_running() && !citus_is_participant();
}

static bool
may_concern_topics(Node *command)
{
	GrantStmt *grant = (GrantStmt *) command;

	return IsA(command, AlterTableStmt) ||
		   (IsA(command, GrantStmt) && grant->objtype == OBJECT_TABLE);
}

void
repeat_privileges(Node *command)
{
	if (is_origin() && may_concern_topics(command))
		catalog_query("SELECT topics_data.repeat_privileges()", NULL, 0, NULL, NULL);
}

void
repeat_drop(int32 topic_id)
{
	if (is_origin())
		catalog_execute("SELECT topics_data.on_other_nodes("
						" 'SELECT topics_data.drop_copy($1[1])', ARRAY[name])"
						" FROM topics_data.topic WHERE id = $1 AND owners IS NOT NULL",
						INT4_ARG(topic_id));
}

void
repeat_init(void)
{
	distributed_call_hook = on_distributed_call;
}
