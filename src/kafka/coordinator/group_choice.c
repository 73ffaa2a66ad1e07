/*
 * group_choice.c
 *	  Which of the live groups of one name a client means, and may use.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"

#include "kafka/coordinator/group_choice.h"
#include "kafka/coordinator/rebalance.h"
#include "kafka/coordinator/stored_group.h"
#include "kafka/coordinator/subscription.h"

/* The stored group is NULL if the topic has none of that name, and so is a missing topic. */
static StoredGroup
find_stored(const LiveGroup *group, const char *topic_name)
{
	StoredGroup stored = {topic_find(topic_name)};

	if (stored.topic != NULL)
		stored.group = group_find(stored.topic, group_name_in_database(group->name));
	return stored;
}

static bool
may_consume(Oid role, StoredGroup stored)
{
	return stored.topic != NULL && topic_allows(stored.topic, role, TOPIC_READ) &&
		   (stored.group == NULL || group_allows(stored.topic, stored.group, role));
}

static bool
is_own(const LiveGroup *group)
{
	return group->founder.role == GetUserId();
}

/*
 * A role may use a group if it has the privileges of the role that founded it.
 * Otherwise the group must be stored for at least one topic, and the role must
 * be allowed all of those stored groups.
 */
bool
may_use_group(const LiveGroup *group)
{
	bool	  allowed = false;
	List	 *topics;
	ListCell *cell;

	if (has_privs_of_role(GetUserId(), group->founder.role))
		return true;
	topics = live_group_topics(group);
	foreach (cell, topics)
	{
		StoredGroup stored = find_stored(group, lfirst(cell));

		if (stored.group != NULL && !may_consume(GetUserId(), stored))
			return false;
		allowed |= stored.group != NULL;
	}
	return allowed;
}

List *
usable_groups(const char *name)
{
	List	 *named = live_groups_named(name);
	List	 *usable = NIL;
	ListCell *cell;

	foreach (cell, named)
	{
		if (is_own(lfirst(cell)))
			usable = lcons(lfirst(cell), usable);
		else if (may_use_group(lfirst(cell)))
			usable = lappend(usable, lfirst(cell));
	}
	return usable;
}

static List *
groups_founded_by_user(List *groups)
{
	ListCell *cell;

	foreach (cell, groups)
		if (is_own(lfirst(cell)))
			return list_make1(lfirst(cell));
	return NIL;
}

/* Anyone can choose another's member id or instance id, so the user's own groups come first. */
LiveGroup *
group_of_member(const char *name, const char *member_id, const char *instance_id)
{
	List	 *groups = member_id != NULL ? live_groups_named(name) : NIL;
	ListCell *cell;

	if (list_length(groups) > 1)
		groups = list_concat(groups_founded_by_user(groups), groups);
	foreach (cell, groups)
		if (live_group_member(lfirst(cell), member_id, NULL) != NULL)
			return lfirst(cell);
	groups = instance_id != NULL ? usable_groups(name) : NIL;
	foreach (cell, groups)
		if (live_group_member(lfirst(cell), NULL, instance_id) != NULL)
			return lfirst(cell);
	return NULL;
}

/* Anyone can subscribe to any name, so a topic counts only if both sides may read it. */
static bool
shares_a_topic(const LiveGroup *group, List *topics)
{
	List *its_topics = live_group_topics(group);

	for (int ours = 0, its = 0; ours < list_length(topics) && its < list_length(its_topics);)
	{
		int order = strcmp(list_nth(topics, ours), list_nth(its_topics, its));

		if (order == 0)
		{
			StoredGroup stored = find_stored(group, list_nth(topics, ours));

			if (may_consume(GetUserId(), stored) && may_consume(group->founder.role, stored))
				return true;
		}
		ours += order <= 0;
		its += order >= 0;
	}
	return false;
}

/*
 * Other clients than consumers, such as Kafka Connect's workers, use a group to
 * elect a leader.  Two groups would give them two.
 */
static bool
shares_a_protocol(const LiveGroup *group, const char *protocol_type)
{
	return protocol_type != NULL && strcmp(protocol_type, CONSUMER_PROTOCOL_TYPE) != 0 &&
		   strcmp(protocol_type, group->protocol_type) == 0;
}

bool
related_groups(const char *name, const char *protocol_type, List *topics, List **groups)
{
	List	 *named = live_groups_named(name);
	ListCell *cell;

	*groups = NIL;
	foreach (cell, named)
	{
		LiveGroup *group = lfirst(cell);

		if (is_own(group))
			*groups = lcons(group, *groups);
		else if (shares_a_protocol(group, protocol_type) || shares_a_topic(group, topics))
		{
			if (!may_use_group(group))
				return false;
			*groups = lappend(*groups, group);
		}
	}
	return true;
}

/*
 * Any member may come to lead, and then decides who reads what.  So all of them,
 * and the founder, must be allowed whatever the current user is to read.
 */
static bool
can_take_topics(const LiveGroup *group, List *topics)
{
	List	 *roles = list_make1_oid(group->founder.role);
	ListCell *cell;
	ListCell *role;

	foreach (cell, group->members)
		roles = list_append_unique_oid(roles, ((GroupMember *) lfirst(cell))->role);
	roles = list_delete_oid(roles, GetUserId());
	if (roles == NIL)
		return true;
	foreach (cell, topics)
	{
		StoredGroup stored = find_stored(group, lfirst(cell));

		foreach (role, roles)
			if (may_consume(GetUserId(), stored) && !may_consume(lfirst_oid(role), stored))
				return false;
	}
	return true;
}

LiveGroup *
settle_on_group(List *related, List *topics)
{
	LiveGroup *chosen = NULL;
	ListCell  *cell;

	foreach (cell, related)
	{
		if (chosen == NULL && can_take_topics(lfirst(cell), topics))
			chosen = lfirst(cell);
		else
			coordinator_dissolve(lfirst(cell));
	}
	return chosen;
}
