/*
 * live_group.c
 *	  The groups that have Kafka members.
 */
#include "postgres.h"

#include "utils/hsearch.h"

#include "kafka/coordinator/live_group.h"

static HTAB *groups;

const char *
group_state_name(GroupPhase state)
{
	static const char *const names[] = {"Empty", "PreparingRebalance", "CompletingRebalance",
										"Stable"};

	return names[state];
}

LiveGroup *
live_group_find(const char *name)
{
	LiveGroup *group = groups != NULL && strlen(name) < GROUP_KEY_BYTES
						   ? hash_search(groups, name, HASH_FIND, NULL)
						   : NULL;

	return group != NULL && group->members != NIL ? group : NULL;
}

List *
live_groups_with_empty(void)
{
	List		   *list = NIL;
	HASH_SEQ_STATUS scan;
	LiveGroup	   *group;

	if (groups == NULL)
		return NIL;
	hash_seq_init(&scan, groups);
	while ((group = hash_seq_search(&scan)) != NULL)
		list = lappend(list, group);
	return list;
}

List *
live_groups(void)
{
	List	 *list = live_groups_with_empty();
	ListCell *cell;

	foreach (cell, list)
		if (((LiveGroup *) lfirst(cell))->members == NIL)
			list = foreach_delete_current(list, cell);
	return list;
}

LiveGroup *
live_group_create(const Request *request)
{
	const JoinGroupRequest *body = request->body;
	LiveGroup			   *group;
	bool					exists;

	if (groups == NULL)
	{
		HASHCTL control = {.keysize = GROUP_KEY_BYTES, .entrysize = sizeof(LiveGroup)};

		groups = hash_create("Kafka groups", 16, &control, HASH_ELEM | HASH_STRINGS);
	}
	group = hash_search(groups, body->group, HASH_ENTER, &exists);
	if (!exists)
	{
		*group = (LiveGroup){0};
		strlcpy(group->name, body->group, sizeof(group->name));
	}
	group->founder = request->client;
	replace_string(&group->protocol_type, body->protocol_type);
	return group;
}

void
live_group_forget(LiveGroup *group)
{
	Assert(group->members == NIL && group->published_topics == NIL);
	replace_string(&group->protocol_type, NULL);
	replace_string(&group->protocol, NULL);
	hash_search(groups, group->name, HASH_REMOVE, NULL);
}
