/*
 * lane_limit.c
 *	  The limit on a group's lanes, over all partitions.
 *
 * A seek writes a position for each lane, and the member list names each one's
 * owner.  Only growth is refused, as version 0.1.0 stored groups of any size.
 */
#include "postgres.h"

#include "group/lane_limit.h"
#include "meta/definition.h"
#include "partitioner/partitioner.h"

void
lane_limit_check(const ConsumerGroup *group, int partitions)
{
	int lanes = most_lanes(group);

	if (lanes * partitions > MAX_GROUP_LANES)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("group \"%s\" cannot have more than %d lanes in all", group->name,
							   MAX_GROUP_LANES),
						errdetail("It would have %d in each of %d partitions.", lanes, partitions),
						errhint("Set the group's \"lanes\" to %d or less.",
								MAX_GROUP_LANES / partitions)));
}

void
lane_limit_check_change(const Topic *topic, const ConsumerGroup *group, int before)
{
	if (most_lanes(group) <= Max(before, MAX_GROUP_LANES / MAX_PARTITIONS))
		return;

	/* A resize takes this lock too, so whichever comes second sees the other. */
	definition_lock(topic->id, true);
	lane_limit_check(group, topic_latest(topic)->layout.width);
}

void
lane_limit_check_resize(const Topic *topic, int partitions)
{
	ListCell *cell;

	if (partitions <= topic->layout.width)
		return;
	foreach (cell, group_list(topic))
		lane_limit_check(lfirst(cell), partitions);
}
