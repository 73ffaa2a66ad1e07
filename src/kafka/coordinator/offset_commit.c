/*
 * offset_commit.c
 *	  OffsetCommit and OffsetDelete.
 */
#include "postgres.h"

#include "group/member_store.h"
#include "kafka/coordinator/commit_check.h"
#include "kafka/coordinator/empty_group.h"
#include "kafka/coordinator/offset_commit.h"
#include "kafka/coordinator/offset_store.h"
#include "kafka/records/topic_access.h"

/* The first version that a member of the consumer protocol can use. */
#define EPOCH_VERSION 9

Outcome
answer_offset_commit(Request *request, KafkaError error)
{
	OffsetCommitRequest	 *body = request->body;
	OffsetCommitResponse *response = request->response;

	wire_allocate(response->topics, body->topics.count);
	for (int t = 0; t < body->topics.count; t++)
	{
		CommitTopic	 *in = &body->topics.items[t];
		CommitErrors *out = &response->topics.items[t];

		*out = (CommitErrors){in->name, in->id};
		wire_allocate(out->partitions, in->partitions.count);
		for (int p = 0; p < in->partitions.count; p++)
			out->partitions.items[p] = (PartitionError){in->partitions.items[p].index, error};
	}
	return OUTCOME_REPLY;
}

Outcome
refuse_offset_commit(Request *request, bool timed_out, const char *message)
{
	return answer_offset_commit(request, KAFKA_COORDINATOR_LOAD_IN_PROGRESS);
}

Outcome
check_offset_commit(Request *request)
{
	OffsetCommitRequest *body = request->body;
	Committer  committer = {body->group, body->member_id, body->instance_id, body->generation,
							.knows_epochs = request->header.version >= EPOCH_VERSION};
	KafkaError error = check_committer(&committer, body->topics.items, body->topics.count);

	return error == KAFKA_OK ? OUTCOME_FORWARD : answer_offset_commit(request, error);
}

/* Whether every partition's commit is invalid.  Sets their errors, up to the first valid one. */
static bool
refuses_all(const Topic *topic, const CommitTopic *in, PartitionError *out)
{
	for (int p = 0; p < in->partitions.count; p++)
	{
		out[p].error = check_offset(topic, &in->partitions.items[p]);
		if (out[p].error == KAFKA_OK)
			return false;
	}
	return true;
}

/* Commits the topic's partitions from request->part on, or gives them all the error. */
static Outcome
commit_topic(Request *request, const StoredGroup *stored, KafkaError error,
			 const CommitPartition *in, PartitionError *out, int count)
{
	PositionStore *positions;
	bool		   busy;

	if (error == KAFKA_BUSY)
		return OUTCOME_RETRY;
	if (error != KAFKA_OK || count == 0)
	{
		for (int p = request->part; p < count; p++)
			out[p].error = error;
		return OUTCOME_REPLY;
	}
	positions = positions_open(stored->topic, stored->group, true);
	do
	{
		out[request->part].error = store_offset(positions, stored->topic, &in[request->part]);
		busy = out[request->part].error == KAFKA_BUSY;
	} while (!busy && request_next_part(request, count));
	positions_close(positions);
	if (busy)
		return OUTCOME_RETRY;
	return request->part < count ? OUTCOME_PAUSE : OUTCOME_REPLY;
}

static Outcome
commit_item(Request *request, int item)
{
	OffsetCommitRequest *body = request->body;
	CommitTopic			*in = &body->topics.items[item];
	PartitionError		*out =
		((OffsetCommitResponse *) request->response)->topics.items[item].partitions.items;
	const char *name = group_name_in_database(body->group);
	StoredGroup stored;
	Topic	   *topic;
	KafkaError	error = find_topic_by_name_or_uuid(in->name, in->id, TOPIC_READ, &topic);

	if (error == KAFKA_OK)
		error = open_group_to_commit(topic->name, name, false, &stored);
	if (error == KAFKA_GROUP_ID_NOT_FOUND)
	{
		/* A commit that fails must not leave a new group behind. */
		if (refuses_all(topic, in, out))
			return OUTCOME_REPLY;
		error = open_group_to_commit(topic->name, name, true, &stored);
	}
	return commit_topic(request, &stored, error, in->partitions.items, out, in->partitions.count);
}

Outcome
handle_offset_commit(Request *request)
{
	if (!client_may_write(request->client))
		return answer_offset_commit(request, KAFKA_GROUP_AUTHORIZATION_FAILED);
	request->durability = DURABLE_AS_CONFIGURED;
	if (!request->resumed)
		answer_offset_commit(request, KAFKA_OK);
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
		removals[p] =
			(CommitPartition){in->partitions.items[p].value, .offset = -1, .leader_epoch = -1};
		out->partitions.items[p].index = removals[p].index;
		if (error == KAFKA_GROUP_ID_NOT_FOUND)
			out->partitions.items[p].error = check_position(stored.topic, removals[p].index);
	}

	/* The controller has seen to Kafka's members, and our copy of their lease may be out of date. */
	if (error == KAFKA_OK && (is_controller() ? stored_group_has_members(stored.group)
											  : member_list_has_polling(stored.group)))
		error = KAFKA_GROUP_SUBSCRIBED_TO_TOPIC;
	if (error != KAFKA_GROUP_ID_NOT_FOUND)
		outcome = commit_topic(request, &stored, error, removals, out->partitions.items,
							   in->partitions.count);
	pfree(removals);
	return outcome;
}

Outcome
handle_offset_delete(Request *request)
{
	OffsetDeleteRequest	 *body = request->body;
	OffsetDeleteResponse *response = request->response;
	const char			 *name = group_name_in_database(body->group);
	const SavedGroup	 *state;

	request->durability = DURABLE_AS_CONFIGURED;
	if (name == NULL)
		response->error = KAFKA_INVALID_GROUP_ID;
	else if (!client_may_write(request->client))
		response->error = KAFKA_GROUP_AUTHORIZATION_FAILED;
	else if (!request->resumed)
		response->error = find_empty_group(body->group, &state);
	if (response->error != KAFKA_OK)
		return OUTCOME_REPLY;

	wire_allocate_once(response->topics, body->topics.count);
	return request_in_steps(request, body->topics.count, delete_item);
}
