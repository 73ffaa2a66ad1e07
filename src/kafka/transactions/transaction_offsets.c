/*
 * transaction_offsets.c
 *	  TxnOffsetCommit, and giving groups their offsets at the commit.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "group/pending_offsets.h"
#include "kafka/coordinator/commit_check.h"
#include "kafka/coordinator/offset_store.h"
#include "kafka/process/lock_quota.h"
#include "kafka/records/topic_access.h"
#include "kafka/transactions/transaction_offsets.h"
#include "kafka/transactions/transaction_request.h"

#define FIRST_ABORTABLE_VERSION 4
#define FIRST_JOINING_VERSION	5
#define FIRST_EPOCHS_VERSION	6

/* The commit stores every offset in one step, and holds two locks for each stored group. */
#define MAX_PENDING_BYTES  (512 * 1024)
#define MAX_PENDING_GROUPS 500

/* What one step of a request has added.  Offsets that replace others count twice. */
typedef struct Additions
{
	List *offsets;
	List *group_ids;
	int	  bytes;
} Additions;

static CommitPartition
as_commit(const TxnCommitPartition *in)
{
	return (CommitPartition){in->index, in->offset, in->leader_epoch, in->metadata};
}

static Outcome
answer(Request *request, KafkaError error)
{
	TxnOffsetCommitRequest	*body = request->body;
	TxnOffsetCommitResponse *response = request->response;

	wire_allocate(response->topics, body->topics.count);
	for (int t = 0; t < body->topics.count; t++)
	{
		TxnCommitTopic	  *in = &body->topics.items[t];
		TxnCommittedTopic *out = &response->topics.items[t];

		*out = (TxnCommittedTopic){in->name, in->id};
		wire_allocate(out->partitions, in->partitions.count);
		for (int p = 0; p < in->partitions.count; p++)
			out->partitions.items[p] = (PartitionError){in->partitions.items[p].index, error};
	}
	return transaction_outcome(error);
}

Outcome
refuse_transaction_offsets(Request *request, bool timed_out, const char *message)
{
	return answer(request, KAFKA_TRY_AGAIN);
}

/*
 * The member could be replaced while the worker has the request, and its successor
 * would fetch the old offsets.  If it passes again once the offsets are pending,
 * any successor waits for them.
 */
Outcome
check_transaction_offsets(Request *request)
{
	TxnOffsetCommitRequest *body = request->body;
	CommitTopic			   *topics = palloc(body->topics.count * sizeof(CommitTopic));
	KafkaError				error;

	for (int t = 0; t < body->topics.count; t++)
	{
		const TxnCommitTopic *in = &body->topics.items[t];

		topics[t] = (CommitTopic){in->name, in->id};
		wire_allocate(topics[t].partitions, in->partitions.count);
		for (int p = 0; p < in->partitions.count; p++)
			topics[t].partitions.items[p] = as_commit(&in->partitions.items[p]);
	}
	error = check_committer(
		&(Committer){body->group, body->member_id, body->instance_id, body->generation,
					 .transactional = true,
					 .knows_epochs = request->header.version >= FIRST_EPOCHS_VERSION},
		topics, body->topics.count);
	return error == KAFKA_OK && !request->approved ? OUTCOME_FORWARD : answer(request, error);
}

static bool
has_valid_offset(const Topic *topic, const TxnCommitTopic *in)
{
	wire_foreach (TxnCommitPartition, partition, in->partitions)
	{
		CommitPartition commit = as_commit(partition);

		if (check_offset(topic, &commit) == KAFKA_OK)
			return true;
	}
	return false;
}

static KafkaError
add_offset(Additions *additions, const StoredGroup *stored, const TxnCommitPartition *in)
{
	CommitPartition commit = as_commit(in);
	KafkaError		error = check_offset(stored->topic, &commit);
	PendingOffset  *offset;

	if (error != KAFKA_OK)
		return error;
	offset = pending_offset_new(stored->group->id, in->index, in->offset, in->leader_epoch,
								in->metadata);
	if (additions->bytes + pending_offset_size(offset) > MAX_PENDING_BYTES)
		return KAFKA_INVALID_COMMIT_OFFSET_SIZE;
	additions->bytes += pending_offset_size(offset);
	additions->offsets = lappend(additions->offsets, offset);
	return KAFKA_OK;
}

static Outcome
add_topic(Request *request, int item)
{
	TxnOffsetCommitRequest *body = request->body;
	const TxnCommitTopic   *in = &body->topics.items[item];
	TxnCommittedTopic *out = &((TxnOffsetCommitResponse *) request->response)->topics.items[item];
	Additions		  *additions = request->progress;
	StoredGroup		   stored = {0};
	KafkaError error = find_topic_by_name_or_uuid(in->name, in->id, TOPIC_READ, &stored.topic);

	if (error == KAFKA_OK && topic_is_distributed(stored.topic))
		error = KAFKA_POLICY_VIOLATION;

	/* A request that fails must not leave a new group behind. */
	if (error == KAFKA_OK)
		error = open_group_to_commit(stored.topic->name, group_name_in_database(body->group),
									 has_valid_offset(stored.topic, in), &stored);
	if (error == KAFKA_BUSY)
		return OUTCOME_RETRY;
	if (error == KAFKA_OK && !list_member_int(additions->group_ids, stored.group->id))
	{
		if (list_length(additions->group_ids) < MAX_PENDING_GROUPS)
			additions->group_ids = lappend_int(additions->group_ids, stored.group->id);
		else
			error = KAFKA_INVALID_COMMIT_OFFSET_SIZE;
	}
	for (int p = 0; p < in->partitions.count; p++)
	{
		CommitPartition commit = as_commit(&in->partitions.items[p]);
		PartitionError *result = &out->partitions.items[p];

		if (error == KAFKA_OK)
			result->error = add_offset(additions, &stored, &in->partitions.items[p]);
		else if (error != KAFKA_GROUP_ID_NOT_FOUND ||
				 (result->error = check_offset(stored.topic, &commit)) == KAFKA_OK)
			result->error = error;
	}
	return OUTCOME_REPLY;
}

