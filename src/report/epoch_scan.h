/*
 * epoch_scan.h
 *	  A report's pass over a topic: partition by partition, epoch by epoch.
 */
#ifndef TOPICS_EPOCH_SCAN_H
#define TOPICS_EPOCH_SCAN_H

#include "group/position_store.h"
#include "read/reader.h"

#define ALL_TIMES PG_INT64_MIN

typedef struct EpochScan
{
	Reader	   *reader;
	Partitioner partitioner;
	int64		since;

	/* The current stretch: one partition's records in one epoch. */
	int partition;
	int epoch;
	int hashed_over; /* the epoch's number of partitions */

	/* The rest is private. */
	int64				 first_offset; /* in this partition */
	const ConsumerGroup *group;
	LanePosition		*positions; /* this partition's, by lane */
	MemoryContext		 position_context;
} EpochScan;

/*
 * Covers what the active snapshot can read from the time "since" on, and with
 * a group, only what that group has yet to finish.
 */
extern EpochScan *epoch_scan_begin(const Topic *topic, int64 since, const ConsumerGroup *group);
extern bool		  epoch_scan_next_stretch(EpochScan *scan);
extern bool		  epoch_scan_next_record(EpochScan *scan, Record *record);
extern void		  epoch_scan_end(EpochScan *scan);

/* Whether the topic's partitioner would have put this hash in another partition. */
static inline bool
epoch_scan_is_stray(const EpochScan *scan, uint32 hash)
{
	return hash % (uint32) scan->hashed_over != (uint32) scan->partition;
}

/* A null time means all times. */
extern int64 since_arg(FunctionCallInfo fcinfo, int n);

#endif
