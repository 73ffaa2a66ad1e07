/*
 * change_lanes.c
 *	  Changing the number of lanes of a live group.
 *
 * Every new lane starts where the slowest old one was, and carries what each
 * old lane had done beyond that, so nothing is lost or repeated.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "group/assign.h"
#include "group/change_lanes.h"
#include "group/redrive.h"

static bool
has_records_in_hand(const LanePosition *position, int32 member_id)
{
	return position->member_id == member_id && position->delivered_to > position->next_offset;
}

void
lane_change_give_back(const Topic *topic, const ConsumerGroup *group, const MemberList *member_list,
					  int32 member_id)
{
	PositionStore *store = positions_open(topic, group, true);

	for (int slot = 0; slot < member_list->nowners; slot++)
	{
		LanePosition position;

		if (member_list->owners[slot] != member_id ||
			!position_lock(store, slot / group->lanes, slot % group->lanes, false, &position))
			continue;
		if (!has_records_in_hand(&position, member_id))
			position_unlock(store, &position);
		else
		{
			position_revoke(&position);
			position_write(store, &position);
		}
	}
	positions_close(store);
}

/* Whether no live member has records that it has yet to acknowledge. */
static bool
is_quiet(const Topic *topic, const ConsumerGroup *group)
{
	const MemberList *member_list = member_list_read(group);
	PositionStore	 *store = positions_open(topic, group, false);
	TimestampTz		  now = GetCurrentTimestamp();
	bool			  quiet = true;

	for (int slot = 0; quiet && slot < member_list->nowners; slot++)
	{
		Member		*owner = member_list_find_by_id(member_list, member_list->owners[slot]);
		LanePosition position;

		if (owner == NULL || member_deadline(group, member_list, owner, now) <= now)
			continue;
		position_read(store, slot / group->lanes, slot % group->lanes, &position);
		quiet = !has_records_in_hand(&position, owner->id);
	}
	positions_close(store);
	return quiet;
}

/* All of a partition's lanes as one position. */
static LanePosition
merge_lanes(PositionStore *store, int partition)
{
	int			 lanes = store->group->lanes;
	LanePosition merged = {.next_offset = PG_INT64_MAX, .unset = true};

	for (int lane = 0; lane < lanes; lane++)
	{
		LanePosition position;

		position_read(store, partition, lane, &position);
		merged.next_offset = Min(merged.next_offset, position.next_offset);
		merged.unset &= position.unset && position.done.count == 0;
		if (lane == 0)
			merged.metadata = position.metadata;
		merged.beyond_end = Max(merged.beyond_end, position.beyond_end);
		merged.resets.count += position.resets.count;
		merged.resets.skipped += position.resets.skipped;
		merged.resets.last_at = Max(merged.resets.last_at, position.resets.last_at);
		position_add_progress(store, &position, &merged.done);
	}

	/*
	 * Sort and merge the ranges.  No range was made for 0 lanes, so only those
	 * that cover the whole partition can move the offset.
	 */
	merged.next_offset = ranges_advance(&merged.done, 0, 0, merged.next_offset);
	return merged;
}

static void
split_into_lanes(PositionStore *store, int partition, const LanePosition *merged)
{
	for (int lane = 0; lane < store->group->lanes; lane++)
	{
		LanePosition position;

		position_lock(store, partition, lane, true, &position);
		if (merged->unset && position.info.version == 0)
		{
			position_unlock(store, &position);
			continue;
		}
		position_reset(store, &position, merged);
		position.resets = lane == 0 ? merged->resets : (PositionResets){0};
		position_write(store, &position);
	}
}

void
change_lanes(const Topic *topic, ConsumerGroup *group)
{
	LanePosition  *merged = palloc(sizeof(LanePosition) * topic->layout.width);
	PositionStore *store = positions_open(topic, group, false);
	MemberList	  *member_list;

	for (int partition = 0; partition < topic->layout.width; partition++)
	{
		CHECK_FOR_INTERRUPTS();
		merged[partition] = merge_lanes(store, partition);
	}
	positions_close(store);

	group->lanes = (int) group->config.lanes;
	group->generation++;
	group_update(group);

	store = positions_open(topic, group, true);
	store->may_move_back = true;
	for (int partition = 0; partition < topic->layout.width; partition++)
	{
		CHECK_FOR_INTERRUPTS();
		split_into_lanes(store, partition, &merged[partition]);
		redrive_restart_lanes(store, partition);
	}
	positions_close(store);

	member_list = member_list_edit(topic, group, true);
	member_list->nowners = topic->layout.width * group->lanes;
	memset(member_list->owners, 0, sizeof(int32) * member_list->nowners);
	assign_lanes(member_list, topic, group->lanes, NO_MEMBER);
	member_list_write(group, member_list);
}

bool
lane_change_if_quiet(const Topic *topic, ConsumerGroup *group)
{
	if (!group_lock(topic, group->name, ExclusiveLock, false))
		return false;
	if (!is_quiet(topic, group))
	{
		group_unlock(topic, group->name, ExclusiveLock);
		return false;
	}
	change_lanes(topic_latest(topic), group);
	return true;
}
