/*
 * lane_scan.c
 *	  Visiting the lanes that have something to read.
 *
 * The cached position and the cached tail rule out idle lanes at a few
 * nanoseconds each.  The rest go in a queue by when they were last served.
 * That time is cached too, and only rises, so a lane that turns out to have
 * been served since simply goes back into the queue.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "group/cache.h"
#include "group/lane_scan.h"
#include "group/resize_barrier.h"
#include "read/offset_search.h"
#include "store/tail.h"
#include "util/errcodes.h"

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
is_ours(LaneScan *scan, const MemberList *member_list, int32 member_id, int slot)
{
	int32		owner_id = member_list_owner(member_list, slot);
	Member	   *owner;
	TimestampTz deadline;

	if (owner_id == member_id || member_id != NO_MEMBER)
		return owner_id == member_id;

	owner = member_list_find_by_id(member_list, owner_id);
	deadline = owner != NULL ? member_deadline(scan->group, member_list, owner, scan->now) : 0;
	if (deadline > scan->now)
		scan->ready_at = Min(scan->ready_at, deadline);
	return deadline <= scan->now;
}

void
lanes_begin(LaneScan *scan, const Topic *topic, const ConsumerGroup *group,
			const MemberList *member_list, int32 member_id, Snapshot snapshot, bool locking)
{
	int			lanes = group->lanes;
	int			nslots;
	GroupCache *cache;

	*scan = (LaneScan){.topic = topic_latest(topic),
					   .group = group,
					   .store = positions_open(topic, group, locking),
					   .now = GetCurrentTimestamp(),
					   .ready_at = DT_NOEND,
					   .snapshot = snapshot,
					   .locking = locking};
	if (group->paused)
		return;

	cache = scan->store->cache;
	nslots = scan->topic->layout.width * lanes;
	known_lane(cache, nslots - 1);
	for (int partition = 0; partition < scan->topic->layout.width; partition++)
	{
		int64 tail = -1;

		for (int slot = partition * lanes; slot < (partition + 1) * lanes; slot++)
		{
			if (member_id != NO_MEMBER && member_list_owner(member_list, slot) != member_id)
				continue;
			if (tail < 0)
				tail = tail_upper_bound(scan->topic, partition);
			if (cache->lanes[slot].next_offset >= tail ||
				!is_ours(scan, member_list, member_id, slot))
				continue;
			if (scan->queue == NULL)
				scan->queue = binaryheap_allocate(nslots - slot, compare_slots, cache);
			binaryheap_add_unordered(scan->queue, Int32GetDatum(slot));
		}
	}
	if (scan->queue != NULL)
		binaryheap_build(scan->queue);
	barrier_recheck();
}

static int
current_slot(const LaneScan *scan)
{
	return scan->position.partition * scan->group->lanes + scan->position.lane;
}

/* -1 when none is left.  Our own progress may have opened the way for held lanes. */
static int
next_slot(LaneScan *scan)
{
	ListCell *cell;

	if (scan->queue == NULL)
		return -1;
	if (binaryheap_empty(scan->queue) && scan->advanced)
	{
		foreach (cell, scan->held)
			binaryheap_add(scan->queue, Int32GetDatum(lfirst_int(cell)));
		scan->held = NIL;
		scan->advanced = false;
		barrier_recheck();
	}
	if (binaryheap_empty(scan->queue))
		return -1;
	return DatumGetInt32(binaryheap_remove_first(scan->queue));
}

static bool
take_position(LaneScan *scan, int slot)
{
	int partition = slot / scan->group->lanes;
	int lane = slot % scan->group->lanes;

	if (scan->locking)
		return position_lock(scan->store, partition, lane, false, &scan->position);
	position_read(scan->store, partition, lane, &scan->position);
	return !TransactionIdIsValid(scan->position.info.busy);
}

