/*
 * manage.h
 *	  Groups that are made by their first use.
 *
 * Both functions raise an error for a missing group if the topic's
 * auto_create_groups is off.
 */
#ifndef TOPICS_MANAGE_H
#define TOPICS_MANAGE_H

#include "group/group.h"

/*
 * As group_open with ShareLock, but makes a missing group, starting at the
 * earliest records.  Returns NULL if another transaction is making it.
 */
extern ConsumerGroup *group_open_or_create(const Topic *topic, const char *name, bool *created);

/* Stands in for the group that that would make, in a dry run.  Nothing is stored. */
extern ConsumerGroup *group_as_if_created(const Topic *topic, const char *name);

#endif
