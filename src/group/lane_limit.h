/*
 * lane_limit.h
 *	  The limit on a group's lanes, over all partitions.
 */
#ifndef TOPICS_LANE_LIMIT_H
#define TOPICS_LANE_LIMIT_H

#include "group/group.h"

#define MAX_GROUP_LANES 100000

/* Raises 54000 if the group would have too many lanes on that many partitions. */
extern void lane_limit_check(const ConsumerGroup *group, int partitions);

/* For a group whose settings were changed.  "before" is its most_lanes until then. */
extern void lane_limit_check_change(const Topic *topic, const ConsumerGroup *group, int before);

/* For all of a topic's groups.  The caller holds the lock on its definition. */
extern void lane_limit_check_resize(const Topic *topic, int partitions);

/* While a change is pending, either number may apply. */
static inline int
most_lanes(const ConsumerGroup *group)
{
	return Max(group->lanes, (int) group->config.lanes);
}

#endif
