/*
 * redrive.c
 *	  What the rest of a group's life needs of redrive, which is in admin/redrive_call.c.
 */
#include "postgres.h"

#include "group/lane_scan.h"
#include "group/redrive.h"
#include "group/redriven_store.h"
#include "meta/tables.h"

void
redrive_restart_lanes(PositionStore *store, int partition)
{
	Record first;

	if (!redriven_find(store->group, partition, ANY_LANE, 0, &first))
		return;
	for (int lane = 0; lane < store->group->lanes; lane++)
	{
		LanePosition position;

		position_lock(store, redriven_partition(partition), lane, true, &position);
		position_reset(store, &position, &(LanePosition){.next_offset = first.offset});
		position_write(store, &position);
	}
}

void
redrive_forget_topic(int32 topic_id)
{
	catalog_execute("DELETE FROM topics_data.redrive_position"
					" WHERE dead_letter_topic = (SELECT name FROM topics_data.topic WHERE id = $1)",
					INT4_ARG(topic_id));
}
