/*
 * offset_fetch.c
 *	  OffsetFetch, which the listener answers, unless it is one of a cluster.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "group/pending_offsets.h"
#include "kafka/coordinator/commit_check.h"
#include "kafka/coordinator/offset_fetch.h"
#include "kafka/coordinator/offset_store.h"
#include "kafka/records/topic_access.h"

#define GROUP_ERROR_VERSION	   2
#define SEVERAL_GROUPS_VERSION 8

/* The steps are the topics of one group after another. */
typedef struct OffsetQuery
{
	int				   position; /* of the group, in the request */
	const WantedGroup *in;		 /* NULL before its first step */
	CommittedGroup	  *out;
	const char		  *name; /* in the database's encoding, or NULL */
	List			  *ids;	 /* of its stored groups, if it asks for all topics */
} OffsetQuery;

/* The partitions whose offsets the client must not have yet.  Call it before reading any. */
static Bitmapset *
unstable_partitions(const Request *request, const ConsumerGroup *group)
{
	return ((OffsetFetchRequest *) request->body)->require_stable ? pending_offset_partitions(group)
																  : NULL;
}

static void
fetch_partition(const Bitmapset *unstable, const StoredGroup *stored, PositionStore *positions,
				CommittedPartition *out)
{
	if (check_position(stored->topic, out->index) == COMMIT_ELSEWHERE)
		out->error = FETCH_ELSEWHERE;
	else if (out->index >= 0 && bms_is_member(out->index, unstable))
		out->error = KAFKA_UNSTABLE_OFFSET_COMMIT;
	else if (positions != NULL)
		read_offset(positions, stored->topic, out);
}

/* A topic with no offsets is left out. */
static Outcome
fetch_stored_offsets(Request *request, int item)
{
	OffsetQuery	   *query = request->progress;
	CommittedTopic *out = &query->out->topics.items[query->out->topics.count];
	StoredGroup		stored;
	PositionStore  *positions;
	Bitmapset	   *unstable;
	bool			denied;

	if (!find_stored_group(list_nth_int(query->ids, item), &stored, &denied))
		return OUTCOME_REPLY;
	if (!hold_placement(stored.topic))
		return OUTCOME_RETRY;
	unstable = unstable_partitions(request, stored.group);
	positions = positions_open(stored.topic, stored.group, false);
	*out = (CommittedTopic){pstrdup(stored.topic->name), topic_uuid(stored.topic)};
	out->partitions.items = palloc(stored.topic->layout.width * sizeof(CommittedPartition));
	for (int p = 0, count = advertised_partitions(stored.topic); p < count; p++)
	{
		CommittedPartition *result = &out->partitions.items[out->partitions.count];

		*result = (CommittedPartition){p, -1, -1};
		fetch_partition(unstable, &stored, positions, result);
		out->partitions.count += result->offset >= 0 || result->error != KAFKA_OK;
	}
	positions_close(positions);
	query->out->topics.count += out->partitions.count > 0;
	return OUTCOME_REPLY;
}

