/*
 * forget_erased.c
 *	  Freeing the lanes that wait to retry a record that has been erased.
 *
 * The reason that was given for its failure goes too, as that may quote it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "group/forget_erased.h"
#include "group/position_store.h"
#include "group/redriven_store.h"
#include "meta/object_lock.h"
#include "meta/tables.h"
#include "read/erased.h"
#include "read/wakeup.h"

bool
erasure_try_keep_out(const Topic *topic)
{
	return object_lock(LOCK_ERASURE, topic->id, 0, ShareLock, false);
}

static bool
is_gone(const PositionStore *store, const LanePosition *position, ErasedList *erased, int64 offset)
{
	int	   partition = real_partition(position->partition);
	Record record;

	if (partition == position->partition)
		return is_erased(erased, partition, offset);
	return !redriven_find(store->group, partition, position->lane, offset, &record) ||
		   record.offset != offset;
}

/* Returns whether it changed anything. */
static bool
forget_failures(const PositionStore *store, LanePosition *position, ErasedList *erased)
{
	Delays *delays = &position->delays;
	int		kept = 0;
	bool	changed = (position->retry_at != 0 || position->last_error != NULL) &&
				   is_gone(store, position, erased, position->suspect_offset);

	if (changed)
	{
		position->retry_at = position->last_attempt_at = 0;
		position->attempts = 0;
		position->last_error = NULL;
	}
	for (int i = 0; i < delays->count; i++)
	{
		const Delay *delay = &delays->items[i];

		if (delay->end > delay->from + 1 || !is_gone(store, position, erased, delay->from))
			delays->items[kept++] = *delay;
	}
	changed |= kept < delays->count;
	delays->count = kept;
	return changed;
}

/* Only a lane that must change is locked, so other consumers are not waited for. */
static void
forget_in_lane(const Topic *topic, PositionStore *store, int partition, int lane,
			   ErasedList *erased)
{
	LanePosition position;

	position_read(store, partition, lane, &position);
	if (!forget_failures(store, &position, erased))
		return;
	position_lock(store, partition, lane, true, &position);
	if (forget_failures(store, &position, erased))
		position_write(store, &position);
	else
		position_unlock(store, &position);
	wakeup_at_end(topic->id);
}

void
groups_forget_erased(const Topic *topic)
{
	Snapshot   snapshot = register_latest_snapshot();
	ErasedList erased = erased_list(topic->id, snapshot);
	ListCell  *cell;

	foreach (cell, group_list(topic))
	{
		const char	  *name = ((ConsumerGroup *) lfirst(cell))->name;
		ConsumerGroup *group;
		PositionStore *store;

		group_lock(topic, name, ShareLock, true);
		group = group_find_locked(topic, name);
		if (group == NULL)
			continue;
		store = positions_open(topic, group, true);
		for (int p = 0; p < topic->layout.width; p++)
		{
			for (int lane = 0; lane < group->lanes; lane++)
			{
				CHECK_FOR_INTERRUPTS();
				if (erased_next(&erased, p, 0) != NONE_ERASED)
					forget_in_lane(topic, store, p, lane, &erased);

				/* A redrive starts a generation. */
				if (group->generation > 0)
					forget_in_lane(topic, store, redriven_partition(p), lane, &erased);
			}
		}
		positions_close(store);
	}
	UnregisterSnapshot(snapshot);
}
