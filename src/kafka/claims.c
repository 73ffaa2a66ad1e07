/*
 * claims.c
 *	  A Kafka group's claim on the stored group of each topic that it reads.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "group/member_store.h"
#include "group/position_store.h"
#include "kafka/claims.h"

int
name_position(List *names, const char *name)
{
	ListCell *cell;

	foreach (cell, names)
		if (strcmp(lfirst(cell), name) == 0)
			return foreach_current_index(cell);
	return -1;
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

bool
same_names(List *a, List *b)
{
	if (list_length(a) != list_length(b))
		return false;
	for (int i = 0; i < list_length(a); i++)
		if (strcmp(list_nth(a, i), list_nth(b, i)) != 0)
			return false;
	return true;
}

static List *
sort_distinct(List *names)
{
	List	 *distinct = NIL;
	ListCell *cell;

	list_sort(names, compare_names);
	foreach (cell, names)
		if (distinct == NIL || strcmp(llast(distinct), lfirst(cell)) != 0)
			distinct = lappend(distinct, lfirst(cell));
	return distinct;
}

List *
subscribed_topics(const JoinGroupRequest *body)
{
	WireReader	 reader = {0};
	Subscription subscription = {0};
	List		*names = NIL;

	if (strcmp(body->protocol_type, CONSUMER_PROTOCOL_TYPE) != 0 || body->protocols.count == 0)
		return NIL;
	reader.rest = body->protocols.items[0].bytes;
	if (wire_read(&reader, Subscription_layout, &subscription))
		wire_foreach (Word, topic, subscription.topics)
			names = lappend(names, unconstify(char *, topic->value));
	return sort_distinct(names);
}

bool
subscribes_to_too_many(const LiveGroup *group, const JoinGroupRequest *body)
{
	List *topics = list_concat(subscribed_topics(body), group ? group->published_topics : NIL);

	return list_length(topics) > MAX_GROUP_TOPICS &&
		   list_length(sort_distinct(topics)) > MAX_GROUP_TOPICS;
}

Bytes
encode_member_list(const LiveGroup *group, List **topics)
{
	GroupMembers   member_list = {group->name};
	StringInfoData encoded;
	List		  *previous = NIL;
	ListCell	  *cell;
	int			   next = 0;

	*topics = NIL;
	wire_allocate(member_list.members, list_length(group->members));
	foreach (cell, group->members)
	{
		const GroupMember *member = lfirst(cell);

		member_list.members.items[foreach_current_index(cell)] =
			(NamedBytes){member->id, member->assignment};
		if (!same_names(previous, member->topics))
			*topics = list_concat(*topics, member->topics);
		previous = member->topics;
	}
	*topics = sort_distinct(*topics);
	wire_allocate(member_list.topics, list_length(*topics));
	foreach (cell, *topics)
		member_list.topics.items[foreach_current_index(cell)].value = lfirst(cell);

	/* Both lists are sorted. */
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

KafkaError
open_stored_group(const char *topic_name, const char *name, bool create, StoredGroup *stored)
{
	KafkaError error = find_topic(topic_name, TOPIC_READ, &stored->topic);

	if (error == KAFKA_OK)
		error = lock_topic(&stored->topic, AccessShareLock);
	if (error != KAFKA_OK)
		return error;
	if (!group_lock(stored->topic, name, ShareLock, false))
		return KAFKA_BUSY;
	stored->group = group_find_locked(stored->topic, name);
	if (stored->group == NULL)
	{
		if (!create)
			return KAFKA_GROUP_ID_NOT_FOUND;
		if (!group_lock(stored->topic, name, ExclusiveLock, false))
			return KAFKA_BUSY;
		/* With no positions, so that the client's auto.offset.reset decides where it starts. */
		stored->group = group_insert(stored->topic, name, NULL);
	}
	return group_allows(stored->topic, stored->group, GetUserId())
			   ? KAFKA_OK
			   : KAFKA_GROUP_AUTHORIZATION_FAILED;
}

bool
stored_group_has_members(const ConsumerGroup *group)
{
	return member_list_has_sql_members(group) ||
		   member_list_has_kafka_members(member_list_read(group));
}

static TimestampTz
lease_end(void)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CLAIM_LEASE_MS);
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

/* Claims the subscribed topics before the listener lets a client into the group. */
Outcome
admit_to_group(Request *request)
{
	JoinGroupRequest *body = request->body;
	const char		 *name = group_name_in_database(body->group);
	List			 *topics = subscribed_topics(body);
	List			 *unclaimed = NIL;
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
		if (member_list_has_sql_members(stored->group))
			return refuse_join(request, KAFKA_INCONSISTENT_GROUP_PROTOCOL);
		if (!member_list_has_kafka_members(member_list_read(stored->group)))
			unclaimed = lappend(unclaimed, stored);
		has_a_topic = true;
	}
	if (!has_a_topic && stored_groups(name, &denied) == NIL && denied)
		return refuse_join(request, KAFKA_GROUP_AUTHORIZATION_FAILED);

	foreach (cell, unclaimed)
	{
		StoredGroup *stored = lfirst(cell);
		char		*joining = pstrdup("(joining)");

		if (!member_list_set_kafka_members(stored->topic, stored->group, 1, &joining, 0, NULL,
										   lease_end()))
			return OUTCOME_RETRY;
	}
	return OUTCOME_APPROVED;
}

static bool
claim_topic(const StoredGroup *stored, int nmembers, char **names, const Assignment *assignments)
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
	return member_list_set_kafka_members(stored->topic, stored->group, nmembers, names, width,
										 owners, lease_end());
}

/* Throw-away groups, such as the console consumer's, must not pile up or hold back retention. */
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
		return member_list_set_kafka_members(stored->topic, stored->group, 0, NULL, 0, NULL, 0);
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
		elog(ERROR, "could not read the roster of a Kafka group: %s", reader.error);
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
		bool		claiming = i < member_list.topics.count;
		const Word *topic = claiming
								? &member_list.topics.items[i]
								: &member_list.released_topics.items[i - member_list.topics.count];
		KafkaError	error = open_stored_group(topic->value, name, claiming, &stored);

		CHECK_FOR_INTERRUPTS();
		if (error == KAFKA_OK && !member_list_has_sql_members(stored.group))
			done &= claiming ? claim_topic(&stored, member_list.members.count, names, assignments)
							 : release_topic(&stored);
		done &= error != KAFKA_BUSY;
	}
	return done;
}
