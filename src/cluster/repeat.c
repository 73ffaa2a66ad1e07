/*
 * repeat.c
 *	  Making a change to a distributed topic on every node.
 */
#include "postgres.h"

#include "nodes/parsenodes.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "cluster/call.h"
#include "cluster/citus.h"
#include "cluster/repeat.h"
#include "cluster/request.h"
#include "meta/placement.h"
#include "meta/tables.h"
#include "util/args.h"

/* These keep to the node that is called.  A name covers its _bytes twin. */
static const char *const local_functions[] = {
	"check_position", "consume", "heartbeat", "leave",		  "peek",
	"pending",		  "poll",	 "skip",	  "timeline_end",
};

/* These reach other nodes by themselves; see call.h. */
static const char *const routing_functions[] = {
	"append",	  "commit_offset",	 "delete_records",	"distribute_topic",
	"drop_topic", "erase",			 "key_counts",		"key_history",
	"latest",	  "offset_for_time", "partition_loads", "read",
	"redrive",	  "remap_waits",	 "report_subject",	"roll",
	"seek",		  "verify",
};

/* These are called on every node.  Whatever is in no list is refused. */
static const char *const repeated_functions[] = {
	"configure", "configure_group", "create_group", "drop_group",  "pause",
	"resume",	 "set_types",		"subscribe",	"unsubscribe",
};

/* These need their group on every node, and one that was made by its first use is not. */
static const char *const group_functions[] = {
	"commit_offset", "configure_group", "create_group", "drop_group", "pause",
	"redrive",		 "resume",			"seek",			"subscribe",  "unsubscribe",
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

/* A consumer's commit must not need the other nodes. */
static bool
commits_own_offset(const char *function, const Topic *topic, FunctionCallInfo fcinfo)
{
	int partition;

	if (strcmp(function, "commit_offset") != 0)
		return false;
	partition = DatumGetInt32(required_arg(fcinfo, 2, "partition"));
	topic_check_partition(topic, partition, topic->layout.width);
	return layout_owns(&topic->layout, partition);
}

static void
on_distributed_call(const Topic *topic, FunctionCallInfo fcinfo)
{
	char *function = get_func_name(fcinfo->flinfo->fn_oid);
	bool  is_repeated = is_listed(function, repeated_functions, lengthof(repeated_functions));

	if (request_is_running() || is_listed(function, local_functions, lengthof(local_functions)))
		return;
	if (!is_repeated && !is_listed(function, routing_functions, lengthof(routing_functions)))
		refuse_if_distributed(topic, psprintf("topics.%s()", function));
	if (is_listed(function, group_functions, lengthof(group_functions)))
		catalog_execute("SELECT topics_data.spread_group($1, $2, $3)", TEXT_ARG(topic->name),
						TEXT_ARG(name_arg(fcinfo, 1, "group_name")),
						BOOL_ARG(commits_own_offset(function, topic, fcinfo)));
	if (is_repeated)
		call_other_nodes(topic, fcinfo);
	else if (strcmp(function, "roll") == 0)
		run_on_owners(topic, "SELECT topics.roll(%L)", ERROR, false);
}

void
refuse_if_distributed(const Topic *topic, const char *what)
{
	if (topic_is_distributed(topic))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("%s does not work on distributed topic \"%s\"", what, topic->name),
						errhint("Use a topic that is not distributed.")));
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
