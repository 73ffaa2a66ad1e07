/*
 * group_choice.h
 *	  Which of the live groups of one name a client means, and may use.
 *
 * Stored groups of one name on different topics can belong to different roles.
 * Each such role gets a live group of its own, so none can keep out another.  No
 * two live groups read the same stored group.
 */
#ifndef TOPICS_KAFKA_GROUP_CHOICE_H
#define TOPICS_KAFKA_GROUP_CHOICE_H

#include "kafka/coordinator/live_group.h"

/* Whether the current user may join, see or change the group. */
extern bool may_use_group(const LiveGroup *group);

/* Those of this name that the current user may use, the one that it founded first. */
extern List *usable_groups(const char *name);

/* The group that has this member, whose id may be NULL.  Returns NULL if there is none. */
extern LiveGroup *group_of_member(const char *name, const char *member_id, const char *instance_id);

/*
 * Lists the groups of this name that the current user cannot stay apart from, if
 * it is to read these sorted topics.  Returns false if it may not use them all.
 * The protocol's type may be NULL.
 */
extern bool related_groups(const char *name, const char *protocol_type, List *topics,
						   List **groups);

/*
 * Returns the one of the related groups that a member with these topics is to
 * join, or NULL if it is to found one.  The others are dissolved.
 */
extern LiveGroup *settle_on_group(List *related, List *topics);

#endif
