/*
 * relay.c
 *	  Changing the number of lanes of a live group.
 *
 * Every new lane starts where the slowest old one was, and carries what each
 * old lane had done beyond that, so nothing is lost or repeated.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "group/assign.h"
#include "group/cursor.h"
#include "group/relay.h"

static bool
has_records_in_hand(const Cursor *cursor, int32 member_id)
{
	return cursor->member_id == member_id && cursor->delivered_to > cursor->next_offset;
}

void
relay_give_back(const Topic *topic, const ConsumerGroup *group, const Roster *roster,
				int32 member_id)
{
	CursorStore *store = cursors_open(topic, group, true);

	for (int slot = 0; slot < roster->nowners; slot++)
	{
		Cursor cursor;

		if (roster->owners[slot] != member_id ||
			!cursor_lock(store, slot / group->lanes, slot % group->lanes, false, &cursor))
			continue;
		if (!has_records_in_hand(&cursor, member_id))
			cursor_unlock(store, &cursor);
		else
		{
			cursor_revoke(&cursor);
			cursor_write(store, &cursor);
		}
	}
	cursors_close(store);
}

static bool
is_quiet(const Topic *topic, const ConsumerGroup *group)
{
	const Roster *roster = roster_read(group);
	CursorStore	 *store = cursors_open(topic, group, false);
	TimestampTz	  now = GetCurrentTimestamp();
	bool		  quiet = true;

	for (int slot = 0; quiet && slot < roster->nowners; slot++)
	{
		Member *owner = roster_find_by_id(roster, roster->owners[slot]);
		Cursor	cursor;

		if (owner == NULL || member_deadline(group, roster, owner, now) <= now)
			continue;
		cursor_read(store, slot / group->lanes, slot % group->lanes, &cursor);
		quiet = !has_records_in_hand(&cursor, owner->id);
	}
	cursors_close(store);
	return quiet;
}

/* All of a partition's lanes as one cursor. */
static Cursor
merge_lanes(CursorStore *store, int partition)
{
	int	   lanes = store->group->lanes;
	Cursor merged = {.next_offset = PG_INT64_MAX, .unset = true};

	for (int lane = 0; lane < lanes; lane++)
	{
		Cursor cursor;

		cursor_read(store, partition, lane, &cursor);
		merged.next_offset = Min(merged.next_offset, cursor.next_offset);
		merged.unset &= cursor.unset && cursor.done.count == 0;
		if (lane == 0)
			merged.metadata = cursor.metadata;
		ranges_add(&merged.done, (DoneRange){lanes, lane, 0, cursor.next_offset});
		for (int i = 0; i < cursor.done.count; i++)
			ranges_add(&merged.done, cursor.done.items[i]);
	}

	/* No range is of a lane out of 0, so this only tidies them. */
	merged.next_offset = ranges_advance(&merged.done, 0, 0, merged.next_offset);
	return merged;
}

static void
split_into_lanes(CursorStore *store, int partition, const Cursor *merged)
{
	for (int lane = 0; lane < store->group->lanes; lane++)
	{
		Cursor cursor;

		cursor_lock(store, partition, lane, true, &cursor);
		if (merged->unset && cursor.info.version == 0)
		{
			cursor_unlock(store, &cursor);
			continue;
		}
		cursor_reset(&cursor, merged->unset ? -1 : merged->next_offset);
		cursor.done = merged->done;
		cursor.metadata = merged->metadata;
		cursor_write(store, &cursor);
	}
}

static void
relay(const Topic *topic, ConsumerGroup *group)
{
	Cursor		*merged = palloc(sizeof(Cursor) * topic->layout.width);
	CursorStore *store = cursors_open(topic, group, false);
	Roster		*roster;

	for (int partition = 0; partition < topic->layout.width; partition++)
	{
		CHECK_FOR_INTERRUPTS();
		merged[partition] = merge_lanes(store, partition);
	}
	cursors_close(store);

	group->lanes = (int) group->config.lanes;
	group->generation++;
	group_update(group);

	store = cursors_open(topic, group, true);
	for (int partition = 0; partition < topic->layout.width; partition++)
	{
		CHECK_FOR_INTERRUPTS();
		split_into_lanes(store, partition, &merged[partition]);
	}
	cursors_close(store);

	roster = roster_edit(topic, group, true);
	roster->nowners = topic->layout.width * group->lanes;
	memset(roster->owners, 0, sizeof(int32) * roster->nowners);
	assign_lanes(roster, topic, group->lanes, NO_MEMBER);
	roster_write(group, roster);
}

bool
relay_if_quiet(const Topic *topic, ConsumerGroup *group)
{
	if (!group_lock(topic, group->name, ExclusiveLock, false))
		return false;
	if (!is_quiet(topic, group))
	{
		group_unlock(topic, group->name, ExclusiveLock);
		return false;
	}
	relay(topic_latest(topic), group);
	return true;
}
