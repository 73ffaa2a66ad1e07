/*
 * rebalance.c
 *	  Sessions and leaving in all groups, and joining and rebalancing in classic ones.
 *
 * The leader, a client, computes the assignment; we only pass it on.  So eager
 * and cooperative rebalancing look the same from here.
 */
#include "postgres.h"

#include "kafka/coordinator/group_saving.h"
#include "kafka/process/settings.h"
#include "kafka/coordinator/lease_renewal.h"
#include "kafka/coordinator/rebalance.h"
#include "kafka/coordinator/subscription.h"
#include "kafka/server/reply.h"

/* What a role's members may hold even when all groups together are at their limit. */
#define ROLE_RESERVE_BYTES ((Size) 4 * 1024 * 1024)

static Millis next_expiry = NEVER;

void
coordinator_note_alive(GroupMember *member)
{
	member->expires_at = clock_now() + member->session_timeout_ms;
	next_expiry = Min(next_expiry, member->expires_at);
}

void
coordinator_set_deadline(GroupMember *member, bool is_awaited)
{
	member->deadline = is_awaited ? clock_now() + Max(member->rebalance_timeout_ms, 0) : 0;
	if (is_awaited)
		next_expiry = Min(next_expiry, member->deadline);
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

void
coordinator_restart_clocks(LiveGroup *group)
{
	ListCell *cell;

	enter_phase(group, group->state);
	foreach (cell, group->members)
	{
		GroupMember *member = lfirst(cell);

		coordinator_note_alive(member);
		coordinator_set_deadline(member, member->consumer.revoking.count > 0);
	}
}

/* Answers the member's held request. */
static void
release(LiveGroup *group, GroupMember *member, const void *response)
{
	Assert(member->held.connection != 0);
	answer_when_saved(group, &member->held, response);
	member->held.connection = 0;
	coordinator_note_alive(member);
}

static bool
is_holding(const GroupMember *member, ApiKey key)
{
	return member->held.connection != 0 && member->held.header.key == key;
}

void
coordinator_fail_held(LiveGroup *group, GroupMember *member, KafkaError error)
{
	if (is_holding(member, API_JoinGroup))
		release(group, member, &(JoinGroupResponse){.error = error, -1, .member_id = member->id});
	else if (is_holding(member, API_SyncGroup))
		release(group, member, &(SyncGroupResponse){.error = error});
}

/* A member has at most one held request, so an earlier one is failed. */
static void
hold(LiveGroup *group, GroupMember *member, Request *request)
{
	coordinator_fail_held(group, member, KAFKA_REBALANCE_IN_PROGRESS);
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
answer_join(LiveGroup *group, GroupMember *member)
{
	JoinGroupResponse response = describe_generation(group, member);

	release(group, member, &response);
}

static void
answer_sync(LiveGroup *group, GroupMember *member)
{
	release(group, member,
			&(SyncGroupResponse){.protocol_type = group->protocol_type,
								 .protocol = group->protocol,
								 .assignment = member->assignment});
}

static void
drop_member(LiveGroup *group, GroupMember *member)
{
	coordinator_fail_held(group, member, KAFKA_UNKNOWN_MEMBER_ID);
	group->members = list_delete_ptr(group->members, member);
	save_departure(group, member);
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
	group->gather_until = 0;
	foreach (cell, group->members)
		save_soon(group, lfirst(cell));
	foreach (cell, group->members)
		if (is_holding(lfirst(cell), API_JoinGroup))
			answer_join(group, lfirst(cell));
}

/* Starts a classic rebalance, or moves on the one under way if nobody is missing from it. */
static void
rebalance(LiveGroup *group)
{
	bool	  all_joined = true;
	ListCell *cell;

	if (group->members == NIL)
	{
		group->state = GROUP_EMPTY;
		group->gather_until = 0;
		return;
	}
	if (group->state != GROUP_PREPARING_REBALANCE)
		enter_phase(group, GROUP_PREPARING_REBALANCE);
	foreach (cell, group->members)
	{
		if (is_holding(lfirst(cell), API_SyncGroup))
			coordinator_fail_held(group, lfirst(cell), KAFKA_REBALANCE_IN_PROGRESS);
		all_joined &= is_holding(lfirst(cell), API_JoinGroup);
	}
	if (all_joined && clock_now() >= group->gather_until)
		complete_join(group);
}

/* The members' epochs become the generation, so they must all have the same. */
bool
coordinator_downgrade(LiveGroup *group)
{
	int32	  epoch = ((GroupMember *) linitial(group->members))->consumer.epoch;
	ListCell *cell;

	foreach (cell, group->members)
	{
		const GroupMember *member = lfirst(cell);

		if (!member_is_classic(member) || member->consumer.epoch != epoch ||
			member->consumer.revoking.count > 0)
			return false;
	}
	group->is_consumer = false;
	group->generation = epoch;
	replace_string(&group->protocol, members_elect_protocol(group->members));
	foreach (cell, group->members)
	{
		member_forget_consumer(lfirst(cell));
		save_soon(group, lfirst(cell));
	}
	rebalance(group);
	return true;
}

/* Has the partitions of members that were dropped go to the others. */
static void
go_on_without(LiveGroup *group)
{
	if (group->is_consumer)
		group->generation++;
	if (!group->is_consumer || group->members == NIL)
		rebalance(group);
	else
		coordinator_downgrade(group);
}

void
coordinator_remove(LiveGroup *group, GroupMember *member)
{
	drop_member(group, member);
	go_on_without(group);
}

void
coordinator_dissolve(LiveGroup *group)
{
	while (group->members != NIL)
		drop_member(group, llast(group->members));
	go_on_without(group);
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
	if (generation != NULL &&
		*generation != (group->is_consumer ? (*member)->consumer.epoch : group->generation))
		return KAFKA_ILLEGAL_GENERATION;
	coordinator_note_alive(*member);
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

bool
coordinator_has_room(const Request *request, Size wanted)
{
	Size	  held = wanted;
	List	 *groups;
	ListCell *group;
	ListCell *cell;

	if (!members_are_at_limit())
		return true;
	groups = live_groups();
	foreach (group, groups)
		foreach (cell, ((LiveGroup *) lfirst(group))->members)
			if (held <= ROLE_RESERVE_BYTES &&
				((GroupMember *) lfirst(cell))->role == request->client.role)
				held += member_size(lfirst(cell));
	return held <= ROLE_RESERVE_BYTES;
}

static bool
has_room(const Request *request, const NamedBytes *items, int count)
{
	Size wanted = 0;

	for (int i = 0; i < count; i++)
		wanted += named_bytes_size(&items[i]);
	return coordinator_has_room(request, wanted);
}

/* A static member has restarted.  It takes over its assignment, and nobody else is disturbed. */
static void
resume_static_member(LiveGroup *group, GroupMember *member, const char *former_id)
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
	release(group, member, &response);
}

KafkaError
coordinator_enrol(Request *request, const char *new_id, Enrolment *enrolment)
{
	JoinGroupRequest *body = request->body;
	LiveGroup		 *group = enrolment->group;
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
		(member == NULL && live_group_is_full(group)))
		return KAFKA_GROUP_MAX_SIZE_REACHED;

	if (group == NULL)
		group = live_group_create(body->group, request->client, body->protocol_type);
	if (member == NULL)
	{
		member = member_create(new_id, body->instance_id);
		group->members = keep_in_list(group->members, member);
	}
	else if (new_id != NULL && body->instance_id != NULL)
	{
		former_id = pstrdup(member->id);
		coordinator_fail_held(group, member, KAFKA_FENCED_INSTANCE_ID);
		replace_string(&member->id, new_id);
	}
	unchanged =
		former_id != NULL ? same_names(member->topics, topics) : member_has_protocols(member, body);
	member_update(member, request, topics);
	if (former_id != NULL && member->number != 0)
		save_soon(group, member);
	leases_publish_soon(group);
	*enrolment = (Enrolment){group, member, former_id, unchanged};
	return KAFKA_OK;
}

/* Members that start together should need one rebalance, so each newcomer extends the wait. */
static void
gather_members(LiveGroup *group)
{
	if (group->state == GROUP_EMPTY)
		enter_phase(group, GROUP_PREPARING_REBALANCE);
	group->gather_until = clock_now() + kafka_settings.initial_rebalance_delay_ms;
	next_expiry = Min(next_expiry, group->gather_until);
}

KafkaError
coordinator_join(Request *request, LiveGroup *group, const char *new_id)
{
	Enrolment	 joined = {group};
	KafkaError	 error = coordinator_enrol(request, new_id, &joined);
	GroupMember *member = joined.member;

	if (error != KAFKA_OK)
		return error;
	group = joined.group;
	hold(group, member, request);
	if (group->state == GROUP_EMPTY || (group->gather_until != 0 && new_id != NULL))
		gather_members(group);

	if (joined.unchanged && joined.former_id != NULL && group->state == GROUP_STABLE &&
		strcmp(members_elect_protocol(group->members), group->protocol) == 0)
		resume_static_member(group, member, joined.former_id);
	else if (joined.unchanged && joined.former_id == NULL &&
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
	{
		replace_bytes(&((GroupMember *) lfirst(cell))->assignment, NULL_BYTES);
		save_soon(group, lfirst(cell));
	}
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
	hold(group, member, request);
	if (group->state == GROUP_STABLE)
		answer_sync(group, member);
	else if (member == linitial(group->members))
		accept_assignments(group, body);
	return KAFKA_OK;
}

/*
 * Drops the members whose session or deadline has run out.  Once a rebalance is overdue, it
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
		Millis		 due =
			  member->deadline != 0 ? Min(member->deadline, member->expires_at) : member->expires_at;

		if (member->held.connection != 0)
			continue;
		if (now >= due || (late && !(joining && member->instance_id != NULL)))
			drop_member(group, member);
		else
			next_expiry = Min(next_expiry, due);
	}
	if (late && joining && group->members != NIL)
		complete_join(group);
	else if (list_length(group->members) < before)
		go_on_without(group);
	else if (joining && group->gather_until != 0 && now >= group->gather_until)
		rebalance(group);
	if (group->gather_until > now)
		next_expiry = Min(next_expiry, group->gather_until);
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
