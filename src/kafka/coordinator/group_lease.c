/*
 * group_lease.c
 *	  A Kafka group's lease on the stored group of each topic that it reads.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "group/member_store.h"
#include "group/partition_positions.h"
#include "group/pending_offsets.h"
#include "kafka/coordinator/group_lease.h"
#include "kafka/coordinator/stored_group.h"
#include "kafka/coordinator/subscription.h"
#include "kafka/process/encoding.h"
#include "kafka/topics/brokers.h"

TimestampTz
group_lease_end(void)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), GROUP_LEASE_MS);
}

static Outcome
refuse_join(Request *request, KafkaError error)
{
	if (request->header.key == API_ConsumerGroupHeartbeat)
		*(ConsumerGroupHeartbeatResponse *) request->response = (ConsumerGroupHeartbeatResponse){
			.error = error,
			error == KAFKA_INCONSISTENT_GROUP_PROTOCOL ? "The group has SQL members, or a filter."
													   : NULL};
	else
		*(JoinGroupResponse *) request->response = (JoinGroupResponse){
			.error = error, -1, .member_id = ((JoinGroupRequest *) request->body)->member_id};
	return OUTCOME_REPLY;
}

Outcome
refuse_join_group(Request *request, bool timed_out, const char *message)
{
	return refuse_join(request, KAFKA_COORDINATOR_LOAD_IN_PROGRESS);
}

typedef struct Admission
{
	const char *name;
	List	   *topics;
	bool		has_a_topic;
	bool		has_a_forbidden_topic;
} Admission;

static Admission
begin_admission(const Request *request)
{
	const JoinGroupRequest				*join = request->body;
	const ConsumerGroupHeartbeatRequest *beat = request->body;

	if (request->header.key == API_JoinGroup)
		return (Admission){group_name_in_database(join->group), subscribed_topics(join)};
	return (Admission){group_name_in_database(beat->group),
					   words_as_names(beat->topics.items, beat->topics.count)};
}

List *
admission_topics(const Request *request)
{
	return begin_admission(request).topics;
}

KafkaError
admission_error(const Request *request)
{
	if (request->header.key == API_JoinGroup)
		return ((const JoinGroupResponse *) request->response)->error;
	return ((const ConsumerGroupHeartbeatResponse *) request->response)->error;
}

/* The items are the topics twice over, so that a join which is refused has taken no lease. */
static Outcome
admit_to_topic(Request *request, int item)
{
	Admission  *admission = request->progress;
	int			count = list_length(admission->topics);
	char	   *joining = "(joining)";
	const char *topic = list_nth(admission->topics, item < count ? item : item - count);
	StoredGroup stored;
	KafkaError	error;

	if (!is_controller() && (!(stored.topic = topic_find(topic)) || !is_served(stored.topic)))
		return OUTCOME_REPLY;
	error = open_stored_group(topic, admission->name, true, &stored);
	if (error == KAFKA_BUSY)
		return OUTCOME_RETRY;
	if (error == KAFKA_OK &&
		(member_list_has_polling(stored.group) || stored.group->filter != NULL))
		error = KAFKA_INCONSISTENT_GROUP_PROTOCOL;
	if (error == KAFKA_GROUP_AUTHORIZATION_FAILED || error == KAFKA_INCONSISTENT_GROUP_PROTOCOL)
	{
		refuse_join(request, error);
		return OUTCOME_SILENT;
	}
	/* The client learns from other requests that a topic is missing or forbidden. */
	admission->has_a_forbidden_topic |= error == KAFKA_TOPIC_AUTHORIZATION_FAILED;
	if (error != KAFKA_OK)
		return OUTCOME_REPLY;
	admission->has_a_topic = true;

	/* Another node writes its lease anew, since it may be about to give the old one up. */
	if (item < count ||
		(is_controller() && member_list_has_external(member_list_read(stored.group))) ||
		member_list_set_external(stored.topic, stored.group, 1, &joining, 0, NULL,
								 group_lease_end()))
		return OUTCOME_REPLY;
	return OUTCOME_RETRY;
}

/*
 * The leases are taken before the listener lets the client into the group, so
 * that SQL consumers and Kafka members never read at once.
 */
Outcome
admit_to_group(Request *request)
{
	Admission *admission = request->progress;
	Outcome	   outcome;
	bool	   denied;

	if (!client_may_write(request->client))
		return refuse_join(request, KAFKA_GROUP_AUTHORIZATION_FAILED);
	if (!request->resumed)
	{
		request->progress = admission = palloc(sizeof(Admission));
		*admission = begin_admission(request);
	}
	outcome = request_in_steps(request, 2 * list_length(admission->topics), admit_to_topic);

	/* A topic that refuses the join ends the steps, with the response filled in. */
	if (outcome != OUTCOME_REPLY)
		return outcome == OUTCOME_SILENT ? OUTCOME_REPLY : outcome;
	if (!admission->has_a_topic && admission->has_a_forbidden_topic &&
		!has_stored_group(admission->name, &denied) && denied)
		return refuse_join(request, KAFKA_GROUP_AUTHORIZATION_FAILED);
	return OUTCOME_APPROVED;
}

/* One member's partitions of one topic. */
typedef struct Assigned
{
	const TopicPartitions *topic;
	int					   member;
} Assigned;

