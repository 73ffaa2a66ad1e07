/*
 * owners.c
 *	  What happens to groups when their owner goes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "admin/ddl.h"
#include "cluster/call.h"
#include "group/group.h"
#include "meta/tables.h"
#include "util/args.h"

/* Each is locked against its users, and as it is after that wait. */
static List *
lock_groups_of_role(Oid role)
{
	List *ids = catalog_query_ids(
		"SELECT id FROM topics_data.consumer_group WHERE owner::oid = $1 ORDER BY id",
		SQL_ARGS(OID_ARG(role)));
	List	 *locked = NIL;
	ListCell *cell;

	foreach (cell, ids)
	{
		ConsumerGroup *group = group_find_by_id(lfirst_int(cell));
		Topic		  *topic = group != NULL ? topic_find_by_id(group->topic_id) : NULL;

		if (topic == NULL || (topic = topic_lock(topic, AccessShareLock, true)) == NULL)
			continue;
		group_lock(topic, group->name, ExclusiveLock, true);
		group = group_find_by_id(group->id);
		if (group != NULL && group->owner == role)
			locked = lappend(locked, group);
	}
	return locked;
}

void
drop_groups_of_role(Oid role)
{
	ListCell *cell;

	foreach (cell, lock_groups_of_role(role))
	{
		ConsumerGroup *group = lfirst(cell);

		ereport(NOTICE,
				(errmsg("dropping group \"%s\" of topic \"%s\"", group->name,
						topic_find_by_id(group->topic_id)->name),
				 errhint("REASSIGN OWNED does not move groups; topics.reassign_groups() does.")));
		group_delete(group);
	}
}

PG_FUNCTION_INFO_V1(topics_reassign_groups);
Datum
topics_reassign_groups(PG_FUNCTION_ARGS)
{
	Oid		  old_role = DatumGetObjectId(required_arg(fcinfo, 0, "old_role"));
	Oid		  new_role = DatumGetObjectId(required_arg(fcinfo, 1, "new_role"));
	char	 *new_name = GetUserNameFromId(new_role, false);
	List	 *groups;
	ListCell *cell;

	prevent_if_read_only("topics.reassign_groups()");
	if (!has_privs_of_role(GetUserId(), old_role) || !has_privs_of_role(GetUserId(), new_role))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied to reassign groups to role \"%s\"", new_name),
						errhint("It takes the privileges of both roles.")));

	if (!request_is_running() &&
		catalog_query("SELECT FROM topics_data.topic WHERE owners IS NOT NULL LIMIT 1", NULL, 0,
					  NULL, NULL) > 0)
		call_other_nodes(NULL, fcinfo);
	groups = lock_groups_of_role(old_role);
	foreach (cell, groups)
	{
		ConsumerGroup *group = lfirst(cell);

		/* Another node's call does not concern the topics that only we have. */
		if (request_is_running() && !topic_is_distributed(topic_find_by_id(group->topic_id)))
			continue;
		group->owner = new_role;
		group_update(group);
	}
	PG_RETURN_INT32(list_length(groups));
}
