/*
 * members.c
 *	  Joining, leaving, timing out and handing over lanes.
 *
 * Lock order: group, own member, member list.  A member's lock keeps it from being
 * removed during its own poll; others only ever try for it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "group/assign.h"
#include "group/cache.h"
#include "group/members.h"
#include "group/position_store.h"
#include "meta/placement.h"
#include "util/args.h"
#include "util/errcodes.h"

/* Each removal holds a lock until commit, so a mass time-out is cleared over several polls. */
#define MAX_REMOVALS 100

static bool
member_lock(const ConsumerGroup *group, const char *name, bool wait)
{
	return object_lock(LOCK_MEMBER, group->id, name_hash(name), ExclusiveLock, wait);
}

void
member_unlock(const ConsumerGroup *group, const char *name)
{
	object_unlock(LOCK_MEMBER, group->id, name_hash(name), ExclusiveLock);
}

static void
remove_member(const ConsumerGroup *group, MemberList *member_list, int32 member_id)
{
	member_list_remove(member_list, member_id);
	heartbeats_delete(group, member_id);
}

static bool
remove_timed_out(const ConsumerGroup *group, MemberList *member_list, int32 own_id, TimestampTz now)
{
	int removed = 0;

	for (int i = member_list->nmembers - 1; i >= 0 && removed < MAX_REMOVALS; i--)
	{
		Member *member = &member_list->members[i];

		if (member->id == own_id || member_deadline(group, member_list, member, now) > now ||
			!member_lock(group, member->name, false))
			continue;

		/* It may have committed a heartbeat just before we got its lock. */
		if (member_deadline(group, member_list, member, now) > now)
		{
			member_unlock(group, member->name);
			continue;
		}
		remove_member(group, member_list, member->id);
		removed++;
	}
	return removed > 0;
}

static void
join(const Topic *topic, const ConsumerGroup *group, const char *name)
{
	MemberList *member_list = member_list_edit(topic, group, true);
	int32		id = ++member_list->last_member_id;

	member_list_refuse_external(topic, group, member_list);
	if (member_list->external_until != 0)
		member_list_clear(member_list);

	/* A list that 0.1.0 left over the limit could never shrink if we undid the removals. */
	if (!remove_timed_out(group, member_list, NO_MEMBER, GetCurrentTimestamp()) &&
		member_list->nmembers >= MAX_MEMBERS)
		ereport(
			ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			 errmsg("group \"%s\" cannot have more than %d members", group->name, MAX_MEMBERS),
			 errhint("Keep one member name for all of a worker's polls, and call topics.leave() "
					 "when it stops.")));

	member_list->members[member_list->nmembers++] = (Member){.id = id, .name = (char *) name};
	heartbeat_write(group, id);
	assign_lanes(member_list, topic, group->lanes, id);
	member_list_write(group, member_list);
}

static void
beat_if_due(const ConsumerGroup *group, Member *member, TimestampTz now)
{
	if (member->seen_at + heartbeat_interval(group) > now)
		return;
	member->seen_at = heartbeat_read(group, member->id);
	if (member->seen_at + heartbeat_interval(group) > now)
		return;
	heartbeat_write(group, member->id);
	member->seen_at = now;
}

/* Tries an assignment on a copy, so that a balanced group never locks its member list. */
static bool
lanes_can_move(const Topic *topic, const ConsumerGroup *group, const MemberList *member_list,
			   int32 own_id)
{
	GroupCache *cache = group_cache(group);
	Assignment	trial;

	/* A partition can come or go within an epoch. */
	if (cache->balanced_for == topic->layout.nresizes + 1 && !topic_is_distributed(topic))
		return false;
	trial = assign_lanes(member_list_copy(topic, group, member_list), topic, group->lanes, own_id);
	if (trial.balanced && !trial.changed)
		cache->balanced_for = topic->layout.nresizes + 1;
	return trial.changed;
}

/* Returns false if a lock was busy or nothing changed; the caller should then try again soon. */
static bool
rebalance(const Topic *topic, const ConsumerGroup *group, int32 own_id, TimestampTz now)
{
	MemberList *member_list = member_list_edit(topic, group, false);
	bool		changed;

	if (member_list == NULL)
		return false;
	changed = remove_timed_out(group, member_list, own_id, now);
	changed |= assign_lanes(member_list, topic, group->lanes, own_id).changed;
	if (changed)
		member_list_write(group, member_list);
	else
		member_list_abandon(group);
	return changed;
}

static Member *
find_polling_member(const MemberList *member_list, const char *name)
{
	return member_list->external_until == 0 ? member_list_find(member_list, name) : NULL;
}

