/*
 * group_relay.c
 *	  In the controller's relay workers: a group's requests that concern other nodes.
 *
 * A request about offsets is first answered here.  That gives each partition of
 * another node an error that has the client try again.  Then each owner is asked
 * for its partitions, and the error stays only where no owner has answered.
 */
#include "postgres.h"

#include "kafka/coordinator/group_lease.h"
#include "kafka/coordinator/offset_commit.h"
#include "kafka/coordinator/offset_fetch.h"
#include "kafka/coordinator/offset_store.h"
#include "kafka/records/topic_access.h"
#include "kafka/relay/group_relay.h"
#include "kafka/relay/node_call.h"
#include "kafka/relay/whole_request.h"
#include "meta/placement.h"

/* The last versions that name their topics. */
#define COMMIT_VERSION 9
#define FETCH_VERSION  9

#define FIRST_UNSTABLE_VERSION 7

/* The second is for a partition that has moved during the first. */
#define ROUNDS 2

/* One partition's part of a request. */
typedef struct Errand
{
	const char *topic; /* NULL until it has been found by its id */
	KafkaUuid	id;
	int32		partition;
	const void *in;
	void	   *out;
	int			node; /* NO_NODE if there is nobody to ask */
	bool		done;
} Errand;

/* Asks a node for its errands, and marks those that it has done.  False if it did not answer. */
typedef bool (*Courier)(const Request *request, const char *group, int node, List *errands);

static List *
add_errand(List *errands, Errand errand)
{
	return lappend(errands, memcpy(palloc(sizeof(Errand)), &errand, sizeof(Errand)));
}

/* The placement lock waits out a move that is committing. */
static bool
find_owners(void *errands)
{
	ListCell *cell;

	foreach (cell, errands)
	{
		Errand *errand = lfirst(cell);
		Topic  *topic;

		errand->node = NO_NODE;
		if (errand->done ||
			find_topic_by_name_or_uuid(errand->topic, errand->id, TOPIC_READ, &topic) != KAFKA_OK ||
			!topic_is_distributed(topic) || !partition_exists(topic, errand->partition))
			continue;
		topic = placement_lock(topic, ShareLock);
		errand->topic = pstrdup(topic->name);
		if (node_is_up((int) topic->layout.owners[errand->partition]))
			errand->node = (int) topic->layout.owners[errand->partition];
	}
	return true;
}

static void
run_errands(const Request *request, const char *group, List *errands, Courier courier)
{
	Bitmapset *silent = NULL;

	for (int round = 0; round < ROUNDS && errands != NIL; round++)
	{
		Bitmapset *nodes = NULL;
		ListCell  *cell;

		if (try_as_client(request->client, find_owners, errands) != NULL)
			return;
		foreach (cell, errands)
			if (((Errand *) lfirst(cell))->node != NO_NODE)
				nodes = bms_add_member(nodes, ((Errand *) lfirst(cell))->node);
		nodes = bms_del_members(nodes, silent);
		for (int node = -1; (node = bms_next_member(nodes, node)) >= 0;)
		{
			List *its = NIL;

			foreach (cell, errands)
				if (((Errand *) lfirst(cell))->node == node)
					its = lappend(its, lfirst(cell));
			if (its != NIL && !courier(request, group, node, its))
				silent = bms_add_member(silent, node);
		}
		foreach (cell, errands)
			if (((Errand *) lfirst(cell))->done)
				errands = foreach_delete_current(errands, cell);
	}
}

static bool
call_node(const Request *request, int node, int16 version, void *body, void *response)
{
	Request call = {{request->header.key, version}, body, response, request->client};

	return node_call(node, &call, NODE_TIMEOUT_MS);
}

/* A node that lacks the topic has yet to get it, so the client is to try again. */
static void
note_error(Errand *errand, int16 error)
{
	errand->done = error != COMMIT_ELSEWHERE && error != KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	if (errand->done)
		((PartitionError *) errand->out)->error = error;
}

