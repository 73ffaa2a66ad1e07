/*
 * group_config.h
 *	  Checking the settings that a user gives for a group.
 */
#ifndef TOPICS_GROUP_CONFIG_H
#define TOPICS_GROUP_CONFIG_H

#include "group/group.h"

/*
 * Checks the changes for the current user, and applies them to the struct.  The
 * caller stores it.  "changes" may be NULL.
 */
extern void group_change_config(const Topic *topic, ConsumerGroup *group, Jsonb *changes);

/* Stored settings with one more, or for a NULL value one less.  No privilege is checked. */
extern Jsonb *group_config_with(Jsonb *config, const char *name, const char *value);
extern void	  group_set(ConsumerGroup *group, const char *name, const char *value);

/*
 * Whether the current user may have code run as the role.  Owning the topic is
 * not enough for that, though it is enough to give the role a group.
 */
extern bool may_run_as(Oid role);
extern void group_check_may_run_as_owner(const ConsumerGroup *group);

#endif
