/*
 * lanes.c
 *	  Visiting the lanes that have something to read.
 *
 * The cached cursor and the cached tail rule out idle lanes at a few
 * nanoseconds each.  The rest go in a queue by when they were last served.
 * That time is cached too, and only rises, so a lane that turns out to have
 * been served since simply goes back into the queue.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "catalog/errcodes.h"
#include "group/barrier.h"
#include "group/cache.h"
#include "group/lanes.h"
#include "log/position.h"
#include "log/tail.h"

/* The heap gives its greatest first. */
static int
compare_slots(Datum a, Datum b, void *arg)
{
	GroupCache *cache = arg;
	TimestampTz left = cache->lanes[DatumGetInt32(a)].served_at;
	TimestampTz right = cache->lanes[DatumGetInt32(b)].served_at;

	if (left != right)
		return left < right ? 1 : -1;
	return DatumGetInt32(b) - DatumGetInt32(a);
}

static bool
is_ours(LaneWalk *walk, const Roster *roster, int32 member_id, int slot)
{
	int32		owner_id = roster_owner(roster, slot);
	Member	   *owner;
	TimestampTz deadline;

	if (owner_id == member_id || member_id != NO_MEMBER)
		return owner_id == member_id;

	owner = roster_find_by_id(roster, owner_id);
	deadline = owner != NULL ? member_deadline(walk->group, roster, owner, walk->now) : 0;
	if (deadline > walk->now)
		walk->ready_at = Min(walk->ready_at, deadline);
	return deadline <= walk->now;
}

void
lanes_begin(LaneWalk *walk, const Topic *topic, const ConsumerGroup *group, const Roster *roster,
			int32 member_id, Snapshot snapshot, bool locking)
{
	int			lanes = group->lanes;
	int			nslots;
	GroupCache *cache;

	*walk = (LaneWalk){.topic = topic_latest(topic),
					   .group = group,
					   .store = cursors_open(topic, group, locking),
					   .now = GetCurrentTimestamp(),
					   .ready_at = DT_NOEND,
					   .snapshot = snapshot,
					   .locking = locking};
	if (group->paused)
		return;

	cache = walk->store->cache;
	nslots = walk->topic->layout.width * lanes;
	known_lane(cache, nslots - 1);
	for (int partition = 0; partition < walk->topic->layout.width; partition++)
	{
		int64 tail = -1;

		for (int slot = partition * lanes; slot < (partition + 1) * lanes; slot++)
		{
			if (member_id != NO_MEMBER && roster_owner(roster, slot) != member_id)
				continue;
			if (tail < 0)
				tail = tail_upper_bound(walk->topic, partition);
			if (cache->lanes[slot].next_offset >= tail || !is_ours(walk, roster, member_id, slot))
				continue;
			if (walk->queue == NULL)
				walk->queue = binaryheap_allocate(nslots - slot, compare_slots, cache);
			binaryheap_add_unordered(walk->queue, Int32GetDatum(slot));
		}
	}
	if (walk->queue != NULL)
		binaryheap_build(walk->queue);
	barrier_recheck();
}

static int
current_slot(const LaneWalk *walk)
{
	return walk->cursor.partition * walk->group->lanes + walk->cursor.lane;
}

/* -1 when none is left.  Our own progress may have opened the way for held lanes. */
static int
next_slot(LaneWalk *walk)
{
	ListCell *cell;

	if (walk->queue == NULL)
		return -1;
	if (binaryheap_empty(walk->queue) && walk->advanced)
	{
		foreach (cell, walk->held)
			binaryheap_add(walk->queue, Int32GetDatum(lfirst_int(cell)));
		walk->held = NIL;
		walk->advanced = false;
		barrier_recheck();
	}
	if (binaryheap_empty(walk->queue))
		return -1;
	return DatumGetInt32(binaryheap_remove_first(walk->queue));
}

static bool
take_cursor(LaneWalk *walk, int slot)
{
	int partition = slot / walk->group->lanes;
	int lane = slot % walk->group->lanes;

	if (walk->locking)
		return cursor_lock(walk->store, partition, lane, false, &walk->cursor);
	cursor_read(walk->store, partition, lane, &walk->cursor);
	return !TransactionIdIsValid(walk->cursor.info.busy);
}

