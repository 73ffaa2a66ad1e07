/*
 * group_saving.c
 *	  Having changes to live groups saved before their members hear of them.
 *
 * Changes go to the group worker in rounds, one job for each group.  Those that
 * come during a round wait for the next, so a crowd that joins shares few commits.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "kafka/coordinator/group_saving.h"
#include "kafka/coordinator/saved_group.h"
#include "kafka/coordinator/subscription.h"
#include "kafka/server/pool.h"
#include "kafka/server/reply.h"

/* These bits keep the sender apart from every ConnectionId and member list. */
#define GROUP_CHANGES_SENDER (UINT64CONST(3) << 62)

/* A larger group would hold up offset commits.  Its members join again after a restart. */
#define MAX_SAVED_BYTES ((Size) 32 * 1024 * 1024)

/* A full disk or a stalled worker must not stop the groups, so answers wait only so long. */
#define ANSWER_PATIENCE_MS 3000
#define FAILURE_PAUSE_MS   2000
#define SEND_RETRY_MS	   20

typedef struct Answer
{
	LiveGroup	*group; /* which is not forgotten while it has changes to save */
	uint64		 changes;
	Millis		 due_at;
	ConnectionId connection;
	Bytes		 frame;
} Answer;

static List *unsaved_groups;
static List *answers; /* oldest first */

void
save_soon(LiveGroup *group, GroupMember *member)
{
	if (live_group_is_saved(group))
		unsaved_groups = keep_in_list(unsaved_groups, group);
	group->saving.changes++;
	if (member == NULL)
		return;
	member->last_change = group->saving.changes;
	if (member->number == 0)
		member->number = ++group->saving.last_number;
}

void
save_departure(LiveGroup *group, const GroupMember *member)
{
	if (member->number != 0 && group->saving.has_rows)
		group->saving.departed = keep_in_int_list(group->saving.departed, member->number);
	save_soon(group, NULL);
}

void
answer_when_saved(LiveGroup *group, const HeldRequest *held, const void *response)
{
	StringInfoData frame;

	initStringInfo(&frame);
	protocol_write_response(&frame, NULL, &held->header, response);
	if (live_group_is_saved(group))
		connection_deliver(held->connection, OUTCOME_REPLY, (Bytes){frame.data, frame.len}, 0);
	else
	{
		Answer *answer = keep_zeroed(sizeof(Answer));

		*answer = (Answer){group, group->saving.changes, clock_now() + ANSWER_PATIENCE_MS,
						   held->connection};
		replace_bytes(&answer->frame, (Bytes){frame.data, frame.len});
		answers = keep_in_list(answers, answer);
	}
	pfree(frame.data);
}

Outcome
reply_when_saved(LiveGroup *group, Request *request)
{
	if (group == NULL || live_group_is_saved(group))
		return OUTCOME_REPLY;
	answer_when_saved(group, &(HeldRequest){connection_hold(request->connection), request->header},
					  request->response);
	return OUTCOME_HELD;
}

static Bytes
encode(WireLayout layout, const void *message)
{
	StringInfoData encoded;

	initStringInfo(&encoded);
	wire_write(&encoded, layout, message, SAVED_FORMAT, false);
	return (Bytes){encoded.data, encoded.len};
}

static Bytes
encode_member(const GroupMember *member)
{
	const ConsumerState *consumer = &member->consumer;
	SavedMember			 saved = {SAVED_FORMAT,
								  member->number,
								  member->id,
								  member->instance_id,
								  member->role,
								  member->client_id,
								  member->host,
								  member->session_timeout_ms,
								  member->rebalance_timeout_ms,
								  member->assignment,
								  consumer->epoch,
								  consumer->previous_epoch,
								  consumer->is_waiting,
								  consumer->rack,
								  consumer->assignor,
								  consumer->pattern,
								  set_as_bytes(consumer->subscribed),
								  set_as_bytes(consumer->target),
								  set_as_bytes(consumer->assigned),
								  set_as_bytes(consumer->revoking)};

	wire_allocate(saved.protocols, list_length(member->protocols));
	for (int i = 0; i < saved.protocols.count; i++)
		saved.protocols.items[i] = *(NamedBytes *) list_nth(member->protocols, i);
	saved.topics.items = names_as_words(member->topics, &saved.topics.count);
	saved.names.items = names_as_words(consumer->names, &saved.names.count);
	return encode(SavedMember_layout, &saved);
}

static bool
is_too_large(const LiveGroup *group)
{
	Size	  size = 0;
	ListCell *cell;

	foreach (cell, group->members)
		size += member_size(lfirst(cell));
	return size > MAX_SAVED_BYTES;
}

