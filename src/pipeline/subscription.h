/*
 * subscription.h
 *	  Listing a database's subscriptions, and telling what keeps one from running.
 */
#ifndef TOPICS_SUBSCRIPTION_H
#define TOPICS_SUBSCRIPTION_H

#include "group/group.h"
#include "pipeline/handler.h"

#define MAX_SUBSCRIPTIONS 4096 /* in a database */

/* The groups that have a handler, suspended or not, in order of id. */
extern List *subscription_list(void);

/*
 * Says why the handler cannot be called, in words that quote no record.
 * Otherwise returns NULL, and fills in the handler.
 */
extern const char *subscription_obstacle(const Topic *topic, const ConsumerGroup *group,
										 Handler *handler);

#endif
