/*
 * reconcile.h
 *	  Moving the members of a consumer-protocol group towards their targets.
 *
 * These look topics up, so they need a transaction.
 */
#ifndef TOPICS_KAFKA_RECONCILE_H
#define TOPICS_KAFKA_RECONCILE_H

#include "kafka/coordinator/live_group.h"

/* Whether the group, which may be NULL, would be too large if a member subscribed to these. */
extern bool has_too_many_partitions(const LiveGroup *group, PartitionSet subscribed);

/* Starts a new epoch of the group.  The targets follow when a member next asks. */
extern void advance_group_epoch(LiveGroup *group);

/* Returns whether that is a change, for which the caller must advance the epoch. */
extern bool set_subscribed(LiveGroup *group, GroupMember *member, PartitionSet subscribed);

/*
 * Takes the member as far as it can go now.  "owned" is what it says that it has,
 * or NULL if that has not changed.  Returns whether its assignment has changed.
 */
extern bool reconcile(LiveGroup *group, GroupMember *member, const PartitionSet *owned);

/* The part of the member's target that it lacks, and that nobody else has. */
extern PartitionSet free_partitions(const LiveGroup *group, const GroupMember *member);

extern const char *group_assignor(const LiveGroup *group);

/* Lists the set by topic, without topics that have been dropped. */
extern AssignedTopic *list_by_topic(PartitionSet set, int32 *count);

/* The set as a classic leader would send it.  The leases read this form too. */
extern Bytes encode_assignment(PartitionSet set);

#endif
