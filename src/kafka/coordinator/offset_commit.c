/*
 * offset_commit.c
 *	  OffsetCommit, OffsetFetch and OffsetDelete, on the positions that SQL groups use.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "group/member_store.h"
#include "group/partition_positions.h"
#include "kafka/coordinator/group_choice.h"
#include "kafka/coordinator/membership.h"
#include "kafka/coordinator/offset_commit.h"
#include "kafka/coordinator/stored_group.h"
#include "kafka/coordinator/subscription.h"
#include "kafka/process/encoding.h"
#include "kafka/process/lock_quota.h"
#include "kafka/records/topic_access.h"

#define MAX_METADATA_BYTES 4096

static Outcome
answer_commit(Request *request, KafkaError error)
{
	OffsetCommitRequest	 *body = request->body;
	OffsetCommitResponse *response = request->response;

	wire_allocate(response->topics, body->topics.count);
	for (int t = 0; t < body->topics.count; t++)
	{
		CommitTopic *in = &body->topics.items[t];
		TopicErrors *out = &response->topics.items[t];

		out->name = in->name;
		wire_allocate(out->partitions, in->partitions.count);
		for (int p = 0; p < in->partitions.count; p++)
			out->partitions.items[p] = (PartitionError){in->partitions.items[p].index, error};
	}
	return OUTCOME_REPLY;
}

Outcome
refuse_offset_commit(Request *request, bool timed_out, const char *message)
{
	return answer_commit(request, KAFKA_COORDINATOR_LOAD_IN_PROGRESS);
}

Outcome
check_offset_commit(Request *request)
{
	OffsetCommitRequest *body = request->body;
	LiveGroup			*group;
	GroupMember			*member;
	KafkaError			 error;

	if (group_name_in_database(body->group) == NULL)
		return answer_commit(request, KAFKA_INVALID_GROUP_ID);

	/* A client that is no member, such as a tool that resets offsets, needs an empty group. */
	if (body->generation < 0)
	{
		List *topics = NIL;
		List *related;

		wire_foreach (CommitTopic, topic, body->topics)
			topics = lappend(topics, unconstify(char *, topic->name));
		if (!related_groups(body->group, NULL, sort_distinct(topics), &related))
			return answer_commit(request, KAFKA_GROUP_AUTHORIZATION_FAILED);
		if (related == NIL)
			return OUTCOME_FORWARD;
	}
	error = identify_member(body->group, body->member_id, body->instance_id, &body->generation,
							&group, &member);
	if (error == KAFKA_OK && group->state == GROUP_COMPLETING_REBALANCE)
		error = KAFKA_REBALANCE_IN_PROGRESS;
	return error == KAFKA_OK ? OUTCOME_FORWARD : answer_commit(request, error);
}

/* Idle consumers commit the same offsets every few seconds, and those need no new row. */
static bool
is_committed(PositionStore *positions, const CommitPartition *in, const char *metadata)
{
	char *stored = NULL;

	return positions->group->lanes == 1 &&
		   positions_committed_offset(positions, in->index, &stored) == in->offset &&
		   strcmp(stored ? stored : "", metadata ? metadata : "") == 0;
}

static KafkaError
check_commit(const Topic *topic, const CommitPartition *in, char **metadata)
{
	*metadata = NULL;
	if (check_partition(topic, in->index, -1) != KAFKA_OK)
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	if (in->metadata.len > MAX_METADATA_BYTES)
		return KAFKA_OFFSET_METADATA_TOO_LARGE;
	if (in->metadata.len > 0 &&
		(!bytes_are_utf8(in->metadata) ||
		 (*metadata = database_string(pnstrdup(in->metadata.data, in->metadata.len))) == NULL))
		return KAFKA_INVALID_REQUEST;
	return KAFKA_OK;
}

/* Whether every partition's commit is invalid.  Sets their errors, up to the first valid one. */
static bool
refuses_all(const Topic *topic, const CommitPartition *in, TopicErrors *out)
{
	char *metadata;

	for (int p = 0; p < out->partitions.count; p++)
	{
		out->partitions.items[p].error = check_commit(topic, &in[p], &metadata);
		if (out->partitions.items[p].error == KAFKA_OK)
			return false;
	}
	return true;
}

static KafkaError
commit_partition(PositionStore *positions, const Topic *topic, const CommitPartition *in)
{
	char	  *metadata;
	KafkaError error = check_commit(topic, in, &metadata);

	if (error != KAFKA_OK)
		return error;
	if (is_committed(positions, in, metadata))
	{
		await_earlier_commits();
		return KAFKA_OK;
	}
	lock_quota_charge(positions->group->lanes);
	return positions_set_offset(positions, topic, in->index, Max(in->offset, -1), metadata, false)
			   ? KAFKA_OK
			   : KAFKA_BUSY;
}