static bool
carry_commits(const Request *request, const char *group, int node, List *errands)
{
	OffsetCommitRequest	 body = {group, -1, ""};
	OffsetCommitResponse response = {0};

	wire_allocate(body.topics, list_length(errands));
	for (int i = 0; i < body.topics.count; i++)
	{
		const Errand *errand = list_nth(errands, i);

		body.topics.items[i] =
			(CommitTopic){errand->topic, .partitions = {unconstify(void *, errand->in), 1}};
	}
	if (!call_node(request, node, COMMIT_VERSION, &body, &response))
		return false;
	for (int i = 0; i < response.topics.count; i++)
		note_error(list_nth(errands, i), response.topics.items[i].partitions.items[0].error);
	return true;
}

Outcome
relay_offset_commit(Request *request)
{
	OffsetCommitRequest	 *body = request->body;
	OffsetCommitResponse *response = request->response;
	List				 *errands = NIL;

	if (handle_whole(request, handle_offset_commit, true) != OUTCOME_REPLY)
		return refuse_offset_commit(request, true, NULL);
	for (int t = 0; t < body->topics.count; t++)
	{
		const CommitTopic *in = &body->topics.items[t];
		PartitionError	  *out = response->topics.items[t].partitions.items;

		for (int p = 0; p < in->partitions.count; p++)
			if (out[p].error == COMMIT_ELSEWHERE)
				errands = add_errand(errands, (Errand){in->name, in->id, out[p].index,
													   &in->partitions.items[p], &out[p]});
	}
	run_errands(request, body->group, errands, carry_commits);
	return OUTCOME_REPLY;
}

static bool
carry_deletions(const Request *request, const char *group, int node, List *errands)
{
	OffsetDeleteRequest	 body = {group};
	OffsetDeleteResponse response = {0};

	wire_allocate(body.topics, list_length(errands));
	for (int i = 0; i < body.topics.count; i++)
	{
		const Errand *errand = list_nth(errands, i);

		body.topics.items[i].name = errand->topic;
		wire_allocate(body.topics.items[i].partitions, 1);
		body.topics.items[i].partitions.items[0].value = errand->partition;
	}
	if (!call_node(request, node, 0, &body, &response))
		return false;
	for (int i = 0; i < body.topics.count; i++)
	{
		if (response.error == KAFKA_OK)
			note_error(list_nth(errands, i), response.topics.items[i].partitions.items[0].error);
		else
			note_error(list_nth(errands, i),
					   response.error == KAFKA_GROUP_ID_NOT_FOUND ? KAFKA_OK : response.error);
	}
	return true;
}

Outcome
relay_offset_delete(Request *request)
{
	OffsetDeleteResponse *response = request->response;
	List				 *errands = NIL;

	if (handle_whole(request, handle_offset_delete, true) != OUTCOME_REPLY)
		return OUTCOME_CLOSE;
	wire_foreach (TopicErrors, topic, response->topics)
		wire_foreach (PartitionError, out, topic->partitions)
			if (out->error == COMMIT_ELSEWHERE)
				errands =
					add_errand(errands, (Errand){topic->name, .partition = out->index, .out = out});
	run_errands(request, ((OffsetDeleteRequest *) request->body)->group, errands, carry_deletions);
	return OUTCOME_REPLY;
}

static bool
carry_fetches(const Request *request, const char *group, int node, List *errands)
{
	WantedGroup			wanted = {group, NULL, -1};
	OffsetFetchRequest	body = {.groups = {&wanted, 1},
								.require_stable =
									((OffsetFetchRequest *) request->body)->require_stable};
	OffsetFetchResponse response = {0};

	wire_allocate(wanted.topics, list_length(errands));
	for (int i = 0; i < wanted.topics.count; i++)
	{
		const Errand *errand = list_nth(errands, i);

		wanted.topics.items[i].name = errand->topic;
		wire_allocate(wanted.topics.items[i].partitions, 1);
		wanted.topics.items[i].partitions.items[0].value = errand->partition;
	}
	if (!call_node(request, node, FETCH_VERSION, &body, &response))
		return false;
	for (int i = 0; i < Min(response.groups.items[0].topics.count, list_length(errands)); i++)
	{
		Errand					 *errand = list_nth(errands, i);
		const CommittedPartition *found = response.groups.items[0].topics.items[i].partitions.items;

		*(CommittedPartition *) errand->out = *found;
		errand->done = found->error != FETCH_ELSEWHERE;
	}
	return true;
}