static Outcome
fetch_named_offsets(Request *request, int item)
{
	OffsetQuery			*query = request->progress;
	const WantedOffsets *in = &query->in->topics.items[item];
	CommittedTopic		*out = &query->out->topics.items[item];
	StoredGroup			 stored = {0};
	KafkaError	   error = find_topic_by_name_or_uuid(in->name, in->id, TOPIC_READ, &stored.topic);
	PositionStore *positions = NULL;
	Bitmapset	  *unstable = NULL;

	if (error == KAFKA_OK && !hold_placement(stored.topic))
		return OUTCOME_RETRY;
	if (error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
		error = KAFKA_OK; /* as in Kafka, it just has no offsets */
	else if (error == KAFKA_OK && query->name != NULL)
		stored.group = group_find(stored.topic, query->name);
	if (stored.group != NULL && !group_allows(stored.topic, stored.group, GetUserId()))
		query->out->error = error = KAFKA_GROUP_AUTHORIZATION_FAILED;

	out->name = in->name;
	out->id = in->id;
	wire_allocate_once(out->partitions, in->partitions.count);
	if (in->partitions.count == 0)
		return OUTCOME_REPLY;
	if (error == KAFKA_OK && stored.group != NULL)
	{
		unstable = unstable_partitions(request, stored.group);
		positions = positions_open(stored.topic, stored.group, false);
	}
	do
	{
		CommittedPartition *result = &out->partitions.items[request->part];

		*result =
			(CommittedPartition){in->partitions.items[request->part].value, -1, -1, .error = error};
		if (error == KAFKA_OK && stored.topic != NULL)
			fetch_partition(unstable, &stored, positions, result);
	} while (request_next_part(request, in->partitions.count));
	if (positions != NULL)
		positions_close(positions);
	return request->part < in->partitions.count ? OUTCOME_PAUSE : OUTCOME_REPLY;
}

static void
begin_group(OffsetQuery *query, const WantedGroup *in, CommittedGroup *out)
{
	bool denied = false;

	*query = (OffsetQuery){query->position, in, out, group_name_in_database(in->name)};
	out->name = in->name;
	out->error = check_fetcher(in->name, in->member_id, in->member_epoch);
	if (out->error != KAFKA_OK)
		return;
	if (in->topics.count >= 0)
		wire_allocate(out->topics, in->topics.count);
	else if (query->name != NULL && has_stored_group(query->name, &denied))
	{
		query->ids = stored_group_ids(query->name);
		out->topics.items = palloc(list_length(query->ids) * sizeof(CommittedTopic));
	}
	else if (denied)
		out->error = KAFKA_GROUP_AUTHORIZATION_FAILED;
}

static Outcome
fetch_groups(Request *request, const WantedGroup *in, CommittedGroup *out, int count)
{
	OffsetQuery *query = request->progress;

	while (query->position < count)
	{
		Outcome outcome;

		if (query->in == NULL)
			begin_group(query, &in[query->position], &out[query->position]);
		outcome = query->in->topics.count < 0
					  ? request_in_steps(request, list_length(query->ids), fetch_stored_offsets)
					  : request_in_steps(request, query->out->topics.count, fetch_named_offsets);
		if (outcome != OUTCOME_REPLY)
			return outcome;
		query->in = NULL;
		request->item = 0;
		if (++query->position < count && request_must_pause(request))
			return OUTCOME_PAUSE;
	}
	return OUTCOME_REPLY;
}

/* A request of an older version is treated as one for a single group. */
static void
begin_fetch(Request *request)
{
	OffsetFetchRequest *body = request->body;

	if (request->header.version < SEVERAL_GROUPS_VERSION)
	{
		wire_allocate(body->groups, 1);
		body->groups.items[0] =
			(WantedGroup){body->group, NULL, -1, {body->topics.items, body->topics.count}};
	}
	wire_allocate(((OffsetFetchResponse *) request->response)->groups, body->groups.count);
}

void
offset_fetch_conclude(Request *request)
{
	OffsetFetchResponse *response = request->response;

	if (request->header.version < SEVERAL_GROUPS_VERSION)
	{
		response->topics.items = response->groups.items[0].topics.items;
		response->topics.count = response->groups.items[0].topics.count;
		response->error = response->groups.items[0].error;
	}
}

Outcome
handle_offset_fetch(Request *request)
{
	OffsetFetchRequest	*body = request->body;
	OffsetFetchResponse *response = request->response;
	Outcome				 outcome;

	if (!request->resumed)
	{
		request->progress = palloc0(sizeof(OffsetQuery));
		begin_fetch(request);
	}
	outcome = fetch_groups(request, body->groups.items, response->groups.items, body->groups.count);
	offset_fetch_conclude(request);
	return outcome;
}

/* The oldest version has errors only for partitions. */
void
refuse_offset_fetch(Request *request, KafkaError error)
{
	OffsetFetchRequest	*body = request->body;
	OffsetFetchResponse *response = request->response;

	begin_fetch(request);
	for (int g = 0; g < body->groups.count; g++)
		response->groups.items[g] = (CommittedGroup){body->groups.items[g].name, .error = error};
	offset_fetch_conclude(request);
	if (request->header.version >= GROUP_ERROR_VERSION)
		return;
	wire_allocate(response->topics, Max(body->topics.count, 0));
	for (int t = 0; t < body->topics.count; t++)
	{
		const WantedOffsets *in = &body->topics.items[t];
		CommittedTopic		*out = &response->topics.items[t];

		out->name = in->name;
		wire_allocate(out->partitions, in->partitions.count);
		for (int p = 0; p < in->partitions.count; p++)
			out->partitions.items[p] =
				(CommittedPartition){in->partitions.items[p].value, -1, -1, .error = error};
	}
}
