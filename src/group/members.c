/*
 * members.c
 *	  Joining, leaving, timing out and handing over lanes.
 *
 * Lock order: group, own member, roster.  A member's lock keeps it from being
 * removed during its own poll; others only ever try for it.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "catalog/args.h"
#include "catalog/errcodes.h"
#include "group/assign.h"
#include "group/cache.h"
#include "group/members.h"

/* Each takes a lock, so a mass time-out is cleared over several polls. */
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
remove_member(const ConsumerGroup *group, Roster *roster, int32 member_id)
{
	roster_remove(roster, member_id);
	heartbeats_delete(group, member_id);
}

static bool
remove_timed_out(const ConsumerGroup *group, Roster *roster, int32 own_id, TimestampTz now)
{
	int removed = 0;

	for (int i = roster->nmembers - 1; i >= 0 && removed < MAX_REMOVALS; i--)
	{
		Member *member = &roster->members[i];

		if (member->id == own_id || member_deadline(group, roster, member, now) > now ||
			!member_lock(group, member->name, false))
			continue;
		if (member_deadline(group, roster, member, now) > now)
		{
			member_unlock(group, member->name);
			continue;
		}
		remove_member(group, roster, member->id);
		removed++;
	}
	return removed > 0;
}

static void
join(const Topic *topic, const ConsumerGroup *group, const char *name)
{
	Roster *roster = roster_edit(topic, group, true);
	int32	id = ++roster->last_member_id;

	roster_check_no_kafka(topic, group, roster);
	if (roster->kafka_until != 0)
		roster_clear(roster);
	remove_timed_out(group, roster, NO_MEMBER, GetCurrentTimestamp());
	if (roster->nmembers >= MAX_MEMBERS)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("group \"%s\" cannot have more than %d members", group->name, MAX_MEMBERS),
				 errhint("A worker keeps one member name for all of its polls.")));

	roster->members[roster->nmembers++] = (Member){.id = id, .name = (char *) name};
	heartbeat_write(group, id);
	assign_lanes(roster, topic, group->lanes, id);
	roster_write(group, roster);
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

static bool
lanes_can_move(const Topic *topic, const ConsumerGroup *group, const Roster *roster, int32 own_id)
{
	GroupCache *cache = group_cache(group);
	Assignment	trial;

	if (cache->balanced_for == topic->layout.nresizes + 1)
		return false;
	trial = assign_lanes(roster_copy(topic, group, roster), topic, group->lanes, own_id);
	if (trial.balanced && !trial.changed)
		cache->balanced_for = topic->layout.nresizes + 1;
	return trial.changed;
}

/* False if there is more to do soon. */
static bool
rebalance(const Topic *topic, const ConsumerGroup *group, int32 own_id, TimestampTz now)
{
	Roster *roster = roster_edit(topic, group, false);
	bool	changed;

	if (roster == NULL)
		return false;
	changed = remove_timed_out(group, roster, own_id, now);
	changed |= assign_lanes(roster, topic, group->lanes, own_id).changed;
	if (changed)
		roster_write(group, roster);
	else
		roster_abandon(group);
	return changed;
}

static Member *
find_sql_member(const Roster *roster, const char *name)
{
	return roster->kafka_until == 0 ? roster_find(roster, name) : NULL;
}

Membership
member_check_in(const Topic *topic, const ConsumerGroup *group, const char *name)
{
	Membership	  result = {0};
	const Roster *roster;
	Member		 *member;
	TimestampTz	  now;
	bool		  timed_out = false;

	member_lock(group, name, true);
	roster = roster_read(group);
	if (find_sql_member(roster, name) == NULL)
	{
		join(topic, group, name);
		result.changed_roster = true;
		roster = roster_read(group);
	}
	member = roster_find(roster, name);
	now = GetCurrentTimestamp();
	beat_if_due(group, member, now);
	result.member_id = member->id;
	result.next_due = member->seen_at + group->config.session_timeout / 2;

	for (int i = 0; i < roster->nmembers; i++)
	{
		/* Up to date as far as we may sleep, or each stale one would wake us. */
		TimestampTz deadline =
			member_deadline(group, roster, &roster->members[i], Max(result.next_due, now));

		timed_out |= deadline <= now;
		if (deadline > now)
			result.next_due = Min(result.next_due, deadline);
	}
	if (timed_out || lanes_can_move(topic, group, roster, member->id))
	{
		result.retry_soon = !rebalance(topic, group, member->id, now);
		result.changed_roster = true;
		roster = roster_read(group);
	}
	result.roster = roster;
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
	return find_sql_member(roster_read(*group), name);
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
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(topics_leave);
Datum
topics_leave(PG_FUNCTION_ARGS)
{
	Topic		  *topic;
	ConsumerGroup *group;
	Member		  *member = open_member(fcinfo, "topics.leave()", &topic, &group);
	Roster		  *roster;

	if (member == NULL)
		PG_RETURN_VOID();
	roster = roster_edit(topic, group, true);

	/* Kafka clients may have taken over a group whose members had timed out. */
	if (find_sql_member(roster, member->name) != NULL)
	{
		remove_member(group, roster, member->id);
		assign_lanes(roster, topic, group->lanes, NO_MEMBER);
		roster_write(group, roster);
	}
	PG_RETURN_VOID();
}
