/*
 * subscribe.c
 *	  Giving a group a handler, and taking it away.
 */
#include "postgres.h"

#include <signal.h>

#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "group/group_config.h"
#include "group/manage.h"
#include "pipeline/owner_settings.h"
#include "pipeline/restore_hold.h"
#include "pipeline/runner_pool.h"
#include "pipeline/subscribe.h"
#include "util/args.h"
#include "util/transact.h"

/* How long a running handler gets to finish. */
#define PATIENCE "2s"

typedef struct GroupLock
{
	const Topic *topic;
	const char	*name;
} GroupLock;

/* It joins the lock's queue, which keeps runners from starting another turn. */
static bool
lock_patiently(void *argument)
{
	const GroupLock *lock = argument;
	int				 settings = NewGUCNestLevel();

	set_config_option("lock_timeout", PATIENCE, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
					  0, false);
	group_lock(lock->topic, lock->name, ExclusiveLock, true);
	AtEOXact_GUC(true, settings);
	return true;
}

static void
end_runners_of(int32 group_id)
{
	PoolReport report;
	ListCell  *cell;

	pool_report(group_id, &report);
	foreach (cell, report.pids)
	{
		if (lfirst_int(cell) != MyProcPid)
			kill(lfirst_int(cell), SIGTERM);
	}
}

ConsumerGroup *
subscription_lock(const Topic *topic, const ConsumerGroup *group)
{
	if (group->config.handler != NULL && !group_lock(topic, group->name, ExclusiveLock, false))
	{
		ErrorData *error = try_subtransaction(lock_patiently, &(GroupLock){topic, group->name});

		if (error != NULL && error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
			ReThrowError(error);
		if (error != NULL)
			end_runners_of(group->id);
	}
	group_lock(topic, group->name, ExclusiveLock, true);
	return group_find_locked(topic, group->name);
}

static ConsumerGroup *
open_group(const Topic *topic, const char *name)
{
	ConsumerGroup *group = group_find(topic, name);

	if (group != NULL)
	{
		group_check_access(topic, group);
		subscription_lock(topic, group);
	}
	return group_open(topic, name, ExclusiveLock);
}

static bool
has_setting(Jsonb *config, const char *name)
{
	JsonbValue value;

	return getKeyJsonValueFromContainer(&config->root, name, (int) strlen(name), &value) != NULL;
}

/* Workers run side by side only in different lanes, so a group gets enough unless it has chosen. */
static Jsonb *
with_enough_lanes(const Topic *topic, const ConsumerGroup *group, Jsonb *changes)
{
	Jsonb	   *merged = options_merge(subscription_options, group->stored_config, changes);
	int			partitions = topic->layout.partitions;
	GroupConfig config;

	options_parse(subscription_options, merged, &config);
	if (has_setting(merged, "lanes") || config.workers <= partitions)
		return changes;
	return DatumGetJsonbP(DirectFunctionCall2(
		jsonb_concat, JsonbPGetDatum(changes),
		DirectFunctionCall1(jsonb_in, CStringGetDatum(psprintf(
										  "{\"lanes\": %d}",
										  (int) (config.workers + partitions - 1) / partitions)))));
}

static void
check_room(const ConsumerGroup *group)
{
	if (group->config.handler == NULL &&
		catalog_execute("SELECT FROM topics_data.consumer_group WHERE config ? 'handler' OFFSET $1",
						INT4_ARG(MAX_SUBSCRIPTIONS - 1)) > 0)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("a database can have at most %d subscriptions", MAX_SUBSCRIPTIONS),
						errhint("Unsubscribe one that is no longer needed.")));
}

static void
check_owner_may_call(const ConsumerGroup *group, Oid function)
{
	if (function_aclcheck_compat(function, group->owner, ACL_EXECUTE) != ACLCHECK_OK ||
		namespace_aclcheck_compat(get_func_namespace(function), group->owner, ACL_USAGE) !=
			ACLCHECK_OK)
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("role \"%s\" may not execute function %s",
						GetUserNameFromId(group->owner, false), format_procedure(function)),
				 errhint("Grant the group's owner EXECUTE on it, and USAGE on its schema.")));
}

/* Migration tools set the path, and the function would then work for them and fail for us. */
static void
warn_of_search_path(const ConsumerGroup *group, Oid function)
{
	if (owner_settings_would_undo("search_path") &&
		catalog_execute(
			"SELECT FROM pg_proc WHERE oid = $1::oid AND prosqlbody IS NULL AND NOT EXISTS"
			" (SELECT FROM unnest(proconfig) c WHERE starts_with(c, 'search_path='))",
			INT8_ARG(function)) > 0)
		ereport(
			NOTICE,
			(errmsg(
				 "the handler will have the search_path of role \"%s\", not that of this session",
				 GetUserNameFromId(group->owner, false)),
			 errhint("If it needs this one, run ALTER FUNCTION %s SET search_path FROM CURRENT.",
					 format_procedure(function))));
}

PG_FUNCTION_INFO_V1(topics_subscribe);
Datum
topics_subscribe(PG_FUNCTION_ARGS)
{
	char  *name = name_arg(fcinfo, 1, "group_name");
	Oid	   function = DatumGetObjectId(required_arg(fcinfo, 2, "handler"));
	Jsonb *changes =
		PG_ARGISNULL(3) ? options_merge(group_options, NULL, NULL) : PG_GETARG_JSONB_P(3);
	Topic		  *topic;
	ConsumerGroup *group;
	char		  *handler;

	prevent_if_read_only("topics.subscribe()");
	topic = topic_open_arg(fcinfo, 0, TOPIC_READ);

	/* A concurrent DROP FUNCTION waits for this, and then sees the subscription. */
	LockDatabaseObject(ProcedureRelationId, function, 0, AccessShareLock);
	handler = handler_name(function);

	group_declare_if_missing(topic, name);
	group = open_group(topic, name);
	member_list_refuse_external(topic, group, member_list_read(group));
	check_room(group);
	changes = with_enough_lanes(topic, group, changes);
	group_set(group, "handler", handler);
	group_set(group, "suspended", NULL);
	group->declared = true;
	group_configure(topic, group, changes);

	/* These come last, as the settings may name another owner. */
	group_check_may_run_as_owner(group);
	check_owner_may_call(group, function);
	warn_of_search_path(group, function);
	restore_hold_release(group);
	PG_RETURN_VOID();
}

void
subscription_remove(ConsumerGroup *group)
{
	group->stored_config = options_merge(settable_group_options, group->stored_config, NULL);
	group->config.handler = NULL;
	group_update(group);
	restore_hold_release(group);
	dispatcher_reload_at_commit();
}

PG_FUNCTION_INFO_V1(topics_unsubscribe);
Datum
topics_unsubscribe(PG_FUNCTION_ARGS)
{
	char		  *name = name_arg(fcinfo, 1, "group_name");
	Topic		  *topic;
	ConsumerGroup *group;

	prevent_if_read_only("topics.unsubscribe()");
	topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	group = open_group(topic, name);
	if (group->config.handler != NULL)
		subscription_remove(group);
	else
		ereport(NOTICE, (errmsg("group \"%s\" of topic \"%s\" has no handler, skipping", name,
								topic->name)));
	PG_RETURN_VOID();
}