/* A request for all of a group's offsets gets only those that exist. */
static void
drop_missing_offsets(CommittedGroup *group)
{
	int topics = 0;

	wire_foreach (CommittedTopic, topic, group->topics)
	{
		int kept = 0;

		wire_foreach (CommittedPartition, partition, topic->partitions)
			if (partition->offset >= 0 || partition->error != KAFKA_OK)
				topic->partitions.items[kept++] = *partition;
		topic->partitions.count = kept;
		if (kept > 0)
			group->topics.items[topics++] = *topic;
	}
	group->topics.count = topics;
}

static void
fetch_from_owners(const Request *request, const WantedGroup *wanted, CommittedGroup *group)
{
	List *errands = NIL;

	wire_foreach (CommittedTopic, topic, group->topics)
		wire_foreach (CommittedPartition, out, topic->partitions)
			if (out->error == FETCH_ELSEWHERE)
				errands =
					add_errand(errands, (Errand){topic->name, topic->id, out->index, .out = out});
	run_errands(request, wanted->name, errands, carry_fetches);
	if (wanted->topics.count < 0)
		drop_missing_offsets(group);

	/* Older clients know no error of a partition that has them try again. */
	wire_foreach (CommittedTopic, topic, group->topics)
		wire_foreach (CommittedPartition, out, topic->partitions)
			if (out->error == FETCH_ELSEWHERE && request->header.version < FIRST_UNSTABLE_VERSION)
				group->error = out->error = KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
}

Outcome
relay_offset_fetch(Request *request)
{
	OffsetFetchRequest	*body = request->body;
	OffsetFetchResponse *response = request->response;

	if (handle_whole(request, handle_offset_fetch, false) != OUTCOME_REPLY)
		return OUTCOME_CLOSE;
	for (int i = 0; i < body->groups.count; i++)
		fetch_from_owners(request, &body->groups.items[i], &response->groups.items[i]);
	offset_fetch_conclude(request);
	return OUTCOME_REPLY;
}

typedef struct Admission
{
	const Request *request;
	List		  *nodes;
} Admission;

static bool
find_leasing_nodes(void *argument)
{
	Admission		 *admission = argument;
	int				  count;
	const NodeStatus *nodes = cluster_nodes(&count);
	bool			  distributed = false;
	ListCell		 *cell;

	foreach (cell, admission_topics(admission->request))
	{
		const Topic *topic = topic_find(lfirst(cell));

		distributed |= topic != NULL && topic_is_distributed(topic);
	}
	for (int i = 0; i < count && distributed; i++)
		if (nodes[i].is_up && nodes[i].node != CONTROLLER_NODE)
			admission->nodes = lappend_int(admission->nodes, nodes[i].node);
	return true;
}

/*
 * Our own leases come first, or a node might give its new one up for lack of
 * ours.  A node that does not answer gets its leases from its next survey.
 */
Outcome
relay_admission(Request *request)
{
	Admission admission = {request};
	Outcome	  outcome = handle_whole(request, admit_to_group, true);
	ListCell *cell;

	if (outcome == OUTCOME_CLOSE ||
		try_as_client(request->client, find_leasing_nodes, &admission) != NULL)
		return refuse_join_group(request, true, NULL);
	if (outcome != OUTCOME_APPROVED)
		return outcome;
	foreach (cell, admission.nodes)
	{
		memset(request->response, 0, kafka_apis[request->header.key].response_size);
		if (node_call(lfirst_int(cell), request, NODE_TIMEOUT_MS) &&
			admission_error(request) != KAFKA_OK)
			return OUTCOME_REPLY;
	}
	return OUTCOME_APPROVED;
}
