/*
 * lane_scan.c
 *	  Going through a group's lanes that have something to read.
 *
 * Comparing a lane's cached position with its partition's cached tail rules out
 * an idle lane in a few nanoseconds.  The other lanes go in a queue, the longest
 * unserved first.  The queue is ordered by cached times, which may be too early
 * but never too late.  So a lane that turns out to have been served since goes
 * back into the queue, and the order is right without reading every position.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "group/cache.h"
#include "group/lane_queues.h"
#include "group/lane_scan.h"
#include "group/out_of_range.h"
#include "group/redriven_store.h"
#include "group/resize_barrier.h"
#include "meta/placement.h"
#include "store/tail.h"
#include "util/errcodes.h"

typedef struct PausedLane
{
	int	  slot;
	int64 taken_to;
} PausedLane;

/* A binary heap gives its greatest first, so the longest unserved lane is the greatest. */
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

/* A scan for NO_MEMBER takes the lanes that have no owner, or whose owner has timed out. */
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

/* It is no error, as a node's last partition may move away under its consumers. */
static void
warn_if_none_is_here(const Topic *topic)
{
	static Bitmapset *warned;
	MemoryContext	  caller;

	if (MyBackendType != B_BACKEND || bms_is_member(topic->id, warned))
		return;
	for (int partition = 0; partition < topic->layout.width; partition++)
	{
		if (layout_owns(&topic->layout, partition))
			return;
	}
	caller = MemoryContextSwitchTo(TopMemoryContext);
	warned = bms_add_member(warned, topic->id);
	MemoryContextSwitchTo(caller);
	ereport(
		WARNING,
		(errcode(ERRCODE_TOPICS_NOT_OWNER),
		 errmsg("this node owns no partition of topic \"%s\", so it has nothing to consume",
				topic->name),
		 errhint("Consume on each node that topics.placement names, or call topics.subscribe().")));
}

static void
enqueue_slot(LaneScan *scan, int slot, int nslots)
{
	if (scan->queue == NULL)
	{
		scan->queue = binaryheap_allocate(nslots - slot, compare_slots, scan->store->cache);
		if (scan->group->lanes > 1)
			scan->ours = palloc0(sizeof(bool) * nslots);
	}
	binaryheap_add_unordered(scan->queue, Int32GetDatum(slot));
	if (scan->ours != NULL)
		scan->ours[slot] = true;
}

static void
begin_scan(LaneScan *scan, const Topic *topic, PositionStore *store, const MemberList *member_list,
		   int32 member_id, Snapshot snapshot, bool locking)
{
	const ConsumerGroup *group = store->group;
	int					 lanes = group->lanes;
	int					 nslots;
	GroupCache			*cache;

	*scan = (LaneScan){.topic = topic_latest(topic),
					   .group = group,
					   .store = store,
					   .now = GetCurrentTimestamp(),
					   .ready_at = DT_NOEND,
					   .snapshot = snapshot,
					   .locking = locking};
	if (unlikely(topic_is_distributed(scan->topic)))
		warn_if_none_is_here(scan->topic);
	if (group->paused)
		return;

	cache = scan->store->cache;
	nslots = scan->topic->layout.width * lanes;
	known_lane(cache, nslots - 1);
	for (int partition = 0; partition < scan->topic->layout.width; partition++)
	{
		int64 tail = -1;
		bool  has_work = false;

		if (!layout_owns(&scan->topic->layout, partition))
			continue;
		for (int slot = partition * lanes; slot < (partition + 1) * lanes; slot++)
		{
			if (member_id != NO_MEMBER && member_list_owner(member_list, slot) != member_id)
				continue;
			if (tail < 0)
				tail = tail_upper_bound(scan->topic, partition);
			if ((cache->lanes[slot].next_offset == tail && !lane_may_have_redriven(cache, slot)) ||
				!is_ours(scan, member_list, member_id, slot))
				continue;
			enqueue_slot(scan, slot, nslots);
			has_work = true;
		}
		scan->partitions += has_work;

		/* One connection may serve several members, so what one of them lacks says nothing. */
		if (cache->queues != NIL && !has_work && member_id == NO_MEMBER)
			queues_forget(cache, partition);
	}
	if (scan->queue != NULL)
		binaryheap_build(scan->queue);
	barrier_recheck();
}

void
lanes_begin(LaneScan *scan, const Topic *topic, const ConsumerGroup *group,
			const MemberList *member_list, int32 member_id, Snapshot snapshot, bool locking)
{
	begin_scan(scan, topic, positions_open(topic, group, locking), member_list, member_id, snapshot,
			   locking);
}