static bool
is_ready(LaneWalk *walk, int slot)
{
	Cursor *cursor = &walk->cursor;

	/* Our statement would not see what its last consumer did with earlier records. */
	if (!cursor_is_visible(cursor, walk->snapshot))
	{
		walk->blocked = true;
		return false;
	}
	if (cursor->next_offset >= tail_upper_bound(walk->topic, cursor->partition))
		return false;
	if (cursor->retry_at > walk->now)
	{
		walk->ready_at = Min(walk->ready_at, cursor->retry_at);
		return false;
	}
	if (!binaryheap_empty(walk->queue) &&
		compare_slots(Int32GetDatum(slot), binaryheap_first(walk->queue), walk->store->cache) < 0)
	{
		binaryheap_add(walk->queue, Int32GetDatum(slot));
		return false;
	}

	if (walk->reader == NULL)
		walk->reader = reader_open(walk->topic, walk->snapshot);
	return cursor->partition < walk->reader->layout->width;
}

static void
handle_out_of_range(LaneWalk *walk)
{
	Cursor *cursor = &walk->cursor;
	int64	start = walk->reader->layout->start_offsets[cursor->partition];

	if (walk->group->config.out_of_range == OUT_OF_RANGE_LATEST)
		start = high_watermark(walk->reader, cursor->partition);
	else if (walk->group->config.out_of_range == OUT_OF_RANGE_ERROR)
		ereport(ERROR,
				(errcode(ERRCODE_TOPICS_OUT_OF_RANGE),
				 errmsg("records that group \"%s\" has not read were removed from partition %d of "
						"topic \"%s\"",
						walk->group->name, cursor->partition, walk->topic->name),
				 errdetail("The group is at offset " INT64_FORMAT
						   ", and the partition starts at " INT64_FORMAT ".",
						   cursor->next_offset, start),
				 errhint("Move the group with topics.seek(), or set its out_of_range with "
						 "topics.configure_group().")));
	cursor_advance(walk->store, cursor, start);
}

bool
lanes_next(LaneWalk *walk)
{
	Cursor *cursor = &walk->cursor;
	int		slot;

	if (walk->reader != NULL && TransactionIdIsValid(walk->reader->blocker))
		walk->blocked = true;

	while ((slot = next_slot(walk)) >= 0)
	{
		CHECK_FOR_INTERRUPTS();
		if (!take_cursor(walk, slot))
		{
			walk->blocked = true;
			continue;
		}
		if (!is_ready(walk, slot))
		{
			if (walk->locking)
				cursor_unlock(walk->store, cursor);
			continue;
		}

		walk->found_at = cursor->next_offset;
		walk->out_of_range =
			cursor->next_offset < walk->reader->layout->lost_below[cursor->partition];
		if (walk->out_of_range && walk->locking)
			handle_out_of_range(walk);
		walk->limit = barrier_limit(walk->store, walk->reader, cursor->partition, cursor->lane);
		walk->blocked |= walk->limit != END_OF_LOG;
		reader_resume(walk->reader, cursor->partition, cursor->next_offset, walk->limit);
		walk->reader->needs_keys = walk->group->lanes > 1 || cursor->done.count > 0;
		return true;
	}
	return false;
}

bool
lane_next_record(LaneWalk *walk, Record *record)
{
	while (reader_next(walk->reader, record))
	{
		if (lane_wants(&walk->cursor, walk->group->lanes, record))
			return true;
	}
	return false;
}

void
lane_finish(LaneWalk *walk)
{
	Cursor *cursor = &walk->cursor;

	if (walk->limit != END_OF_LOG)
		walk->held = lappend_int(walk->held, current_slot(walk));

	cursor_advance(walk->store, cursor, walk->reader->position);
	if (cursor->next_offset == walk->found_at)
	{
		cursor_unlock(walk->store, cursor);
		return;
	}
	cursor_write_served(walk->store, cursor);
	walk->advanced = true;
}

void
lanes_end(LaneWalk *walk)
{
	if (walk->reader != NULL)
		reader_close(walk->reader);
	if (walk->queue != NULL)
		binaryheap_free(walk->queue);
	cursors_close(walk->store);
}

LookResult
lanes_outlook(const LaneWalk *walk, TimestampTz *look_again_at)
{
	*look_again_at = Min(*look_again_at, walk->ready_at);
	return walk->blocked ? LOOK_BLOCKED : LOOK_NOTHING;
}
