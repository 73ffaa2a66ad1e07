/*
 * lease_renewal.c
 *	  The listener's side of group leases: sending member lists to the group worker.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "kafka/coordinator/subscription.h"
#include "kafka/coordinator/group_lease.h"
#include "kafka/coordinator/lease_renewal.h"
#include "kafka/server/pool.h"

/* This bit keeps the sender of a member list apart from every ConnectionId. */
#define MEMBER_LIST_SENDER (UINT64CONST(1) << 63)

static Millis next_publication = NEVER;

/* Sets *topics to the sorted names of the topics that the members subscribe to. */
static Bytes
encode_member_list(const LiveGroup *group, List **topics)
{
	GroupMembers   member_list = {group->name};
	StringInfoData encoded;
	ListCell	  *cell;
	int			   next = 0;

	*topics = live_group_topics(group);
	wire_allocate(member_list.members, list_length(group->members));
	foreach (cell, group->members)
	{
		const GroupMember *member = lfirst(cell);

		member_list.members.items[foreach_current_index(cell)] =
			(NamedBytes){member->id, member->assignment};
	}
	member_list.topics.items = names_as_words(*topics, &member_list.topics.count);

	/* The released topics are those published before and not now.  Both lists are sorted. */
	member_list.released_topics.items = palloc(list_length(group->published_topics) * sizeof(Word));
	foreach (cell, group->published_topics)
	{
		while (next < member_list.topics.count && strcmp(list_nth(*topics, next), lfirst(cell)) < 0)
			next++;
		if (next == member_list.topics.count || strcmp(list_nth(*topics, next), lfirst(cell)) != 0)
			member_list.released_topics.items[member_list.released_topics.count++].value =
				lfirst(cell);
	}
	initStringInfo(&encoded);
	wire_write(&encoded, GroupMembers_layout, &member_list, 0, false);
	return (Bytes){encoded.data, encoded.len};
}

static bool
publish(LiveGroup *group)
{
	JobHeader job = {JOB_MEMBER_LIST,
					 MEMBER_LIST_SENDER | string_hash(group->name, GROUP_KEY_BYTES), group->founder,
					 clock_now()};
	Worker	 *worker = pool_choose(POOL_GROUP);
	List	 *topics;

	if (worker == NULL || !pool_send(worker, &job, encode_member_list(group, &topics)))
		return false;
	replace_names(&group->published_topics, topics);
	group->has_changed = false;
	return true;
}

void
leases_publish_soon(LiveGroup *group)
{
	group->has_changed = true;
	group->publish_at = next_publication = 0;
}

Millis
leases_publish(void)
{
	Millis	  now = clock_now();
	List	 *list;
	ListCell *cell;

	if (now < next_publication)
		return next_publication;
	next_publication = NEVER;
	list = live_groups_with_empty();
	foreach (cell, list)
	{
		LiveGroup *group = lfirst(cell);

		if (now >= group->publish_at && !publish(group))
			group->publish_at = now + WORKER_RETRY_MS;
		else if (now >= group->publish_at && group->members == NIL && live_group_is_saved(group))
		{
			live_group_forget(group);
			continue;
		}
		else if (now >= group->publish_at)
			group->publish_at = now + GROUP_LEASE_RENEWAL_MS;
		next_publication = Min(next_publication, group->publish_at);
	}
	return next_publication;
}

bool
leases_have_unpublished(void)
{
	return next_publication == 0 || pools_have_member_lists();
}
