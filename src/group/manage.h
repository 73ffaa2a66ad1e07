/*
 * manage.h
 *	  Making and configuring groups on behalf of other calls.
 *
 * A group that would be made by its first use is an error if the topic's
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

/* As topics.create_group() with its defaults, whatever auto_create_groups is. */
extern void group_declare_if_missing(const Topic *topic, const char *name);

/* Checks and stores a change of settings.  Needs ExclusiveLock on the group. */
extern void group_configure(const Topic *topic, ConsumerGroup *group, Jsonb *changes);

/* Stands in for the group that a first use would make, in a dry run.  Nothing is stored. */
extern ConsumerGroup *group_as_if_created(const Topic *topic, const char *name);

#endif
