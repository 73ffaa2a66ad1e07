/*
 * rebalance.c
 *	  Joining, leaving and rebalancing in Kafka's classic groups.
 *
 * The leader, a client, computes the assignment; we only pass it on.  So eager
 * and cooperative rebalancing look the same from here.
 */
#include "postgres.h"

#include "kafka/coordinator/lease_renewal.h"
#include "kafka/coordinator/rebalance.h"
#include "kafka/coordinator/subscription.h"
#include "kafka/server/reply.h"

#define MAX_GROUP_MEMBERS 10000

/* What a role's members may hold even when all groups together are at their limit. */
#define ROLE_RESERVE_BYTES ((Size) 4 * 1024 * 1024)

static Millis next_expiry = NEVER;

static void
note_alive(GroupMember *member)
{
	member->expires_at = clock_now() + member->session_timeout_ms;
	next_expiry = Min(next_expiry, member->expires_at);
}

static void
enter_phase(LiveGroup *group, GroupPhase state)
{
	int32	  timeout = 0;
	ListCell *cell;

	foreach (cell, group->members)
		timeout = Max(timeout, ((GroupMember *) lfirst(cell))->rebalance_timeout_ms);
	group->state = state;
	group->phase_deadline = clock_now() + timeout;
	next_expiry = Min(next_expiry, group->phase_deadline);
}

/* Answers the member's held request. */
static void
release(GroupMember *member, const void *response)
{
	StringInfoData frame;

	Assert(member->held.connection != 0);
	initStringInfo(&frame);
	protocol_write_response(&frame, &member->held.header, response);
	connection_deliver(member->held.connection, OUTCOME_REPLY, (Bytes){frame.data, frame.len}, 0);
	pfree(frame.data);
	member->held.connection = 0;
	note_alive(member);
}

static bool
is_holding(const GroupMember *member, ApiKey key)
{
	return member->held.connection != 0 && member->held.header.key == key;
}

static void
fail_held(GroupMember *member, KafkaError error)
{
	if (is_holding(member, API_JoinGroup))
		release(member, &(JoinGroupResponse){.error = error, -1, .member_id = member->id});
	else if (is_holding(member, API_SyncGroup))
		release(member, &(SyncGroupResponse){.error = error});
}

/* A member has at most one held request, so an earlier one is failed. */
static void
hold(GroupMember *member, Request *request)
{
	fail_held(member, KAFKA_REBALANCE_IN_PROGRESS);
	member->held = (HeldRequest){connection_hold(request->connection), request->header};
}

static JoinGroupResponse
describe_generation(const LiveGroup *group, const GroupMember *member)
{
	const GroupMember *leader = linitial(group->members);
	JoinGroupResponse  response = {.generation = group->generation,
								   .protocol_type = group->protocol_type,
								   .protocol = group->protocol,
								   .leader = leader->id,
								   .member_id = member->id};

	if (member != leader)
		return response;
	wire_allocate(response.members, list_length(group->members));
	for (int i = 0; i < response.members.count; i++)
	{
		const GroupMember *each = list_nth(group->members, i);

		response.members.items[i] =
			(JoinedMember){each->id, each->instance_id, member_metadata(each, group->protocol)};
	}
	return response;
}

static void
answer_join(const LiveGroup *group, GroupMember *member)
{
	JoinGroupResponse response = describe_generation(group, member);

	release(member, &response);
}

static void
answer_sync(const LiveGroup *group, GroupMember *member)
{
	release(member, &(SyncGroupResponse){.protocol_type = group->protocol_type,
										 .protocol = group->protocol,
										 .assignment = member->assignment});
}

static void
drop_member(LiveGroup *group, GroupMember *member)
{
	fail_held(member, KAFKA_UNKNOWN_MEMBER_ID);
	group->members = list_delete_ptr(group->members, member);
	member_free(member);
	leases_publish_soon(group);
}

/*
 * Begins the next generation, and answers the held joins.  The first member
 * that has joined becomes the leader.  Static members that have not joined stay
 * in the group; if there are only such members, the wait starts again.
 */