/* Commits the topic's partitions from request->part on, or gives them all the error. */
static Outcome
commit_topic(Request *request, const StoredGroup *stored, KafkaError error,
			 const CommitPartition *in, TopicErrors *out)
{
	PositionStore *positions;
	bool		   busy;

	if (error == KAFKA_BUSY)
		return OUTCOME_RETRY;
	if (error != KAFKA_OK || out->partitions.count == 0)
	{
		for (int p = request->part; p < out->partitions.count; p++)
			out->partitions.items[p].error = error;
		return OUTCOME_REPLY;
	}
	positions = positions_open(stored->topic, stored->group, true);
	do
	{
		PartitionError *result = &out->partitions.items[request->part];

		result->error = commit_partition(positions, stored->topic, &in[request->part]);
		busy = result->error == KAFKA_BUSY;
	} while (!busy && request_next_part(request, out->partitions.count));
	positions_close(positions);
	if (busy)
		return OUTCOME_RETRY;
	return request->part < out->partitions.count ? OUTCOME_PAUSE : OUTCOME_REPLY;
}

static Outcome
commit_item(Request *request, int item)
{
	OffsetCommitRequest *body = request->body;
	CommitTopic			*in = &body->topics.items[item];
	TopicErrors			*out = &((OffsetCommitResponse *) request->response)->topics.items[item];
	const char			*name = group_name_in_database(body->group);
	StoredGroup			 stored;
	KafkaError			 error = open_stored_group(in->name, name, false, &stored);

	if (error == KAFKA_GROUP_ID_NOT_FOUND)
	{
		/* A commit that fails must not leave a new group behind. */
		if (refuses_all(stored.topic, in->partitions.items, out))
			return OUTCOME_REPLY;
		error = open_stored_group(in->name, name, true, &stored);
	}
	if (error == KAFKA_OK && member_list_has_polling(stored.group))
		error = KAFKA_UNKNOWN_MEMBER_ID;
	if (error == KAFKA_OK && stored.group->filter != NULL)
		error = KAFKA_INCONSISTENT_GROUP_PROTOCOL;
	return commit_topic(request, &stored, error, in->partitions.items, out);
}

Outcome
handle_offset_commit(Request *request)
{
	if (!client_may_write(request->client))
		return answer_commit(request, KAFKA_GROUP_AUTHORIZATION_FAILED);
	request->durability = DURABLE_AS_CONFIGURED;
	if (!request->resumed)
		answer_commit(request, KAFKA_OK);
	return request_in_steps(request, ((OffsetCommitRequest *) request->body)->topics.count,
							commit_item);
}

static Outcome
delete_item(Request *request, int item)
{
	OffsetDeleteRequest *body = request->body;
	TopicPartitions		*in = &body->topics.items[item];
	TopicErrors			*out = &((OffsetDeleteResponse *) request->response)->topics.items[item];
	CommitPartition		*removals = palloc(in->partitions.count * sizeof(CommitPartition));
	StoredGroup			 stored;
	Outcome				 outcome = OUTCOME_REPLY;
	KafkaError			 error =
		open_stored_group(in->name, group_name_in_database(body->group), false, &stored);

	out->name = in->name;
	wire_allocate_once(out->partitions, in->partitions.count);
	for (int p = request->part; p < in->partitions.count; p++)
	{
		removals[p] = (CommitPartition){in->partitions.items[p].value, .offset = -1};
		out->partitions.items[p].index = removals[p].index;
		if (error == KAFKA_GROUP_ID_NOT_FOUND)
			out->partitions.items[p].error = check_partition(stored.topic, removals[p].index, -1);
	}
	if (error == KAFKA_OK && stored_group_has_members(stored.group))
		error = KAFKA_GROUP_SUBSCRIBED_TO_TOPIC;
	if (error != KAFKA_GROUP_ID_NOT_FOUND)
		outcome = commit_topic(request, &stored, error, removals, out);
	pfree(removals);
	return outcome;
}

Outcome
handle_offset_delete(Request *request)
{
	OffsetDeleteRequest	 *body = request->body;
	OffsetDeleteResponse *response = request->response;
	const char			 *name = group_name_in_database(body->group);
	bool				  denied;

	request->durability = DURABLE_AS_CONFIGURED;
	if (name == NULL)
		response->error = KAFKA_INVALID_GROUP_ID;
	else if (!client_may_write(request->client))
		response->error = KAFKA_GROUP_AUTHORIZATION_FAILED;
	else if (!request->resumed && !has_stored_group(name, &denied))
		response->error = denied ? KAFKA_GROUP_AUTHORIZATION_FAILED : KAFKA_GROUP_ID_NOT_FOUND;
	if (response->error != KAFKA_OK)
		return OUTCOME_REPLY;

	wire_allocate_once(response->topics, body->topics.count);
	return request_in_steps(request, body->topics.count, delete_item);
}

