/*
 * migration.c
 *	  Groups whose members are changing from one protocol to the other.
 *
 * The first member of the consumer protocol converts the group.  Each classic
 * member then goes through its own JoinGroup and SyncGroup as a follower, whenever
 * it has a step to take, and its epoch is its generation.  rebalance.c converts
 * the group back once only classic members are left.
 */
#include "postgres.h"

#include "kafka/coordinator/group_saving.h"
#include "kafka/coordinator/migration.h"
#include "kafka/coordinator/rebalance.h"
#include "kafka/coordinator/reconcile.h"
#include "kafka/coordinator/resolution.h"
#include "kafka/coordinator/subscription.h"
#include "meta/invalidation.h"
#include "meta/topic.h"

static PartitionSet
named_partitions(const TopicPartitions *topics, int count, int32 since)
{
	PartitionSet set = {0};

	for (int t = 0; t < count; t++)
	{
		const Topic *topic = topic_find(topics[t].name);

		for (int p = 0; topic != NULL && p < topics[t].partitions.count; p++)
			set_append(&set, (SetPartition){topic->id, topics[t].partitions.items[p].value, since});
	}
	set_sort(&set);
	return set;
}

/* librdkafka echoes user data in these assignors' assignments, but does not need it. */
static bool
is_stock_assignor(const char *protocol)
{
	return protocol != NULL &&
		   name_position(list_make4("range", "roundrobin", "sticky", "cooperative-sticky"),
						 protocol) >= 0;
}

/* Returns false if the assignment has more than we could give the member. */
static bool
read_assignment(const LiveGroup *group, const GroupMember *member, PartitionSet *assigned)
{
	WireReader		reader = {.rest = member->assignment};
	WholeAssignment assignment = {0};

	if (reader.rest.len > 0 &&
		(!wire_read(&reader, WholeAssignment_layout, &assignment) ||
		 (assignment.user_data.len > 0 && !is_stock_assignor(group->protocol))))
		return false;
	*assigned =
		named_partitions(assignment.topics.items, assignment.topics.count, group->generation);
	return true;
}

const char *
upgrade_group(LiveGroup *group)
{
	int			  count = list_length(group->members);
	PartitionSet *assigned = palloc(count * sizeof(PartitionSet));
	PartitionSet *subscribed = palloc(count * sizeof(PartitionSet));
	PartitionSet  all = {0};

	if (strcmp(group->protocol_type, CONSUMER_PROTOCOL_TYPE) != 0)
		return "its members are not consumers";
	for (int i = 0; i < count; i++)
	{
		const GroupMember *member = list_nth(group->members, i);

		if (!read_assignment(group, member, &assigned[i]))
			return "its members use an assignor of their own";
		subscribed[i] = resolve_names(member->topics, member->role);
		for (int t = 0; t < subscribed[i].count; t++)
			set_append(&all, subscribed[i].items[t]);
	}
	if (has_too_many_partitions(NULL, all))
		return "it has too many partitions";

	group->is_consumer = true;
	group->state = GROUP_STABLE;
	group->gather_until = 0;
	group->target_epoch = group->generation;
	for (int i = 0; i < count; i++)
	{
		GroupMember *member = list_nth(group->members, i);

		member->consumer.epoch = member->consumer.previous_epoch = group->generation;
		replace_set(&member->consumer.subscribed, subscribed[i]);
		replace_set(&member->consumer.assigned, assigned[i]);
		replace_set(&member->consumer.target, assigned[i]);
		save_soon(group, member);
		coordinator_fail_held(group, member, KAFKA_REBALANCE_IN_PROGRESS);
	}
	return NULL;
}

/* An eager member has given up everything by now, and lists nothing. */
static PartitionSet
owned_partitions(const JoinGroupRequest *body)
{
	WireReader		  reader = {.rest = body->protocols.items[0].bytes};
	WholeSubscription subscription = {0};

	/* Version 0 ends before the list, so it cannot be read as a whole. */
	if (!wire_read(&reader, WholeSubscription_layout, &subscription) || subscription.version < 1)
		return (PartitionSet){0};
	return named_partitions(subscription.owned.items, subscription.owned.count, 0);
}

static const char *
first_protocol(const GroupMember *member)
{
	return ((NamedBytes *) linitial(member->protocols))->name;
}

KafkaError
mixed_join(Request *request, LiveGroup *group, const char *new_id)
{
	JoinGroupRequest *body = request->body;
	uint64			  changes = catalog_changes;
	PartitionSet	  subscribed = resolve_names(subscribed_topics(body), request->client.role);
	PartitionSet	  owned = owned_partitions(body);
	Enrolment		  enrolment = {group};
	KafkaError		  error = has_too_many_partitions(group, subscribed)
								  ? KAFKA_INVALID_REQUEST
								  : coordinator_enrol(request, new_id, &enrolment);
	GroupMember		 *member = enrolment.member;

	if (error != KAFKA_OK)
		return error;
	member_forget_subscription(member);
	member->consumer.resolved_changes = changes;
	if (member->consumer.epoch == STATIC_LEAVE_EPOCH)
		member->consumer.epoch = JOIN_EPOCH;
	if (set_subscribed(group, member, subscribed) || member->consumer.previous_epoch == NO_EPOCH)
		advance_group_epoch(group);
	save_soon(group, member);
	reconcile(group, member, &owned);
	coordinator_note_alive(member);
	coordinator_set_deadline(member, true);
	*(JoinGroupResponse *) request->response =
		(JoinGroupResponse){.generation = member->consumer.epoch,
							.protocol_type = group->protocol_type,
							.protocol = first_protocol(member),
							.member_id = member->id};
	return KAFKA_OK;
}

KafkaError
mixed_sync(Request *request, GroupMember *member)
{
	SyncGroupRequest *body = request->body;

	if ((body->protocol_type != NULL && strcmp(body->protocol_type, CONSUMER_PROTOCOL_TYPE) != 0) ||
		(body->protocol != NULL && strcmp(body->protocol, first_protocol(member)) != 0))
		return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
	coordinator_set_deadline(member, false);
	*(SyncGroupResponse *) request->response =
		(SyncGroupResponse){.protocol_type = CONSUMER_PROTOCOL_TYPE,
							.protocol = first_protocol(member),
							.assignment = encode_assignment(member->consumer.assigned)};
	return KAFKA_OK;
}

/* The group has no leader to notice new partitions, so we look for them. */
static void
refresh_topics(LiveGroup *group, GroupMember *member)
{
	uint64		 changes = catalog_changes;
	PartitionSet subscribed;

	if (member->consumer.resolved_changes == changes)
		return;
	subscribed = resolve_names(member->topics, member->role);
	member->consumer.resolved_changes = changes;
	if (!sets_are_equal(subscribed, member->consumer.subscribed) &&
		!has_too_many_partitions(group, subscribed) && set_subscribed(group, member, subscribed))
		advance_group_epoch(group);
}

KafkaError
mixed_heartbeat(LiveGroup *group, GroupMember *member)
{
	const ConsumerState *consumer = &member->consumer;

	if (coordinator_downgrade(group))
		return KAFKA_REBALANCE_IN_PROGRESS;
	refresh_topics(group, member);
	if (consumer->epoch == group->generation && consumer->revoking.count == 0 &&
		(!consumer->is_waiting || free_partitions(group, member).count == 0))
		return KAFKA_OK;
	if (member->deadline == 0)
		coordinator_set_deadline(member, true);
	return KAFKA_REBALANCE_IN_PROGRESS;
}