static void
complete_join(LiveGroup *group)
{
	ListCell *cell;

	Assert(group->state == GROUP_PREPARING_REBALANCE && group->members != NIL);
	foreach (cell, group->members)
	{
		GroupMember *member = lfirst(cell);

		if (!is_holding(member, API_JoinGroup))
			continue;
		lfirst(cell) = linitial(group->members);
		linitial(group->members) = member;
		break;
	}
	if (!is_holding(linitial(group->members), API_JoinGroup))
	{
		enter_phase(group, GROUP_PREPARING_REBALANCE);
		return;
	}
	group->generation++;
	replace_string(&group->protocol, members_elect_protocol(group->members));
	enter_phase(group, GROUP_COMPLETING_REBALANCE);
	foreach (cell, group->members)
		if (is_holding(lfirst(cell), API_JoinGroup))
			answer_join(group, lfirst(cell));
}

/* Starts a rebalance, or moves on the one under way if nobody is missing from it. */
static void
rebalance(LiveGroup *group)
{
	bool	  all_joined = true;
	ListCell *cell;

	if (group->members == NIL)
	{
		group->state = GROUP_EMPTY;
		return;
	}
	if (group->state != GROUP_PREPARING_REBALANCE)
		enter_phase(group, GROUP_PREPARING_REBALANCE);
	foreach (cell, group->members)
	{
		if (is_holding(lfirst(cell), API_SyncGroup))
			fail_held(lfirst(cell), KAFKA_REBALANCE_IN_PROGRESS);
		all_joined &= is_holding(lfirst(cell), API_JoinGroup);
	}
	if (all_joined)
		complete_join(group);
}

void
coordinator_remove(LiveGroup *group, GroupMember *member)
{
	drop_member(group, member);
	rebalance(group);
}

void
coordinator_dissolve(LiveGroup *group)
{
	while (group->members != NIL)
		drop_member(group, llast(group->members));
	rebalance(group);
}

KafkaError
coordinator_identify(LiveGroup *group, const char *member_id, const char *instance_id,
					 const int32 *generation, GroupMember **member)
{
	*member = live_group_member(group, member_id, instance_id);
	if (*member == NULL)
		return KAFKA_UNKNOWN_MEMBER_ID;
	if (member_id != NULL && strcmp((*member)->id, member_id) != 0)
		return KAFKA_FENCED_INSTANCE_ID;
	if (generation != NULL && *generation != group->generation)
		return KAFKA_ILLEGAL_GENERATION;
	note_alive(*member);
	return KAFKA_OK;
}

static bool
fits_group(const LiveGroup *group, const JoinGroupRequest *body, const GroupMember *member)
{
	if (group == NULL)
		return true;
	if (strcmp(group->protocol_type, body->protocol_type) != 0)
		return false;
	wire_foreach (NamedBytes, protocol, body->protocols)
		if (members_support(group->members, protocol->name, member))
			return true;
	return false;
}

/* Whether the client may have these kept.  One role must not use up what the others need. */
static bool
has_room(const Request *request, const NamedBytes *items, int count)
{
	Size	  held = 0;
	List	 *groups;
	ListCell *group;
	ListCell *cell;

	if (!members_are_at_limit())
		return true;
	for (int i = 0; i < count; i++)
		held += named_bytes_size(&items[i]);
	groups = live_groups();
	foreach (group, groups)
		foreach (cell, ((LiveGroup *) lfirst(group))->members)
			if (held <= ROLE_RESERVE_BYTES &&
				((GroupMember *) lfirst(cell))->role == request->client.role)
				held += member_size(lfirst(cell));
	return held <= ROLE_RESERVE_BYTES;
}

/* A static member has restarted.  It takes over its assignment, and nobody else is disturbed. */
static void
resume_static_member(const LiveGroup *group, GroupMember *member, const char *former_id)
{
	JoinGroupResponse response = describe_generation(group, member);

	/*
	 * If it is the leader, it must not compute a new assignment.  Before
	 * version 9 there is no way to say so, and we name its former id as the
	 * leader instead.
	 */
	if (member == linitial(group->members) && member->held.header.version >= 9)
		response.skip_assignment = true;
	else if (member == linitial(group->members))
	{
		response.leader = former_id;
		response.members.count = 0;
	}
	release(member, &response);
}