void
lanes_begin_dry_run(LaneScan *scan, const Topic *topic, const ConsumerGroup *group,
					const MemberList *member_list, Snapshot snapshot)
{
	begin_scan(scan, topic, positions_open_dry_run(group), member_list, NO_MEMBER, snapshot, true);
}

const MemberList *
read_sql_members(const Topic *topic, const ConsumerGroup *group)
{
	const MemberList *member_list = member_list_read(group);

	member_list_refuse_external(topic, group, member_list);
	return member_list;
}

static int
current_slot(const LaneScan *scan)
{
	return real_partition(scan->position.partition) * scan->group->lanes + scan->position.lane;
}

/*
 * Returns -1 when no lane is left.  Before that, the lanes that made way go on, and those
 * that stopped at a resize barrier are tried again, as our own progress may have opened it.
 */
static int
next_slot(LaneScan *scan)
{
	ListCell *cell;

	if (scan->queue == NULL)
		return -1;
	scan->resumed_at = 0;
	scan->made_way = false;
	if (binaryheap_empty(scan->queue) && scan->resumed < list_length(scan->paused))
	{
		PausedLane *paused = list_nth(scan->paused, scan->resumed++);

		scan->resumed_at = paused->taken_to;
		return paused->slot;
	}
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

/* Returns false if another transaction holds the lane. */
static bool
take_position(LaneScan *scan, int partition, int lane)
{
	if (scan->locking)
		return position_lock(scan->store, partition, lane, false, &scan->position);
	position_read(scan->store, partition, lane, &scan->position);
	return !TransactionIdIsValid(scan->position.info.busy);
}

/*
 * Takes the lane's second position while that has records, and else its first.  So
 * no two transactions work on one key.  The first has to wait, too, until our
 * statement sees what was done with the last redriven record.
 */
static bool
take_lane(LaneScan *scan, int slot)
{
	LanePosition *position = &scan->position;
	int			  partition = slot / scan->group->lanes;
	int			  lane = slot % scan->group->lanes;

	if (unlikely(lane_may_have_redriven(scan->store->cache, slot)))
	{
		if (!take_position(scan, redriven_partition(partition), lane))
			return false;
		if (!position_is_visible(position, scan->snapshot) ||
			position_has_redriven(scan->store, position))
			return true;
		if (scan->locking)
			position_unlock(scan->store, position);
		known_lane(scan->store->cache, slot)->no_redriven = true;
	}
	return take_position(scan, partition, lane);
}

static bool
has_unread(LaneScan *scan)
{
	LanePosition *position = &scan->position;
	int64		  tail;

	/* A result cannot leave redriven records to be read later, so they must fit in memory. */
	if (position_is_redriven(position))
		return scan->copied < (int64) work_mem * 1024;

	/* Version 0.1.0 stored a commit beyond the log's end as an ordinary position. */
	tail = tail_upper_bound(scan->topic, position->partition);
	if (position->next_offset > tail)
		position_mark_beyond_end(scan->store, position, tail);
	return position->next_offset != tail || position->beyond_end != 0;
}

static bool
is_ready(LaneScan *scan, int slot)
{
	LanePosition *position = &scan->position;

	/* Our statement would not see what the lane's last consumer did with earlier records. */
	if (!position_is_visible(position, scan->snapshot))
	{
		scan->blocked = true;
		return false;
	}

	if (!has_unread(scan))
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
	return real_partition(position->partition) < scan->reader->layout->width;
}

/* A partition gets one warning, however many of its lanes are out of range. */
static void
reset_lane(LaneScan *scan)
{
	int partition = scan->position.partition;

	out_of_range_reset(scan->store, scan->reader, &scan->position,
					   scan->store->dry_run == NULL && !bms_is_member(partition, scan->warned));
	scan->warned = bms_add_member(scan->warned, partition);
}

static void
start_reading(LaneScan *scan)
{
	LanePosition *position = &scan->position;
	int64		  filtered_to = known_lane(scan->store->cache, current_slot(scan))->filtered_to;

	delays_expire(&position->delays, position->next_offset, scan->now);
	scan->reader->has_copies = position_is_redriven(position);
	if (scan->reader->has_copies)
	{
		scan->limit = barrier_limit(scan->store, scan->reader, position->partition, position->lane);
		scan->blocked |= scan->limit != END_OF_LOG;

		/* The reader gets an empty range, and only tells where we are. */
		reader_resume(scan->reader, real_partition(position->partition), 0, 0);
		scan->reader->position = position->next_offset;
		return;
	}
	scan->limit = barrier_limit(scan->store, scan->reader, position->partition, position->lane);
	scan->blocked |= scan->limit != END_OF_LOG;
	reader_resume(scan->reader, position->partition,
				  Max(Max(position->next_offset, filtered_to), scan->resumed_at), scan->limit);
	scan->reader->needs_keys =
		scan->group->lanes > 1 || position->done.count > 0 || position->filter != NULL;
	if (scan->group->lanes == 1)
		return;
	if (scan->ahead == NULL)
		scan->ahead = read_ahead_open(scan->store, scan->reader, scan->ours, scan->partitions);
	scan->reader->goes_back = true;
	read_ahead_begin_lane(scan->ahead, position);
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
		if (!take_lane(scan, slot))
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
		scan->out_of_range = position_is_out_of_range(position, scan->reader->layout);
		if (scan->out_of_range && scan->locking)
			reset_lane(scan);
		start_reading(scan);
		return true;
	}
	return false;
}

