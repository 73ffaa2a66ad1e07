/*
 * live_group.c
 *	  The groups that have Kafka members.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "kafka/coordinator/live_group.h"
#include "kafka/coordinator/subscription.h"

typedef struct Namesakes
{
	char  name[GROUP_KEY_BYTES];
	List *groups;
} Namesakes;

static HTAB *names;

const char *
group_type_name(bool is_consumer)
{
	return is_consumer ? "consumer" : "classic";
}

bool
member_is_reconciled(const LiveGroup *group, const GroupMember *member)
{
	return member->consumer.epoch == group->target_epoch && !member->consumer.is_waiting &&
		   member->consumer.revoking.count == 0;
}

const char *
live_group_state(const LiveGroup *group)
{
	static const char *const phase_names[] = {"Empty", "PreparingRebalance", "CompletingRebalance",
											  "Stable"};
	ListCell				*cell;

	if (group == NULL || !group->is_consumer)
		return phase_names[group != NULL ? group->state : GROUP_EMPTY];
	if (group->target_epoch != group->generation)
		return "Assigning";
	foreach (cell, group->members)
		if (!member_is_reconciled(group, lfirst(cell)))
			return "Reconciling";
	return "Stable";
}

bool
live_group_is_full(const LiveGroup *group)
{
	return group != NULL && list_length(group->members) >= MAX_GROUP_MEMBERS;
}

static List *
append_groups(List *list, const Namesakes *namesakes, bool with_members)
{
	ListCell *cell;

	foreach (cell, namesakes != NULL ? namesakes->groups : NIL)
		if ((((LiveGroup *) lfirst(cell))->members != NIL) == with_members)
			list = lappend(list, lfirst(cell));
	return list;
}

List *
live_groups_named(const char *name)
{
	if (names == NULL || strlen(name) >= GROUP_KEY_BYTES)
		return NIL;
	return append_groups(NIL, hash_search(names, name, HASH_FIND, NULL), true);
}

static List *
list_groups(bool with_empty)
{
	List		   *list = NIL;
	HASH_SEQ_STATUS scan;
	Namesakes	   *namesakes;

	if (names == NULL)
		return NIL;
	hash_seq_init(&scan, names);
	while ((namesakes = hash_seq_search(&scan)) != NULL)
		list = append_groups(with_empty ? append_groups(list, namesakes, false) : list, namesakes,
							 true);
	return list;
}

List *
live_groups(void)
{
	return list_groups(false);
}

List *
live_groups_with_empty(void)
{
	return list_groups(true);
}

LiveGroup *
live_group_create(const char *name, Client founder, const char *protocol_type)
{
	Namesakes *namesakes;
	LiveGroup *group = NULL;
	ListCell  *cell;
	bool	   exists;

	if (names == NULL)
	{
		HASHCTL control = {.keysize = GROUP_KEY_BYTES, .entrysize = sizeof(Namesakes)};

		names = hash_create("Kafka groups", 16, &control, HASH_ELEM | HASH_STRINGS);
	}
	namesakes = hash_search(names, name, HASH_ENTER, &exists);
	if (!exists)
		namesakes->groups = NIL;
	foreach (cell, namesakes->groups)
	{
		LiveGroup *each = lfirst(cell);

		if (each->members == NIL && each->founder.role == founder.role)
			group = each;
	}
	if (group == NULL)
	{
		group = MemoryContextAllocZero(TopMemoryContext, sizeof(LiveGroup));
		group->name = namesakes->name;
		namesakes->groups = keep_in_list(namesakes->groups, group);
	}
	group->founder = founder;
	group->is_consumer = false;
	group->generation = group->target_epoch = 0;
	replace_string(&group->protocol_type, protocol_type);
	return group;
}

void
live_group_forget(LiveGroup *group)
{
	Namesakes *namesakes = hash_search(names, group->name, HASH_FIND, NULL);

	Assert(group->members == NIL && group->published_topics == NIL);
	list_free(group->saving.departed);
	replace_string(&group->protocol_type, NULL);
	replace_string(&group->protocol, NULL);
	namesakes->groups = list_delete_ptr(namesakes->groups, group);
	pfree(group);
	if (namesakes->groups == NIL)
		hash_search(names, namesakes->name, HASH_REMOVE, NULL);
}

GroupMember *
live_group_member(const LiveGroup *group, const char *member_id, const char *instance_id)
{
	ListCell *cell;

	foreach (cell, group != NULL ? group->members : NIL)
	{
		GroupMember *member = lfirst(cell);

		if (instance_id != NULL
				? member->instance_id != NULL && strcmp(member->instance_id, instance_id) == 0
				: strcmp(member->id, member_id) == 0)
			return member;
	}
	return NULL;
}

List *
live_group_topics(const LiveGroup *group)
{
	List	 *topics = NIL;
	List	 *previous = NIL;
	ListCell *cell;

	if (!group->has_changed)
		return group->published_topics;
	foreach (cell, group->members)
	{
		const GroupMember *member = lfirst(cell);

		if (!same_names(previous, member->topics))
			topics = list_concat(topics, member->topics);
		previous = member->topics;
	}
	return sort_distinct(topics);
}
