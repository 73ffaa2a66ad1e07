/*
 * assignors.h
 *	  Which member of a consumer-protocol group should have each partition.
 */
#ifndef TOPICS_KAFKA_ASSIGNORS_H
#define TOPICS_KAFKA_ASSIGNORS_H

#include "kafka/coordinator/partition_set.h"

#define UNIFORM_ASSIGNOR "uniform"
#define RANGE_ASSIGNOR	 "range"

typedef struct Assignee
{
	PartitionSet subscribed; /* the last partition of each of its topics */
	PartitionSet target;
} Assignee;

/* The last partition of each topic that any of them subscribes to. */
extern PartitionSet all_subscribed(const Assignee *members, int count);

/*
 * Replaces each member's target by a new set.  Every partition goes to exactly one
 * of its topic's subscribers.  The range assignor goes by the members' order.
 */
extern void assign_partitions(const char *assignor, Assignee *members, int count);

#endif
