/*
 * partition_set.h
 *	  Sorted sets of partitions, for the consumer protocol's assignments.
 */
#ifndef TOPICS_KAFKA_PARTITION_SET_H
#define TOPICS_KAFKA_PARTITION_SET_H

#include "util/bytes.h"

typedef struct SetPartition
{
	int32 topic_id;
	int32 index;
	int32 since; /* the epoch in which its owner got it; comparisons ignore this */
} SetPartition;

typedef struct PartitionSet
{
	SetPartition *items;
	int			  count;
	int			  room;
} PartitionSet;

/* Adds in any order.  The other functions need a set that is sorted. */
extern void set_append(PartitionSet *set, SetPartition partition);
extern void set_sort(PartitionSet *set);

/* Returns NULL if it is not there. */
extern const SetPartition *set_find(PartitionSet set, int32 topic_id, int32 index);

/* The position of the topic's first partition, or -1. */
extern int set_find_topic(PartitionSet set, int32 topic_id);

/* How many partitions, from that position on, are of one topic. */
extern int set_run_length(PartitionSet set, int position);

/* The results have the items of "a". */
extern PartitionSet set_intersection(PartitionSet a, PartitionSet b);
extern PartitionSet set_difference(PartitionSet a, PartitionSet b);
extern bool			sets_are_equal(PartitionSet a, PartitionSet b);

/* The bytes are the set's own memory, and must be aligned as that is. */
extern Bytes		set_as_bytes(PartitionSet set);
extern PartitionSet set_from_bytes(Bytes bytes);

#endif