Membership
member_check_in(const Topic *topic, const ConsumerGroup *group, const char *name)
{
	Membership		  result = {0};
	const MemberList *member_list;
	Member			 *member;
	TimestampTz		  now;
	bool			  timed_out = false;

	member_lock(group, name, true);
	member_list = member_list_read(group);
	if (find_polling_member(member_list, name) == NULL)
	{
		join(topic, group, name);
		result.changed_member_list = true;
		member_list = member_list_read(group);
	}
	member = member_list_find(member_list, name);
	Assert(member != NULL);
	now = GetCurrentTimestamp();
	beat_if_due(group, member, now);
	result.member_id = member->id;
	result.next_due = member->seen_at + group->config.session_timeout / 2;

	for (int i = 0; i < member_list->nmembers; i++)
	{
		/*
		 * Refresh every cached deadline that falls within the time we may sleep.
		 * Otherwise each stale one would wake us for nothing.
		 */
		TimestampTz deadline = member_deadline(group, member_list, &member_list->members[i],
											   Max(result.next_due, now));

		timed_out |= deadline <= now;
		if (deadline > now)
			result.next_due = Min(result.next_due, deadline);
	}
	if (timed_out || lanes_can_move(topic, group, member_list, member->id))
	{
		result.retry_soon = !rebalance(topic, group, member->id, now);
		result.changed_member_list = true;
		member_list = member_list_read(group);
	}
	result.member_list = member_list;
	return result;
}

/* Opens the topic, the group and the member of a call's first three arguments. */
static Member *
open_member(FunctionCallInfo fcinfo, const char *command, Topic **topic, ConsumerGroup **group)
{
	char *name = name_arg(fcinfo, 2, "member");

	prevent_if_read_only(command);
	*topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	*group = group_open(*topic, name_arg(fcinfo, 1, "group_name"), ShareLock);
	member_lock(*group, name, true);
	return find_polling_member(member_list_read(*group), name);
}

/*
 * A session that began after the attempt may belong to a worker that the record
 * has killed and that has restarted, so its heartbeats prove nothing.
 */
static bool
may_be_making_last_attempt(const LanePosition *position, int32 member_id)
{
	return position->member_id == member_id && position->last_attempt_at >= MyStartTimestamp;
}

/* Gives a worker that is busy with a record's last attempt more time to answer; see poll.c. */
static void
extend_last_attempts(const Topic *topic, const ConsumerGroup *group, int32 member_id)
{
	const MemberList *member_list = member_list_read(group);
	PositionStore	 *store = positions_open(topic, group, true);

	store->skips_done_table = true;
	for (int slot = 0; slot < member_list->nowners; slot++)
	{
		LanePosition position;

		if (member_list->owners[slot] != member_id)
			continue;
		position_read_current(store, slot / group->lanes, slot % group->lanes, &position);
		if (!may_be_making_last_attempt(&position, member_id) ||
			!position_lock(store, position.partition, position.lane, false, &position))
			continue;
		if (may_be_making_last_attempt(&position, member_id))
			position_write_served(store, &position);
		else
			position_unlock(store, &position);
	}
	positions_close(store);
}

PG_FUNCTION_INFO_V1(topics_heartbeat);
Datum
topics_heartbeat(PG_FUNCTION_ARGS)
{
	Topic		  *topic;
	ConsumerGroup *group;
	Member		  *member = open_member(fcinfo, "topics.heartbeat()", &topic, &group);

	if (member == NULL)
		ereport(ERROR, (errcode(ERRCODE_TOPICS_FENCED),
						errmsg("\"%s\" is not a member of group \"%s\"",
							   name_arg(fcinfo, 2, "member"), group->name),
						errdetail("It has timed out, left or never joined."),
						errhint("Drop the records in hand and call topics.poll() to join.")));
	heartbeat_write(group, member->id);
	if (group->config.dead_letter_topic != NULL)
		extend_last_attempts(topic, group, member->id);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(topics_leave);
Datum
topics_leave(PG_FUNCTION_ARGS)
{
	Topic		  *topic;
	ConsumerGroup *group;
	Member		  *member = open_member(fcinfo, "topics.leave()", &topic, &group);
	MemberList	  *member_list;

	if (member == NULL)
		PG_RETURN_VOID();
	member_list = member_list_edit(topic, group, true);

	/* If we had timed out, external members may have taken the group over meanwhile. */
	if (find_polling_member(member_list, member->name) != NULL)
	{
		remove_member(group, member_list, member->id);
		assign_lanes(member_list, topic, group->lanes, NO_MEMBER);
		member_list_write(group, member_list);
	}
	PG_RETURN_VOID();
}
