/*
 * resize_barrier.c
 *	  Keeping each key's order across a resize.
 *
 * A resize from n to m partitions moves keys only between partitions that are
 * equal modulo gcd(n, m), and a key keeps its lane.  So there is one gate for
 * each resize, residue and lane.  It is open when those old partitions have
 * been read to the end of the epoch, and their own gates into that epoch are
 * open.  Nothing of this is stored: it follows from the positions.
 *
 * A redriven record stays in its first partition, so it shuts that epoch's gate
 * again.  Redriven records have gates of their own, which only others of their
 * kind shut.  A lane's own records wait for its redriven ones, so the reverse could
 * close a circle.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "group/cache.h"
#include "group/redriven_store.h"
#include "group/resize_barrier.h"

/*
 * An open gate stays open for the group's generation, and is cached as this.  A
 * shut gate is cached as the round in which it was found so, and is tried again
 * in the next one.
 */
#define GATE_OPEN PG_UINT64_MAX

static uint64 round_number = 1;

void
barrier_recheck(void)
{
	round_number++;
}

static uint64 *
gate_state(PositionStore *store, const Layout *layout, int epoch, int partition, int lane)
{
	GroupCache *cache = store->cache;
	int			lanes = store->group->lanes;
	int			residue = real_partition(partition) % resize_residues(&layout->resizes[epoch]);

	while (list_length(cache->gates) <= epoch)
	{
		MemoryContext caller = MemoryContextSwitchTo(cache->context);
		int			  residues = resize_residues(&layout->resizes[list_length(cache->gates)]);

		cache->gates = lappend(cache->gates, palloc0(sizeof(uint64) * residues * lanes * 2));
		MemoryContextSwitchTo(caller);
	}
	return (uint64 *) list_nth(cache->gates, epoch) + ((size_t) residue * lanes + lane) * 2 +
		   (partition != real_partition(partition));
}

static bool
has_redriven_below(PositionStore *store, Reader *reader, int partition, int lane, int64 end)
{
	LanePosition position;
	Record		 record;

	if (!lane_may_have_redriven(store->cache, partition * store->group->lanes + lane))
		return false;
	position_read(store, redriven_partition(partition), lane, &position);
	if (!position_is_visible(&position, reader->snapshot))
		return true;
	return position.info.version != 0 &&
		   redriven_find(store->group, partition, lane, position.next_offset, &record) &&
		   record.offset < end;
}

/*
 * Whether the lane has no record left below "end".  Its position may be short of
 * that, before a gap or before records that the filter rejects.
 */
static bool
has_read_to(PositionStore *store, Reader *reader, int partition, int lane, int64 end)
{
	LanePosition position;
	Record		 record;

	if (known_lane(store->cache, partition * store->group->lanes + lane)->next_offset >= end)
		return true;

	/* Our statement must see what the lane's consumer did with the old records. */
	position_read(store, partition, lane, &position);
	if (!position_is_visible(&position, reader->snapshot) || position.beyond_end != 0)
		return false;
	reader_resume(reader, partition, position.next_offset, end);
	while (reader_next(reader, &record))
	{
		if (position.filter == NULL || lane_wants(&position, store->group->lanes, &record))
			return false;
	}
	return !TransactionIdIsValid(reader->blocker);
}

/* With "waiting_for", goes on past the first unfinished partition to list them all. */
static bool
gate_is_open(PositionStore *store, Reader *reader, int epoch, int partition, int lane,
			 Bitmapset **waiting_for)
{
	const Resize *resize = &reader->layout->resizes[epoch];
	bool		  is_redriven = partition != real_partition(partition);
	uint64		 *state;
	int			  step;
	bool		  open = true;

	if (!resize->preserve_order || real_partition(partition) >= resize->to_partitions)
		return true;
	Assert(epoch < reader->layout->nresizes && lane < store->group->lanes);
	state = gate_state(store, reader->layout, epoch, partition, lane);
	if (*state == GATE_OPEN || *state == round_number)
		return *state == GATE_OPEN;

	check_stack_depth();
	step = resize_residues(resize);
	for (int old = real_partition(partition) % step; old < resize->from_partitions; old += step)
	{
		CHECK_FOR_INTERRUPTS();
		if (has_redriven_below(store, reader, old, lane, resize->end_offsets[old]) ||
			!(is_redriven || has_read_to(store, reader, old, lane, resize->end_offsets[old])))
		{
			open = false;
			if (waiting_for != NULL)
				*waiting_for = bms_add_member(*waiting_for, old);
		}
		else if (epoch > 0 &&
				 !gate_is_open(store, reader, epoch - 1,
							   is_redriven ? redriven_partition(old) : old, lane, waiting_for))
			open = false;
		if (!open && waiting_for == NULL)
			break;
	}
	*state = open ? GATE_OPEN : round_number;
	return open;
}

static int64
find_limit(PositionStore *store, Reader *reader, int partition, int lane, Bitmapset **waiting_for)
{
	const Layout *layout = reader->layout;

	for (int epoch = 0; epoch < layout->nresizes; epoch++)
	{
		if (!gate_is_open(store, reader, epoch, partition, lane, waiting_for))
			return layout->resizes[epoch].end_offsets[real_partition(partition)];
	}
	return END_OF_LOG;
}

int64
barrier_limit(PositionStore *store, Reader *reader, int partition, int lane)
{
	return find_limit(store, reader, partition, lane, NULL);
}

Bitmapset *
barrier_waiting_for(PositionStore *store, Reader *reader, int partition, int lane,
					Bitmapset *partitions)
{
	barrier_recheck();
	find_limit(store, reader, partition, lane, &partitions);
	return partitions;
}
