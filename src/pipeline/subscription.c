/*
 * subscription.c
 *	  Listing a database's subscriptions, and telling what keeps one from running.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "meta/query.h"
#include "pipeline/subscription.h"

List *
subscription_list(void)
{
	List	 *groups = NIL;
	ListCell *cell;

	foreach (cell,
			 catalog_query_ids(
				 "SELECT id FROM topics_data.consumer_group WHERE config ? 'handler' ORDER BY id",
				 NULL, 0))
	{
		ConsumerGroup *group = group_find_by_id(lfirst_int(cell));

		if (group != NULL && group->config.handler != NULL)
			groups = lappend(groups, group);
	}
	return groups;
}

const char *
subscription_obstacle(const Topic *topic, const ConsumerGroup *group, Handler *handler)
{
	if (group->config.suspended == SUSPENDED_MIRROR)
		return "the topic is a mirror; call topics.subscribe() here once the source has stopped";
	if (group->config.suspended == SUSPENDED_OWNER)
		return "the group's owner has not agreed to run the handler; call topics.subscribe() as that role";
	if (GetUserNameFromId(group->owner, true) == NULL)
		return "the group's owner has been dropped";
	if (!topic_allows(topic, group->owner, TOPIC_READ))
		return "the group's owner may not read the topic";
	if (!handler_find(group->config.handler, handler))
		return "the handler does not exist";
	if (function_aclcheck_compat(handler->function, group->owner, ACL_EXECUTE) != ACLCHECK_OK)
		return "the group's owner may not execute the handler";
	return NULL;
}
