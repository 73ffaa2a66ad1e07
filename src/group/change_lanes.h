/*
 * change_lanes.h
 *	  Changing the number of lanes of a live group.
 */
#ifndef TOPICS_CHANGE_LANES_H
#define TOPICS_CHANGE_LANES_H

#include "group/member_store.h"

static inline bool
lane_change_is_pending(const ConsumerGroup *group)
{
	return group->lanes != group->config.lanes;
}

/*
 * Puts the configured number of lanes in force, unless the group is in use or
 * a live member still has records in hand.  The caller holds the group's lock.
 */
extern bool lane_change_if_quiet(const Topic *topic, ConsumerGroup *group);

/* The same, whatever members have in hand.  The caller keeps all others from the group. */
extern void change_lanes(const Topic *topic, ConsumerGroup *group);

/* A member's next poll gives up the records that it has in hand. */
extern void lane_change_give_back(const Topic *topic, const ConsumerGroup *group,
								  const MemberList *member_list, int32 member_id);

#endif