KafkaError
coordinator_join(Request *request, LiveGroup *group, const char *new_id)
{
	JoinGroupRequest *body = request->body;
	GroupMember		 *member = live_group_member(group, body->member_id, body->instance_id);
	List			 *topics = subscribed_topics(body);
	const char		 *former_id = NULL;
	bool			  unchanged;

	if (new_id == NULL)
	{
		KafkaError error =
			coordinator_identify(group, body->member_id, body->instance_id, NULL, &member);

		if (error != KAFKA_OK)
			return error;
	}
	if (!fits_group(group, body, member))
		return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
	if (!has_room(request, body->protocols.items, body->protocols.count) ||
		(member == NULL && group != NULL && list_length(group->members) >= MAX_GROUP_MEMBERS))
		return KAFKA_GROUP_MAX_SIZE_REACHED;

	if (group == NULL)
		group = live_group_create(request);
	if (member == NULL)
	{
		member = member_create(new_id, body->instance_id);
		group->members = keep_in_list(group->members, member);
	}
	else if (new_id != NULL && body->instance_id != NULL)
	{
		former_id = pstrdup(member->id);
		fail_held(member, KAFKA_FENCED_INSTANCE_ID);
		replace_string(&member->id, new_id);
	}
	unchanged =
		former_id != NULL ? same_names(member->topics, topics) : member_has_protocols(member, body);
	member_update(member, request, topics);
	hold(member, request);
	leases_publish_soon(group);

	if (unchanged && former_id != NULL && group->state == GROUP_STABLE &&
		strcmp(members_elect_protocol(group->members), group->protocol) == 0)
		resume_static_member(group, member, former_id);
	else if (unchanged && former_id == NULL &&
			 (group->state == GROUP_COMPLETING_REBALANCE ||
			  (group->state == GROUP_STABLE && member != linitial(group->members))))
		answer_join(group, member); /* it missed the last answer */
	else
		rebalance(group);
	return KAFKA_OK;
}

static void
accept_assignments(LiveGroup *group, const SyncGroupRequest *body)
{
	ListCell *cell;

	Assert(group->state == GROUP_COMPLETING_REBALANCE);
	foreach (cell, group->members)
		replace_bytes(&((GroupMember *) lfirst(cell))->assignment, NULL_BYTES);
	wire_foreach (NamedBytes, assignment, body->assignments)
	{
		GroupMember *member = live_group_member(group, assignment->name, NULL);

		if (member != NULL)
			replace_bytes(&member->assignment, assignment->bytes);
	}
	group->state = GROUP_STABLE;
	leases_publish_soon(group);
	foreach (cell, group->members)
		if (is_holding(lfirst(cell), API_SyncGroup))
			answer_sync(group, lfirst(cell));
}

KafkaError
coordinator_sync(Request *request, LiveGroup *group, GroupMember *member)
{
	SyncGroupRequest *body = request->body;

	if (group->state == GROUP_PREPARING_REBALANCE)
		return KAFKA_REBALANCE_IN_PROGRESS;
	if ((body->protocol_type != NULL && strcmp(body->protocol_type, group->protocol_type) != 0) ||
		(body->protocol != NULL && strcmp(body->protocol, group->protocol) != 0))
		return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
	if (body->assignments.count > MAX_GROUP_MEMBERS ||
		!has_room(request, body->assignments.items, body->assignments.count))
		return KAFKA_INVALID_REQUEST;
	hold(member, request);
	if (group->state == GROUP_STABLE)
		answer_sync(group, member);
	else if (member == linitial(group->members))
		accept_assignments(group, body);
	return KAFKA_OK;
}

/*
 * Drops the members whose session has run out.  Once a rebalance is overdue, it
 * also drops those that it waits for, except static members that have yet to
 * join.
 */
static void
expire_members(LiveGroup *group, Millis now)
{
	bool	  rebalancing = group->state != GROUP_STABLE && group->state != GROUP_EMPTY;
	bool	  joining = group->state == GROUP_PREPARING_REBALANCE;
	bool	  late = rebalancing && now >= group->phase_deadline;
	int		  before = list_length(group->members);
	List	 *members = list_copy(group->members);
	ListCell *cell;

	foreach (cell, members)
	{
		GroupMember *member = lfirst(cell);

		if (member->held.connection != 0)
			continue;
		if (now >= member->expires_at || (late && !(joining && member->instance_id != NULL)))
			drop_member(group, member);
		else
			next_expiry = Min(next_expiry, member->expires_at);
	}
	if (late && joining && group->members != NIL)
		complete_join(group);
	else if (list_length(group->members) < before)
		rebalance(group);
	if (group->state != GROUP_STABLE && group->state != GROUP_EMPTY)
		next_expiry = Min(next_expiry, group->phase_deadline);
}

void
coordinator_expire(void)
{
	Millis	  now = clock_now();
	List	 *list;
	ListCell *cell;

	if (now < next_expiry)
		return;
	next_expiry = NEVER;
	list = live_groups();
	foreach (cell, list)
		expire_members(lfirst(cell), now);
}

Millis
coordinator_next_expiry(void)
{
	return next_expiry;
}
