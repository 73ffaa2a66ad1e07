/*
 * relay.h
 *	  Changing the number of lanes of a live group.
 */
#ifndef TOPICS_RELAY_H
#define TOPICS_RELAY_H

#include "group/roster.h"

static inline bool
relay_is_pending(const ConsumerGroup *group)
{
	return group->lanes != group->config.lanes;
}

/*
 * Puts the configured number of lanes in force, unless the group is in use or
 * a live member still has records in hand.  The caller holds the group's lock.
 */
extern bool relay_if_quiet(const Topic *topic, ConsumerGroup *group);

/* A member's next poll gives up the records that it has in hand. */
extern void relay_give_back(const Topic *topic, const ConsumerGroup *group, const Roster *roster,
							int32 member_id);

#endif