static bool
next_redriven_record(LaneScan *scan, Record *record)
{
	Reader *reader = scan->reader;

	while (has_unread(scan) &&
		   redriven_find(scan->group, reader->partition, scan->position.lane, reader->position,
						 record) &&
		   record->offset < scan->limit)
	{
		reader->position = record->offset + 1;
		scan->copied += sizeof(Record) + record->key.len + record->value.len + record->headers.len;
		if (lane_wants(&scan->position, scan->group->lanes, record))
			return true;
	}
	return false;
}

static bool
next_shared_record(LaneScan *scan, Record *record)
{
	LaneStep step = read_ahead_next(scan->ahead, record);

	if (unlikely(step == LANE_PAUSE))
	{
		PausedLane *paused = palloc(sizeof(PausedLane));

		*paused = (PausedLane){current_slot(scan), read_ahead_taken_to(scan->ahead)};
		scan->paused = lappend(scan->paused, paused);
		scan->made_way = true;
	}
	return step == LANE_RECORD;
}

bool
lane_next_record(LaneScan *scan, Record *record)
{
	if (unlikely(scan->reader->has_copies))
		return next_redriven_record(scan, record);
	if (scan->ahead != NULL)
		return next_shared_record(scan, record);
	while (reader_next(scan->reader, record))
	{
		if (lane_wants(&scan->position, scan->group->lanes, record))
			return true;
	}
	return false;
}

bool
lane_has_work(LaneScan *scan)
{
	Record record;

	Assert(!scan->locking);
	if (scan->out_of_range)
		return true;
	if (scan->reader->has_copies)
		return redriven_find(scan->group, scan->reader->partition, scan->position.lane,
							 scan->reader->position, &record) &&
			   record.offset < scan->limit;

	/* Another lane's record counts too, as a resize barrier may wait for us to pass it. */
	if (scan->position.filter == NULL)
		return reader_next(scan->reader, &record);
	if (lane_next_record(scan, &record))
		return true;

	/* A long wait looks after every commit, and must not test the same records each time. */
	known_lane(scan->store->cache, current_slot(scan))->filtered_to = scan->reader->position;
	return false;
}

void
lane_finish(LaneScan *scan)
{
	lane_finish_at(scan, scan->reader->position);
}

void
lane_finish_at(LaneScan *scan, int64 offset)
{
	LanePosition *position = &scan->position;

	Assert(scan->locking);
	Assert(offset <= scan->reader->position);
	if (scan->limit != END_OF_LOG && !scan->made_way)
		scan->held = lappend_int(scan->held, current_slot(scan));

	position_advance(scan->store, position, offset);
	if (position->next_offset == scan->found_at && !scan->out_of_range &&
		position->retry_at <= scan->now)
	{
		position_unlock(scan->store, position);
		return;
	}
	position_write_served(scan->store, position);
	scan->advanced = true;

	/* The log's records come next, if those were the last redriven ones. */
	if (position_is_redriven(position) && scan->limit == END_OF_LOG)
		binaryheap_add(scan->queue, Int32GetDatum(current_slot(scan)));
}

void
lanes_end(LaneScan *scan)
{
	if (scan->ahead != NULL)
		read_ahead_close(scan->ahead);
	if (scan->ours != NULL)
		pfree(scan->ours);
	list_free_deep(scan->paused);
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
