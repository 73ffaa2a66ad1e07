/*
 * group_lease.c
 *	  A Kafka group's lease on the stored group of each topic that it reads.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "group/member_store.h"
#include "group/partition_positions.h"
#include "kafka/coordinator/group_lease.h"
#include "kafka/coordinator/stored_group.h"
#include "kafka/coordinator/subscription.h"
#include "kafka/process/encoding.h"

static TimestampTz
lease_end(void)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), GROUP_LEASE_MS);
}

static Outcome
refuse_join(Request *request, KafkaError error)
{
	*(JoinGroupResponse *) request->response = (JoinGroupResponse){
		.error = error, -1, .member_id = ((JoinGroupRequest *) request->body)->member_id};
	return OUTCOME_REPLY;
}

Outcome
refuse_join_group(Request *request, bool timed_out, const char *message)
{
	return refuse_join(request, KAFKA_COORDINATOR_LOAD_IN_PROGRESS);
}

/*
 * The leases are taken before the listener lets the client into the group, so
 * that SQL consumers and Kafka members never read at once.
 */
Outcome
admit_to_group(Request *request)
{
	JoinGroupRequest *body = request->body;
	const char		 *name = group_name_in_database(body->group);
	List			 *topics = subscribed_topics(body);
	List			 *unleased = NIL;
	bool			  has_a_topic = false;
	bool			  denied;
	ListCell		 *cell;

	foreach (cell, topics)
	{
		StoredGroup *stored = palloc(sizeof(StoredGroup));
		KafkaError	 error = open_stored_group(lfirst(cell), name, true, stored);

		CHECK_FOR_INTERRUPTS();
		if (error == KAFKA_BUSY)
			return OUTCOME_RETRY;
		if (error == KAFKA_GROUP_AUTHORIZATION_FAILED)
			return refuse_join(request, error);
		/* The client learns from other requests that a topic is missing or forbidden. */
		if (error != KAFKA_OK)
			continue;
		if (member_list_has_polling(stored->group))
			return refuse_join(request, KAFKA_INCONSISTENT_GROUP_PROTOCOL);
		if (!member_list_has_external(member_list_read(stored->group)))
			unleased = lappend(unleased, stored);
		has_a_topic = true;
	}
	if (!has_a_topic && stored_groups(name, &denied) == NIL && denied)
		return refuse_join(request, KAFKA_GROUP_AUTHORIZATION_FAILED);

	foreach (cell, unleased)
	{
		StoredGroup *stored = lfirst(cell);
		char		*joining = pstrdup("(joining)");

		if (!member_list_set_external(stored->topic, stored->group, 1, &joining, 0, NULL,
									  lease_end()))
			return OUTCOME_RETRY;
	}
	return OUTCOME_APPROVED;
}

static bool
lease_topic(const StoredGroup *stored, int nmembers, char **names, const Assignment *assignments)
{
	int	 width = stored->topic->layout.width;
	int *owners = palloc(width * sizeof(int));

	for (int partition = 0; partition < width; partition++)
		owners[partition] = -1;
	for (int member = 0; member < nmembers; member++)
		wire_foreach (TopicPartitions, topic, assignments[member].topics)
		{
			if (strcmp(topic->name, stored->topic->name) != 0)
				continue;
			wire_foreach (Number, partition, topic->partitions)
				if (partition->value >= 0 && partition->value < width)
					owners[partition->value] = member;
		}
	return member_list_set_external(stored->topic, stored->group, nmembers, names, width, owners,
									lease_end());
}

/*
 * Gives up the lease.  A group that was never used is deleted, so that
 * throw-away groups, such as the console consumer's, do not pile up or hold
 * back retention.
 */
static bool
release_topic(const StoredGroup *stored)
{
	PositionStore *positions = positions_open(stored->topic, stored->group, false);
	Jsonb		  *config = stored->group->stored_config;
	bool		   used = stored->group->paused || (config != NULL && JB_ROOT_COUNT(config) > 0);
	char		  *metadata;

	for (int partition = 0; partition < stored->topic->layout.width && !used; partition++)
		used = positions_committed_offset(positions, partition, &metadata) >= 0;
	positions_close(positions);
	if (used || !group_lock(stored->topic, stored->group->name, ExclusiveLock, false))
		return member_list_set_external(stored->topic, stored->group, 0, NULL, 0, NULL, 0);
	group_delete(stored->group);
	return true;
}

bool
store_member_list(Bytes encoded)
{
	WireReader	 reader = {.rest = encoded};
	GroupMembers member_list = {0};
	StoredGroup	 stored;
	Assignment	*assignments;
	char	   **names;
	const char	*name;
	bool		 done = true;

	if (!wire_read(&reader, GroupMembers_layout, &member_list))
		elog(ERROR, "could not read the member list of a Kafka group: %s", reader.error);
	name = group_name_in_database(member_list.group);
	names = palloc(member_list.members.count * sizeof(char *));
	assignments = palloc0(member_list.members.count * sizeof(Assignment));
	for (int i = 0; i < member_list.members.count; i++)
	{
		reader = (WireReader){.rest = member_list.members.items[i].bytes};
		if (!wire_read(&reader, Assignment_layout, &assignments[i]))
			assignments[i].topics.count = 0;
		names[i] = database_string(member_list.members.items[i].name);
		if (names[i] == NULL)
			names[i] = psprintf("member %d", i + 1);
	}

	for (int i = 0; i < member_list.topics.count + member_list.released_topics.count; i++)
	{
		bool		leasing = i < member_list.topics.count;
		const Word *topic = leasing
								? &member_list.topics.items[i]
								: &member_list.released_topics.items[i - member_list.topics.count];
		KafkaError	error = open_stored_group(topic->value, name, leasing, &stored);

		CHECK_FOR_INTERRUPTS();
		if (error == KAFKA_OK && !member_list_has_polling(stored.group))
			done &= leasing ? lease_topic(&stored, member_list.members.count, names, assignments)
							: release_topic(&stored);
		done &= error != KAFKA_BUSY;
	}
	return done;
}
