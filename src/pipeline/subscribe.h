/*
 * subscribe.h
 *	  Giving a group a handler, and taking it away.
 */
#ifndef TOPICS_SUBSCRIBE_H
#define TOPICS_SUBSCRIBE_H

#include "group/group.h"

/*
 * Takes ExclusiveLock on the group, and returns it as it is then, or NULL.  A
 * handler that still runs after a short wait is ended, as it may be looping.
 */
extern ConsumerGroup *subscription_lock(const Topic *topic, const ConsumerGroup *group);

/* Needs that lock. */
extern void subscription_remove(ConsumerGroup *group);

#endif
