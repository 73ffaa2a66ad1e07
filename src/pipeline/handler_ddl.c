/*
 * handler_ddl.c
 *	  The event triggers that keep a subscription and its handler together.
 *
 * A row in pg_depend would do this only until pg_upgrade, which keeps neither such
 * rows nor the OIDs of functions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "group/group_config.h"
#include "meta/extension_version.h"
#include "meta/query.h"
#include "pipeline/subscribe.h"
#include "pipeline/subscription.h"

/* Pairs of a group's id and its handler, as the command that may rename it began. */
static List *handlers_before;

static bool
may_rename(Node *command)
{
	return IsA(command, RenameStmt) || IsA(command, AlterObjectSchemaStmt);
}

static void
note_handlers(void)
{
	ListCell *cell;

	list_free(handlers_before);
	handlers_before = NIL;
	foreach (cell, subscription_list())
	{
		const ConsumerGroup *group = lfirst(cell);
		Handler				 handler;
		MemoryContext		 caller;

		if (!handler_find(group->config.handler, &handler))
			continue;
		caller = MemoryContextSwitchTo(TopMemoryContext);
		handlers_before = lappend_oid(handlers_before, (Oid) group->id);
		handlers_before = lappend_oid(handlers_before, handler.function);
		MemoryContextSwitchTo(caller);
	}
}

/* Returns the group, locked, if it still names a function that does not exist. */
static ConsumerGroup *
lock_if_orphaned(ConsumerGroup *group, const Topic *topic)
{
	const char *name = group->config.handler;

	topic = topic_lock(topic, AccessShareLock, true);
	group = topic != NULL ? subscription_lock(topic, group) : NULL;
	if (group == NULL || group->config.handler == NULL || strcmp(group->config.handler, name) != 0)
		return NULL;
	return group;
}

static void
follow_renames(void)
{
	CommandCounterIncrement();
	for (int i = 0; i + 1 < list_length(handlers_before); i += 2)
	{
		ConsumerGroup *group = group_find_by_id((int32) list_nth_oid(handlers_before, i));
		Oid			   function = list_nth_oid(handlers_before, i + 1);
		Topic		  *topic = group != NULL ? topic_find_by_id(group->topic_id) : NULL;
		Handler		   handler;

		if (topic == NULL || group->config.handler == NULL ||
			handler_find(group->config.handler, &handler) ||
			!SearchSysCacheExists1(PROCOID, ObjectIdGetDatum(function)) ||
			(group = lock_if_orphaned(group, topic)) == NULL)
			continue;
		group_set(group, "handler", handler_name(function));
		group_update(group);
	}
}

/* DROP OWNED also drops its roles' groups, but only after this trigger. */
static bool
drops_subscription(Node *command, const ConsumerGroup *group)
{
	ListCell *cell;

	if (!IsA(command, DropOwnedStmt))
		return IsA(command, DropStmt) && ((DropStmt *) command)->behavior == DROP_CASCADE;
	foreach (cell, ((DropOwnedStmt *) command)->roles)
	{
		if (get_rolespec_oid(lfirst(cell), false) == group->owner)
			return true;
	}
	return ((DropOwnedStmt *) command)->behavior == DROP_CASCADE;
}

/* A function's name and its one argument's are compared as identifiers, however each is quoted. */
#define GROUPS_OF_DROPPED_HANDLERS \
	"SELECT g.id FROM pg_event_trigger_dropped_objects() d, topics_data.consumer_group g" \
	" WHERE d.object_type = 'function' AND cardinality(d.address_args) = 1" \
	" AND replace(g.config ->> 'handler', '\"', '') = replace(format('%s.%s(%s)'," \
	"  d.address_names[1], d.address_names[2], d.address_args[1]), '\"', '') ORDER BY g.id"

static void
check_dropped(Node *command)
{
	ListCell *cell;

	foreach (cell, catalog_query_ids(GROUPS_OF_DROPPED_HANDLERS, NULL, 0))
	{
		ConsumerGroup *group = group_find_by_id(lfirst_int(cell));
		Topic		  *topic = group != NULL ? topic_find_by_id(group->topic_id) : NULL;
		Handler		   handler;

		if (topic == NULL || group->config.handler == NULL ||
			handler_find(group->config.handler, &handler))
			continue;
		if (!drops_subscription(command, group))
			ereport(ERROR,
					(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					 errmsg("cannot drop function %s because it is a subscription's handler",
							group->config.handler),
					 errdetail("Group \"%s\" of topic \"%s\" calls it.", group->name, topic->name),
					 errhint("Call topics.unsubscribe() first, or use DROP ... CASCADE.")));
		if ((group = lock_if_orphaned(group, topic)) == NULL)
			continue;
		ereport(NOTICE, (errmsg("drop cascades to the subscription of group \"%s\" of topic \"%s\"",
								group->name, topic->name)));
		subscription_remove(group);
	}
}

PG_FUNCTION_INFO_V1(topics_follow_handlers);
Datum
topics_follow_handlers(PG_FUNCTION_ARGS)
{
	EventTriggerData *trigger = (EventTriggerData *) fcinfo->context;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "function was not called by an event trigger");

	/* An extension's script may drop a function and make it again, and ours changes the catalog. */
	if (IsBinaryUpgrade || creating_extension || !extension_version_matches())
		PG_RETURN_VOID();

	if (strcmp(trigger->event, "sql_drop") == 0)
		check_dropped(trigger->parsetree);
	else if (!may_rename(trigger->parsetree))
		PG_RETURN_VOID();
	else if (strcmp(trigger->event, "ddl_command_start") == 0)
		note_handlers();
	else
		follow_renames();
	PG_RETURN_VOID();
}