static void
read_offset(PositionStore *positions, const Topic *topic, CommittedPartition *out)
{
	char *metadata = NULL;

	CHECK_FOR_INTERRUPTS();
	if (check_partition(topic, out->index, -1) == KAFKA_OK)
		out->offset = positions_committed_offset(positions, out->index, &metadata);
	if (metadata != NULL)
		out->metadata = client_string(pstrdup(metadata));
}

/* The items are the ids of the stored groups.  A topic with no offsets is left out. */
static Outcome
fetch_stored_offsets(Request *request, int item)
{
	OffsetFetchResponse *response = request->response;
	CommittedTopic		*out = &response->topics.items[response->topics.count];
	StoredGroup			 stored;
	PositionStore		*positions;
	bool				 denied;

	if (!find_stored_group(list_nth_int(request->progress, item), &stored, &denied))
		return OUTCOME_REPLY;
	positions = positions_open(stored.topic, stored.group, false);
	*out = (CommittedTopic){pstrdup(stored.topic->name)};
	out->partitions.items = palloc(stored.topic->layout.width * sizeof(CommittedPartition));
	for (int p = 0, count = advertised_partitions(stored.topic); p < count; p++)
	{
		CommittedPartition *result = &out->partitions.items[out->partitions.count];

		*result = (CommittedPartition){p, -1, -1};
		read_offset(positions, stored.topic, result);
		out->partitions.count += result->offset >= 0;
	}
	positions_close(positions);
	response->topics.count += out->partitions.count > 0;
	return OUTCOME_REPLY;
}

static Outcome
fetch_all_offsets(Request *request)
{
	OffsetFetchResponse *response = request->response;

	if (!request->resumed)
	{
		const char *name = group_name_in_database(((OffsetFetchRequest *) request->body)->group);
		bool		denied = false;

		if (name == NULL || !has_stored_group(name, &denied))
		{
			response->error = denied ? KAFKA_GROUP_AUTHORIZATION_FAILED : KAFKA_OK;
			return OUTCOME_REPLY;
		}
		request->progress = stored_group_ids(name);
		response->topics.items = palloc(list_length(request->progress) * sizeof(CommittedTopic));
	}
	return request_in_steps(request, list_length(request->progress), fetch_stored_offsets);
}

static Outcome
fetch_named_offsets(Request *request, int item)
{
	OffsetFetchRequest	  *body = request->body;
	OffsetFetchResponse	  *response = request->response;
	const TopicPartitions *in = &body->topics.items[item];
	CommittedTopic		  *out = &response->topics.items[item];
	const char			  *name = group_name_in_database(body->group);
	StoredGroup			   stored = {0};
	KafkaError			   error = find_topic(in->name, TOPIC_READ, &stored.topic);
	PositionStore		  *positions = NULL;

	if (error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
		error = KAFKA_OK; /* as in Kafka, it just has no offsets */
	else if (error == KAFKA_OK && name != NULL)
		stored.group = group_find(stored.topic, name);
	if (stored.group != NULL && !group_allows(stored.topic, stored.group, GetUserId()))
		response->error = error = KAFKA_GROUP_AUTHORIZATION_FAILED;

	out->name = in->name;
	wire_allocate_once(out->partitions, in->partitions.count);
	if (in->partitions.count == 0)
		return OUTCOME_REPLY;
	if (error == KAFKA_OK && stored.group != NULL)
		positions = positions_open(stored.topic, stored.group, false);
	do
	{
		CommittedPartition *result = &out->partitions.items[request->part];

		*result =
			(CommittedPartition){in->partitions.items[request->part].value, -1, -1, .error = error};
		if (positions != NULL)
			read_offset(positions, stored.topic, result);
	} while (request_next_part(request, in->partitions.count));
	if (positions != NULL)
		positions_close(positions);
	return request->part < in->partitions.count ? OUTCOME_PAUSE : OUTCOME_REPLY;
}

Outcome
handle_offset_fetch(Request *request)
{
	OffsetFetchRequest	*body = request->body;
	OffsetFetchResponse *response = request->response;

	if (body->topics.count < 0)
		return fetch_all_offsets(request);
	wire_allocate_once(response->topics, body->topics.count);
	return request_in_steps(request, body->topics.count, fetch_named_offsets);
}
