/*
 * partition_positions.c
 *	  Reading and setting the positions of all of a partition's lanes at once.
 */
#include "postgres.h"

#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "group/cache.h"
#include "group/partition_positions.h"
#include "read/offset_search.h"

/* Of all the lanes: the least offset, and whether every one is unset. */
static LanePosition
read_slowest(PositionStore *store, int partition)
{
	LanePosition slowest;

	position_read(store, partition, 0, &slowest);
	for (int lane = 1; lane < store->group->lanes; lane++)
	{
		LanePosition position;

		position_read(store, partition, lane, &position);
		slowest.next_offset = Min(slowest.next_offset, position.next_offset);
		slowest.beyond_end = Min(slowest.beyond_end, position.beyond_end);
		slowest.unset &= position.unset;
	}
	return slowest;
}

int64
positions_next_offset(PositionStore *store, int partition)
{
	return read_slowest(store, partition).next_offset;
}

int64
positions_committed_offset(PositionStore *store, int partition, char **metadata)
{
	LanePosition slowest = read_slowest(store, partition);

	if (metadata != NULL)
		*metadata = slowest.metadata;
	return slowest.unset ? -1 : Max(slowest.next_offset, slowest.beyond_end);
}

static bool
is_past(const LanePosition *position, int64 offset)
{
	return position->next_offset > offset || position->done.count > 0;
}

bool
positions_are_past(PositionStore *store, int partition, int64 offset)
{
	for (int lane = 0; lane < store->group->lanes; lane++)
	{
		LanePosition position;

		position_read(store, partition, lane, &position);
		if (is_past(&position, offset))
			return true;
	}
	return false;
}

/* Backends' caches assume that no position moves back within a generation. */
static bool
start_generation(PositionStore *store, const Topic *topic, bool wait)
{
	ConsumerGroup *group;

	if (!group_lock(topic, store->group->name, ExclusiveLock, wait))
		return false;
	group = group_find_locked(topic, store->group->name);
	group->generation++;
	group_update(group);
	store->group = group;
	store->cache = group_cache(group);
	store->may_move_back = true;
	return true;
}

bool
positions_move(PositionStore *store, const Topic *topic, int partition, const LanePosition *target,
			   bool wait)
{
	int			  lanes = store->group->lanes;
	LanePosition *positions = palloc(sizeof(LanePosition) * lanes);
	int			  locked = 0;

	/* A lane that is out of range must not pass for idle in anyone's cache. */
	bool voids_caches = target->beyond_end != 0;

	while (locked < lanes && position_lock(store, partition, locked, wait, &positions[locked]))
		voids_caches |= is_past(&positions[locked++], target->next_offset);

	if (locked < lanes ||
		(voids_caches && !store->may_move_back && !start_generation(store, topic, wait)))
	{
		while (locked > 0)
			position_unlock(store, &positions[--locked]);
		return false;
	}

	for (int lane = 0; lane < lanes; lane++)
	{
		position_reset(store, &positions[lane], target);
		position_write(store, &positions[lane]);
	}
	pfree(positions);
	return true;
}

int64
latest_high_watermark(const Topic *topic, int partition)
{
	Snapshot snapshot = register_latest_snapshot();
	Reader	*reader = reader_open(topic, snapshot);
	int64	 watermark = high_watermark(reader, partition);

	reader_close(reader);
	UnregisterSnapshot(snapshot);
	return watermark;
}

/*
 * Kafka accepts any offset, and gives it back.  Only now can we tell that it is
 * beyond the end, as the log may have grown past it before anyone reads the lane.
 */
bool
positions_set_offset(PositionStore *store, const Topic *topic, int partition, int64 offset,
					 const char *metadata, bool wait)
{
	LanePosition target = {.unset = offset < 0, .metadata = (char *) metadata};

	if (offset >= 0)
		target.served_at = GetCurrentTimestamp();
	if (offset > 0)
		target.next_offset = latest_high_watermark(topic, partition);
	if (offset > target.next_offset)
		target.beyond_end = offset;
	else
		target.next_offset = Max(offset, 0);
	return positions_move(store, topic, partition, &target, wait);
}