static List *
group_ids_of(List *offsets)
{
	List	 *ids = NIL;
	ListCell *cell;

	foreach (cell, offsets)
	{
		const PendingOffset *offset = lfirst(cell);

		if (ids == NIL || llast_int(ids) != offset->group_id)
			ids = lappend_int(ids, offset->group_id);
	}
	return ids;
}

static KafkaError
open_for_offsets(Request *request, TransactionalId **id)
{
	TxnOffsetCommitRequest *body = request->body;
	int16					version = request->header.version;
	KafkaError				error =
		open_transaction(request, body->transactional_id,
						 (ProducerEpoch){body->producer_id, body->producer_epoch}, id);

	if (error != KAFKA_OK)
		return error == KAFKA_PRODUCER_FENCED ? KAFKA_INVALID_PRODUCER_EPOCH : error;
	if (version >= FIRST_JOINING_VERSION)
		return KAFKA_OK;
	if (!transaction_has_joined(*id, OFFSETS_KEY))
		return version < FIRST_ABORTABLE_VERSION ? KAFKA_INVALID_TXN_STATE
												 : KAFKA_TRANSACTION_ABORTABLE;
	return connection_is_current(request, *id, &(*id)->connections.for_offsets)
			   ? KAFKA_OK
			   : KAFKA_NOT_COORDINATOR;
}

static bool
all_are_taken(const TxnOffsetCommitResponse *response)
{
	wire_foreach (TxnCommittedTopic, topic, response->topics)
		wire_foreach (PartitionError, partition, topic->partitions)
			if (partition->error != KAFKA_OK)
				return false;
	return true;
}

Outcome
handle_transaction_offsets(Request *request)
{
	TxnOffsetCommitRequest *body = request->body;
	TransactionalId		   *id;
	KafkaError				error = open_for_offsets(request, &id);
	Additions				additions = {0};
	MemoryContext			previous;
	Outcome					outcome;

	if (!request->resumed || (error != KAFKA_OK && error != KAFKA_BUSY))
		answer(request, error == KAFKA_BUSY ? KAFKA_OK : error);
	if (error != KAFKA_OK)
		return transaction_outcome(error);

	previous = MemoryContextSwitchTo(CurTransactionContext);
	additions.group_ids = group_ids_of(pending_offsets_unpack(id));
	additions.bytes = id->offsets.len;
	request->progress = &additions;
	outcome = request_in_steps(request, body->topics.count, add_topic);
	request->progress = NULL;
	if (id->state != TRANSACTION_OPEN)
		transactional_id_begin(id);
	pending_offsets_add(id, additions.offsets);
	transactional_id_store(id);
	MemoryContextSwitchTo(previous);
	return outcome == OUTCOME_REPLY && all_are_taken(request->response) ? OUTCOME_APPROVED
																		: outcome;
}

/*
 * Privileges were checked when the offsets came.  Sets no group if it has been
 * dropped since, with its topic or alone.  Returns false if a lock is busy.
 */
static bool
lock_stored_group(int32 group_id, StoredGroup *stored)
{
	ConsumerGroup *group = group_find_by_id(group_id);
	KafkaError	   error;

	*stored = (StoredGroup){group != NULL ? topic_find_by_id(group->topic_id) : NULL};
	if (stored->topic == NULL)
		return true;
	if ((error = lock_topic(&stored->topic, AccessShareLock)) != KAFKA_OK)
		return error != KAFKA_BUSY;
	lock_quota_charge(1);
	if (!group_lock(stored->topic, group->name, ShareLock, false))
		return false;
	stored->group = group_find_by_id(group_id);
	return true;
}

static void
store_group_offsets(const StoredGroup *stored, List *offsets, int *next)
{
	PositionStore *positions = positions_open(stored->topic, stored->group, true);

	for (; *next < list_length(offsets); ++*next)
	{
		const PendingOffset *offset = list_nth(offsets, *next);
		CommitPartition		 commit = {offset->partition,
									   offset->offset,
									   offset->leader_epoch,
									   {offset->metadata, offset->metadata_bytes}};

		if (offset->group_id > stored->group->id)
			break;

		/* Only an error takes back the offsets before this one.  The worker then tries again. */
		if (offset->group_id == stored->group->id &&
			store_offset(positions, stored->topic, &commit) == KAFKA_BUSY)
			ereport(ERROR,
					(errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					 errmsg("could not lock a position of group \"%s\"", stored->group->name)));
	}
	positions_close(positions);
}

bool
apply_pending_offsets(const TransactionalId *id)
{
	MemoryContext previous = MemoryContextSwitchTo(CurTransactionContext);
	List		 *offsets = pending_offsets_unpack(id);
	List		 *group_ids = group_ids_of(offsets);
	StoredGroup	 *groups = palloc(list_length(group_ids) * sizeof(StoredGroup));
	bool		  locked = true;
	int			  next = 0;

	for (int i = 0; locked && i < list_length(group_ids); i++)
		locked = lock_stored_group(list_nth_int(group_ids, i), &groups[i]);
	for (int i = 0; locked && i < list_length(group_ids); i++)
	{
		if (groups[i].group == NULL)
			continue;
		store_group_offsets(&groups[i], offsets, &next);
		pending_offsets_applied(id, groups[i].group->id);
	}
	MemoryContextSwitchTo(previous);
	return locked;
}