static bool
is_ready(LaneScan *scan, int slot)
{
	LanePosition *position = &scan->position;

	/* Our statement would not see what its last consumer did with earlier records. */
	if (!position_is_visible(position, scan->snapshot))
	{
		scan->blocked = true;
		return false;
	}
	if (position->next_offset >= tail_upper_bound(scan->topic, position->partition))
		return false;
	if (position->retry_at > scan->now)
	{
		scan->ready_at = Min(scan->ready_at, position->retry_at);
		return false;
	}
	if (!binaryheap_empty(scan->queue) &&
		compare_slots(Int32GetDatum(slot), binaryheap_first(scan->queue), scan->store->cache) < 0)
	{
		binaryheap_add(scan->queue, Int32GetDatum(slot));
		return false;
	}

	if (scan->reader == NULL)
		scan->reader = reader_open(scan->topic, scan->snapshot);
	return position->partition < scan->reader->layout->width;
}

static void
handle_out_of_range(LaneScan *scan)
{
	LanePosition *position = &scan->position;
	int64		  start = scan->reader->layout->start_offsets[position->partition];

	if (scan->group->config.out_of_range == OUT_OF_RANGE_LATEST)
		start = high_watermark(scan->reader, position->partition);
	else if (scan->group->config.out_of_range == OUT_OF_RANGE_ERROR)
		ereport(ERROR,
				(errcode(ERRCODE_TOPICS_OUT_OF_RANGE),
				 errmsg("records that group \"%s\" has not read were removed from partition %d of "
						"topic \"%s\"",
						scan->group->name, position->partition, scan->topic->name),
				 errdetail("The group is at offset " INT64_FORMAT
						   ", and the partition starts at " INT64_FORMAT ".",
						   position->next_offset, start),
				 errhint("Move the group with topics.seek(), or set its out_of_range with "
						 "topics.configure_group().")));
	position_advance(scan->store, position, start);
}

bool
lanes_next(LaneScan *scan)
{
	LanePosition *position = &scan->position;
	int			  slot;

	if (scan->reader != NULL && TransactionIdIsValid(scan->reader->blocker))
		scan->blocked = true;

	while ((slot = next_slot(scan)) >= 0)
	{
		CHECK_FOR_INTERRUPTS();
		if (!take_position(scan, slot))
		{
			scan->blocked = true;
			continue;
		}
		if (!is_ready(scan, slot))
		{
			if (scan->locking)
				position_unlock(scan->store, position);
			continue;
		}

		scan->found_at = position->next_offset;
		scan->out_of_range =
			position->next_offset < scan->reader->layout->lost_below[position->partition];
		if (scan->out_of_range && scan->locking)
			handle_out_of_range(scan);
		scan->limit = barrier_limit(scan->store, scan->reader, position->partition, position->lane);
		scan->blocked |= scan->limit != END_OF_LOG;
		reader_resume(scan->reader, position->partition, position->next_offset, scan->limit);
		scan->reader->needs_keys = scan->group->lanes > 1 || position->done.count > 0;
		return true;
	}
	return false;
}

bool
lane_next_record(LaneScan *scan, Record *record)
{
	while (reader_next(scan->reader, record))
	{
		if (lane_wants(&scan->position, scan->group->lanes, record))
			return true;
	}
	return false;
}

void
lane_finish(LaneScan *scan)
{
	LanePosition *position = &scan->position;

	if (scan->limit != END_OF_LOG)
		scan->held = lappend_int(scan->held, current_slot(scan));

	position_advance(scan->store, position, scan->reader->position);
	if (position->next_offset == scan->found_at)
	{
		position_unlock(scan->store, position);
		return;
	}
	position_write_served(scan->store, position);
	scan->advanced = true;
}

void
lanes_end(LaneScan *scan)
{
	if (scan->reader != NULL)
		reader_close(scan->reader);
	if (scan->queue != NULL)
		binaryheap_free(scan->queue);
	positions_close(scan->store);
}

LookResult
lanes_outlook(const LaneScan *scan, TimestampTz *look_again_at)
{
	*look_again_at = Min(*look_again_at, scan->ready_at);
	return scan->blocked ? LOOK_BLOCKED : LOOK_NOTHING;
}
