/*
 * reconcile.c
 *	  Moving the members of a consumer-protocol group towards their targets.
 *
 * A member first gives up what its target lacks, and keeps its epoch until it says
 * that it has.  Then it enters the targets' epoch, and gets each of its new
 * partitions as soon as nobody else has that.  So no partition has two owners.
 */
#include "postgres.h"

#include "kafka/coordinator/assignors.h"
#include "kafka/coordinator/group_saving.h"
#include "kafka/coordinator/lease_renewal.h"
#include "kafka/coordinator/rebalance.h"
#include "kafka/coordinator/reconcile.h"
#include "kafka/records/topic_access.h"

/* One member must be able to list them all in a request. */
#define MAX_GROUP_PARTITIONS 100000

/* The array has room for one more. */
static Assignee *
list_assignees(List *members)
{
	Assignee *assignees = palloc0((list_length(members) + 1) * sizeof(Assignee));
	ListCell *cell;

	foreach (cell, members)
	{
		const ConsumerState *consumer = &((GroupMember *) lfirst(cell))->consumer;

		assignees[foreach_current_index(cell)] = (Assignee){consumer->subscribed, consumer->target};
	}
	return assignees;
}

bool
has_too_many_partitions(const LiveGroup *group, PartitionSet subscribed)
{
	List		*members = group != NULL ? group->members : NIL;
	Assignee	*assignees = list_assignees(members);
	PartitionSet topics;
	int64		 total = 0;

	assignees[list_length(members)].subscribed = subscribed;
	topics = all_subscribed(assignees, list_length(members) + 1);
	for (int t = 0; t < topics.count; t++)
		total += topics.items[t].index + 1;
	return total > MAX_GROUP_PARTITIONS;
}

void
advance_group_epoch(LiveGroup *group)
{
	group->generation++;
	save_soon(group, NULL);
}

bool
set_subscribed(LiveGroup *group, GroupMember *member, PartitionSet subscribed)
{
	if (sets_are_equal(member->consumer.subscribed, subscribed))
		return false;
	replace_set(&member->consumer.subscribed, subscribed);
	save_soon(group, member);
	return true;
}

const char *
group_assignor(const LiveGroup *group)
{
	int		  lead_of_range = 0;
	ListCell *cell;

	foreach (cell, group->members)
	{
		const char *wish = ((GroupMember *) lfirst(cell))->consumer.assignor;

		if (wish != NULL)
			lead_of_range += strcmp(wish, RANGE_ASSIGNOR) == 0 ? 1 : -1;
	}
	return lead_of_range > 0 ? RANGE_ASSIGNOR : UNIFORM_ASSIGNOR;
}

/* Static members come first and go by instance id, so that they keep their ranges. */
static int
compare_members(const ListCell *left, const ListCell *right)
{
	const GroupMember *a = lfirst(left);
	const GroupMember *b = lfirst(right);

	if ((a->instance_id == NULL) != (b->instance_id == NULL))
		return a->instance_id != NULL ? -1 : 1;
	return a->instance_id != NULL ? strcmp(a->instance_id, b->instance_id) : strcmp(a->id, b->id);
}

static void
compute_targets(LiveGroup *group)
{
	List	 *members = list_copy(group->members);
	Assignee *assignees;
	ListCell *cell;

	list_sort(members, compare_members);
	assignees = list_assignees(members);
	assign_partitions(group_assignor(group), assignees, list_length(members));
	foreach (cell, members)
	{
		GroupMember *member = lfirst(cell);
		PartitionSet target = assignees[foreach_current_index(cell)].target;

		if (sets_are_equal(member->consumer.target, target))
			continue;
		replace_set(&member->consumer.target, target);
		save_soon(group, member);
	}
	group->target_epoch = group->generation;
	save_soon(group, NULL);
}