typedef struct Renewal
{
	GroupMembers list;
	const char	*name;
	char	   **members;
	List		*assigned; /* in order of topic */
	bool		 busy;	   /* some topic had to be passed over */
} Renewal;

static const char *
assigned_topic(const ListCell *cell)
{
	return ((const Assigned *) lfirst(cell))->topic->name;
}

static int
compare_assigned(const ListCell *a, const ListCell *b)
{
	return strcmp(assigned_topic(a), assigned_topic(b));
}

/* Where the topic's assignments begin, if it has any. */
static int
first_assigned(List *assigned, const char *topic)
{
	int low = 0;
	int high = list_length(assigned);

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (strcmp(assigned_topic(list_nth_cell(assigned, middle)), topic) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool
lease_topic(const StoredGroup *stored, const Renewal *renewal)
{
	int		  width = stored->topic->layout.width;
	int		 *owners = palloc(width * sizeof(int));
	int		  first = first_assigned(renewal->assigned, stored->topic->name);
	ListCell *cell;

	for (int partition = 0; partition < width; partition++)
		owners[partition] = -1;
	for_each_from (cell, renewal->assigned, first)
	{
		const Assigned *assigned = lfirst(cell);

		if (strcmp(assigned->topic->name, stored->topic->name) != 0)
			break;
		wire_foreach (Number, partition, assigned->topic->partitions)
			if (partition->value >= 0 && partition->value < width)
				owners[partition->value] = assigned->member;
	}
	return member_list_set_external(stored->topic, stored->group, renewal->list.members.count,
									renewal->members, width, owners, group_lease_end());
}

/*
 * A group that was never used is deleted, so that throw-away groups, such as the
 * console consumer's, do not pile up or hold back retention.
 */
bool
group_lease_release(const StoredGroup *stored)
{
	PositionStore *positions = positions_open(stored->topic, stored->group, false);
	Jsonb		  *config = stored->group->stored_config;
	bool		   used = stored->group->declared || stored->group->paused ||
				(config != NULL && JB_ROOT_COUNT(config) > 0);
	char *metadata;

	used = used || pending_offset_partitions(stored->group) != NULL;
	for (int partition = 0; partition < stored->topic->layout.width && !used; partition++)
		used = positions_committed_offset(positions, partition, &metadata) >= 0;
	positions_close(positions);
	if (used || !group_lock(stored->topic, stored->group->name, ExclusiveLock, false))
		return member_list_set_external(stored->topic, stored->group, 0, NULL, 0, NULL, 0);
	group_delete(stored->group);
	return true;
}

static Renewal *
begin_renewal(Bytes encoded)
{
	Renewal	  *renewal = palloc0(sizeof(Renewal));
	WireReader reader = {.rest = encoded};

	if (!wire_read(&reader, GroupMembers_layout, &renewal->list))
		elog(ERROR, "could not read the member list of a Kafka group: %s", reader.error);
	renewal->name = group_name_in_database(renewal->list.group);
	renewal->members = palloc(renewal->list.members.count * sizeof(char *));
	for (int i = 0; i < renewal->list.members.count; i++)
	{
		Assignment assignment = {0};

		renewal->members[i] = database_string(renewal->list.members.items[i].name);
		if (renewal->members[i] == NULL)
			renewal->members[i] = psprintf("member %d", i + 1);
		reader = (WireReader){.rest = renewal->list.members.items[i].bytes};
		if (!wire_read(&reader, Assignment_layout, &assignment))
			continue;
		wire_foreach (TopicPartitions, topic, assignment.topics)
		{
			Assigned *assigned = palloc(sizeof(Assigned));

			*assigned = (Assigned){topic, i};
			renewal->assigned = lappend(renewal->assigned, assigned);
		}
	}
	list_sort(renewal->assigned, compare_assigned);
	return renewal;
}

/* The items are the topics to lease, and then those to release. */
static Outcome
renew_topic(Request *request, int item)
{
	Renewal			   *renewal = request->progress;
	const GroupMembers *list = &renewal->list;
	bool				leasing = item < list->topics.count;
	const Word		   *topic = leasing ? &list->topics.items[item]
										: &list->released_topics.items[item - list->topics.count];
	StoredGroup			stored;
	KafkaError			error = open_stored_group(topic->value, renewal->name, leasing, &stored);

	if (error == KAFKA_OK && !member_list_has_polling(stored.group))
		renewal->busy |= !(leasing ? lease_topic(&stored, renewal) : group_lease_release(&stored));
	renewal->busy |= error == KAFKA_BUSY;
	return OUTCOME_REPLY;
}

Outcome
store_member_list(Request *request, Bytes encoded)
{
	Renewal *renewal;

	if (!request->resumed)
		request->progress = begin_renewal(encoded);
	renewal = request->progress;
	if (request->item == 0)
		renewal->busy = false;
	if (request_in_steps(request, renewal->list.topics.count + renewal->list.released_topics.count,
						 renew_topic) == OUTCOME_PAUSE)
		return OUTCOME_PAUSE;

	/* One busy topic must not let the others' leases lapse, so we come back for it afterwards. */
	request->item = 0;
	return renewal->busy ? OUTCOME_RETRY : OUTCOME_SILENT;
}
