/*
 * epoch_scan.h
 *	  Reading a topic for a report: partition by partition, and each epoch by epoch.
 */
#ifndef TOPICS_EPOCH_SCAN_H
#define TOPICS_EPOCH_SCAN_H

#include "group/position_store.h"
#include "read/reader.h"
#include "table/cluster_scan.h"

#define ALL_TIMES PG_INT64_MIN

typedef struct EpochScan
{
	Reader	   *reader;
	Partitioner partitioner;
	int64		since;

	/* What is being read: one partition's records in one epoch. */
	int partition;
	int epoch;
	int hashed_over; /* the epoch's number of partitions */

	/* The rest is private. */
	int64				 first_offset; /* in this partition */
	const ConsumerGroup *group;
	LanePosition		*positions; /* this partition's, by lane */
	MemoryContext		 position_context;

	/* These read a distributed topic. */
	PrunedScan	*pruned;
	ClusterScan *cluster;
	Selection	 selection;
} EpochScan;

/*
 * The scan covers what the active snapshot can read from the time "since" on.
 * With a group, it covers only the records that the group has yet to finish,
 * and only this node's partitions.
 */
extern EpochScan *epoch_scan_begin(const Topic *topic, int64 since, const ConsumerGroup *group);

/* Moves to the next epoch of this partition, or the first of the next partition. */
extern bool epoch_scan_next_epoch(EpochScan *scan);

/* Returns false at the end of the current partition's records in the current epoch. */
extern bool epoch_scan_next_record(EpochScan *scan, Record *record);
extern void epoch_scan_end(EpochScan *scan);

/* Whether the topic's partitioner would have put this hash in another partition. */
static inline bool
epoch_scan_is_stray(const EpochScan *scan, uint32 hash)
{
	return hash % (uint32) scan->hashed_over != (uint32) scan->partition;
}

/* Returns a timestamptz argument in milliseconds, or ALL_TIMES for a null. */
extern int64 since_arg(FunctionCallInfo fcinfo, int n);

#endif
