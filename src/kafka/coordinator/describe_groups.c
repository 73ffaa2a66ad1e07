/*
 * describe_groups.c
 *	  DescribeGroups and ConsumerGroupDescribe.
 *
 * As in Kafka, each knows only the groups of its own protocol.  Namesakes are shown
 * as one group, in the state of the first.  Everything is copied, as the groups may
 * change before the request's last step.
 */
#include "postgres.h"

#include "kafka/coordinator/assignors.h"
#include "kafka/coordinator/describe_groups.h"
#include "kafka/coordinator/empty_group.h"
#include "kafka/coordinator/group_choice.h"
#include "kafka/coordinator/reconcile.h"
#include "kafka/coordinator/subscription.h"
#include "kafka/records/topic_access.h"

/* The first version of DescribeGroups that has an error for a missing group. */
#define NOT_FOUND_VERSION 6

/* Kafka's numbers for the kinds of member. */
#define CLASSIC_MEMBER	0
#define CONSUMER_MEMBER 1

typedef struct Found
{
	KafkaError		  error;
	const char		 *message;
	const LiveGroup	 *group; /* NULL if it is empty */
	List			 *members;
	const SavedGroup *empty;
} Found;

static Found
find_group(const char *name, bool is_consumer)
{
	List	 *usable = usable_groups(name);
	Found	  found = {.group = usable != NIL ? linitial(usable) : NULL, .empty = &never_joined};
	ListCell *cell;

	foreach (cell, usable)
		found.members = list_concat(found.members, ((LiveGroup *) lfirst(cell))->members);
	if (usable == NIL)
		found.error = find_empty_group(name, &found.empty);
	if (found.error == KAFKA_GROUP_ID_NOT_FOUND && live_groups_named(name) != NIL)
		found.error = KAFKA_GROUP_AUTHORIZATION_FAILED;
	else if (found.error == KAFKA_GROUP_ID_NOT_FOUND && strlen(name) < GROUP_KEY_BYTES)
		found.message = psprintf("Group %s not found.", name);
	else if (found.error == KAFKA_OK &&
			 is_consumer != (found.group ? found.group->is_consumer : found.empty->is_consumer))
		return (Found){KAFKA_GROUP_ID_NOT_FOUND,
					   psprintf("Group %s is not a %s group.", name, group_type_name(is_consumer))};
	return found;
}

static int32
operations(bool wanted, KafkaError error)
{
	return wanted && error == KAFKA_OK ? MAY_READ | MAY_DELETE | MAY_DESCRIBE : OPERATIONS_OMITTED;
}

static const char *
copy_string(const char *string)
{
	return string != NULL ? pstrdup(string) : NULL;
}

static Bytes
copy_bytes(Bytes bytes)
{
	if (bytes.len > 0)
		bytes.data = memcpy(palloc(bytes.len), bytes.data, bytes.len);
	return bytes;
}

static void
describe_classic_group(const Found *found, DescribedGroup *out)
{
	const LiveGroup *group = found->group;

	out->state = live_group_state(group);
	out->protocol_type = copy_string(group ? group->protocol_type : found->empty->protocol_type);
	out->protocol = group && group->state == GROUP_STABLE ? copy_string(group->protocol) : NULL;
	wire_allocate(out->members, list_length(found->members));
	for (int i = 0; i < out->members.count; i++)
	{
		const GroupMember *member = list_nth(found->members, i);

		out->members.items[i] =
			(DescribedMember){copy_string(member->id),
							  copy_string(member->instance_id),
							  copy_string(member->client_id),
							  copy_string(member->host),
							  copy_bytes(member_metadata(member, out->protocol)),
							  copy_bytes(member->assignment)};
	}
}

static Outcome
describe_classic_item(Request *request, int item)
{
	DescribeGroupsRequest *body = request->body;
	DescribedGroup *out = &((DescribeGroupsResponse *) request->response)->groups.items[item];
	Found			found = find_group(body->groups.items[item].value, false);

	*out = (DescribedGroup){found.error, found.message, body->groups.items[item].value};
	if (found.error == KAFKA_OK)
		describe_classic_group(&found, out);
	else if (found.error == KAFKA_GROUP_ID_NOT_FOUND)
	{
		out->state = "Dead";
		if (request->header.version < NOT_FOUND_VERSION)
			out->error = KAFKA_OK;
	}
	out->operations = operations(body->want_operations, out->error);
	return OUTCOME_REPLY;
}

Outcome
handle_describe_groups(Request *request)
{
	int count = ((DescribeGroupsRequest *) request->body)->groups.count;

	wire_allocate_once(((DescribeGroupsResponse *) request->response)->groups, count);
	return request_in_steps(request, count, describe_classic_item);
}

static NamedAssignment *
describe_set(PartitionSet set)
{
	NamedAssignment *assignment = palloc(sizeof(NamedAssignment));

	assignment->topics.items = list_by_topic(set, &assignment->topics.count);
	return assignment;
}

/* A partition counts as the member's until it says that it has given it up. */
static PartitionSet
held_partitions(const ConsumerState *consumer)
{
	PartitionSet held = set_difference(consumer->assigned, consumer->revoking);

	for (int i = 0; i < consumer->revoking.count; i++)
		set_append(&held, consumer->revoking.items[i]);
	set_sort(&held);
	return held;
}

static DescribedConsumer
describe_consumer(const GroupMember *member)
{
	const ConsumerState *consumer = &member->consumer;
	bool				 classic = member_is_classic(member);
	DescribedConsumer	 out = {copy_string(member->id),
								copy_string(member->instance_id),
								copy_string(consumer->rack),
								consumer->epoch,
								copy_string(member->client_id),
								copy_string(member->host),
								.pattern = consumer->pattern != NULL ? pstrdup(consumer->pattern) : "",
								describe_set(held_partitions(consumer)),
								describe_set(consumer->target),
								classic ? CLASSIC_MEMBER : CONSUMER_MEMBER};

	out.topics.items =
		names_as_words(classic ? member->topics : consumer->names, &out.topics.count);
	wire_foreach (Word, topic, out.topics)
		topic->value = pstrdup(topic->value);
	return out;
}

static Outcome
describe_consumer_item(Request *request, int item)
{
	ConsumerGroupDescribeRequest *body = request->body;
	DescribedConsumerGroup		 *out =
		&((ConsumerGroupDescribeResponse *) request->response)->groups.items[item];
	const char *name = body->groups.items[item].value;
	Found		found = name[0] != '\0' ? find_group(name, true) : (Found){KAFKA_INVALID_GROUP_ID};

	*out = (DescribedConsumerGroup){found.error, found.message, name,
									.operations = operations(body->want_operations, found.error)};
	if (found.error != KAFKA_OK)
		return OUTCOME_REPLY;
	out->state = live_group_state(found.group);
	out->epoch = found.group ? found.group->generation : found.empty->generation;
	out->target_epoch = found.group ? found.group->target_epoch : out->epoch;
	out->assignor = found.group ? group_assignor(found.group) : UNIFORM_ASSIGNOR;
	wire_allocate(out->members, list_length(found.members));
	for (int i = 0; i < out->members.count; i++)
		out->members.items[i] = describe_consumer(list_nth(found.members, i));
	return OUTCOME_REPLY;
}

Outcome
handle_consumer_group_describe(Request *request)
{
	int count = ((ConsumerGroupDescribeRequest *) request->body)->groups.count;

	wire_allocate_once(((ConsumerGroupDescribeResponse *) request->response)->groups, count);
	return request_in_steps(request, count, describe_consumer_item);
}