/* A classic member has no number, and is left out, until it is in a generation. */
static Bytes
encode_changes(const LiveGroup *group, bool with_members)
{
	GroupChanges changes = {group->name, group->members == NIL,
							!group->saving.has_rows || !with_members};
	SavedGroup	 state = {SAVED_FORMAT,
						  group->founder.anonymous,
						  group->is_consumer,
						  (int8) group->state,
						  group->generation,
						  group->target_epoch,
						  with_members ? ((GroupMember *) linitial(group->members))->number : 0,
						  group->protocol_type,
						  group->protocol};
	ListCell	*cell;

	changes.state = encode(SavedGroup_layout, &state);
	changes.members.items = palloc(
		(list_length(group->members) + list_length(group->saving.departed)) * sizeof(MemberChange));
	foreach (cell, changes.replaces_all ? NIL : group->saving.departed)
		changes.members.items[changes.members.count++] =
			(MemberChange){lfirst_int(cell), NULL_BYTES};
	foreach (cell, with_members ? group->members : NIL)
	{
		const GroupMember *member = lfirst(cell);

		if (member->number != 0 &&
			(member->last_change > group->saving.sent || changes.replaces_all))
			changes.members.items[changes.members.count++] =
				(MemberChange){member->number, encode_member(member)};
	}
	return encode(GroupChanges_layout, &changes);
}

/* Returns false if the worker cannot take them yet. */
static bool
send_changes(LiveGroup *group)
{
	JobHeader job = {JOB_GROUP_CHANGES,
					 GROUP_CHANGES_SENDER | string_hash(group->name, GROUP_KEY_BYTES),
					 {group->founder.role},
					 clock_now()};
	Worker	 *worker = pool_choose(POOL_GROUP);
	bool	  with_members = group->members != NIL && !is_too_large(group);

	if (worker == NULL || !pool_send(worker, &job, encode_changes(group, with_members)))
		return false;
	list_free(group->saving.departed);
	group->saving.departed = NIL;
	group->saving.has_rows = with_members;
	group->saving.sent = group->saving.changes;
	return true;
}

/* After a failure we cannot tell which rows were written, so the next round replaces them all. */
static void
end_round(bool failed)
{
	List	 *before = unsaved_groups;
	ListCell *cell;

	unsaved_groups = NIL;
	foreach (cell, before)
	{
		GroupSaving *saving = &((LiveGroup *) lfirst(cell))->saving;

		if (failed && saving->sent != saving->saved)
		{
			saving->has_rows = false;
			saving->sent = saving->saved;
		}
		saving->saved = saving->sent;
		if (!live_group_is_saved(lfirst(cell)))
			unsaved_groups = keep_in_list(unsaved_groups, lfirst(cell));
	}
	list_free(before);
}

/* Returns when the next answer is due. */
static Millis
deliver_answers(Millis due_by)
{
	List	 *before = answers;
	ListCell *cell;

	answers = NIL;
	foreach (cell, before)
	{
		Answer *answer = lfirst(cell);

		if (answer->changes > answer->group->saving.saved && answer->due_at > due_by)
		{
			answers = keep_in_list(answers, answer);
			continue;
		}
		connection_deliver(answer->connection, OUTCOME_REPLY, answer->frame, 0);
		replace_bytes(&answer->frame, NULL_BYTES);
		pfree(answer);
	}
	if (list_length(answers) < list_length(before))
		due_by = 0; /* those connections are due for a turn */
	else
		due_by = answers != NIL ? ((Answer *) linitial(answers))->due_at : NEVER;
	list_free(before);
	return due_by;
}

Millis
groups_save(void)
{
	static Millis paused_until;
	static Millis next_round;
	Millis		  now = clock_now();
	Millis		  next;
	bool		  failed;
	ListCell	 *cell;

	if (unsaved_groups == NIL)
		return NEVER;
	if (pools_are_saving_groups(&failed))
		return deliver_answers(now);
	end_round(failed);
	if (failed)
		paused_until = now + FAILURE_PAUSE_MS;
	if (now < paused_until)
	{
		next = deliver_answers(NEVER);
		return Min(next, paused_until);
	}
	next = deliver_answers(now);
	foreach (cell, now >= next_round ? unsaved_groups : NIL)
		if (!send_changes(lfirst(cell)))
			next_round = now + SEND_RETRY_MS;
	return unsaved_groups != NIL ? Min(next, now + SEND_RETRY_MS) : next;
}

bool
groups_have_unsaved(void)
{
	return unsaved_groups != NIL;
}