AssignedTopic *
list_by_topic(PartitionSet set, int32 *count)
{
	AssignedTopic *topics = palloc(set.count * sizeof(AssignedTopic));

	*count = 0;
	for (int i = 0; i < set.count; i += set_run_length(set, i))
	{
		const Topic	  *topic = topic_find_by_id(set.items[i].topic_id);
		AssignedTopic *out = &topics[*count];

		if (topic == NULL)
			continue;
		*out = (AssignedTopic){topic_uuid(topic), pstrdup(topic->name)};
		wire_allocate(out->partitions, set_run_length(set, i));
		for (int p = 0; p < out->partitions.count; p++)
			out->partitions.items[p].value = set.items[i + p].index;
		++*count;
	}
	return topics;
}

Bytes
encode_assignment(PartitionSet set)
{
	WholeAssignment assignment = {.user_data = NULL_BYTES};
	AssignedTopic  *topics = list_by_topic(set, &assignment.topics.count);
	StringInfoData	encoded;

	wire_allocate(assignment.topics, assignment.topics.count);
	for (int t = 0; t < assignment.topics.count; t++)
		assignment.topics.items[t] = (TopicPartitions){
			topics[t].name, {topics[t].partitions.items, topics[t].partitions.count}};
	initStringInfo(&encoded);
	wire_write(&encoded, WholeAssignment_layout, &assignment, 0, false);
	return (Bytes){encoded.data, encoded.len};
}

PartitionSet
free_partitions(const LiveGroup *group, const GroupMember *member)
{
	PartitionSet wanted = set_difference(member->consumer.target, member->consumer.assigned);
	PartitionSet taken = {0};
	ListCell	*cell;

	foreach (cell, wanted.count > 0 ? group->members : NIL)
	{
		const ConsumerState *other = &((GroupMember *) lfirst(cell))->consumer;
		PartitionSet		 held[] = {set_intersection(other->assigned, wanted),
									   set_intersection(other->revoking, wanted)};

		for (int h = 0; h < lengthof(held) && lfirst(cell) != member; h++)
			for (int i = 0; i < held[h].count; i++)
				set_append(&taken, held[h].items[i]);
	}
	set_sort(&taken);
	return set_difference(wanted, taken);
}

/* Nobody else can get a dropped topic's partitions, so we do not wait for those. */
static bool
may_still_own(PartitionSet set, const PartitionSet *owned)
{
	if (owned != NULL)
		set = set_intersection(set, *owned);
	for (int i = 0; i < set.count; i += set_run_length(set, i))
		if (topic_find_by_id(set.items[i].topic_id) != NULL)
			return true;
	return false;
}

bool
reconcile(LiveGroup *group, GroupMember *member, const PartitionSet *owned)
{
	ConsumerState *consumer = &member->consumer;
	PartitionSet   assigned;
	PartitionSet   revoking;
	int32		   epoch = consumer->epoch;
	bool		   changed;

	if (group->target_epoch != group->generation)
		compute_targets(group);
	if (member_is_reconciled(group, member) || may_still_own(consumer->revoking, owned))
		return false;

	assigned = set_intersection(consumer->assigned, consumer->target);
	revoking = set_difference(consumer->assigned, consumer->target);
	if (!may_still_own(revoking, owned))
	{
		PartitionSet gained = free_partitions(group, member);

		epoch = group->target_epoch;
		revoking.count = 0;
		for (int i = 0; i < gained.count; i++)
			set_append(&assigned,
					   (SetPartition){gained.items[i].topic_id, gained.items[i].index, epoch});
		set_sort(&assigned);
	}
	changed = !sets_are_equal(assigned, consumer->assigned);
	if (!changed && epoch == consumer->epoch && consumer->revoking.count == 0)
		return false;

	/* The look-ups may raise an error, so they come before any change. */
	if (changed)
	{
		replace_bytes(&member->assignment, encode_assignment(assigned));
		leases_publish_soon(group);
	}
	consumer->previous_epoch = consumer->epoch;
	consumer->epoch = epoch;
	consumer->is_waiting = assigned.count < consumer->target.count;
	replace_set(&consumer->assigned, assigned);
	replace_set(&consumer->revoking, revoking);
	coordinator_set_deadline(member, revoking.count > 0);
	save_soon(group, member);
	return changed;
}
