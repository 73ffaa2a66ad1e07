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

#endif
