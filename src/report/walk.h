/*
 * walk.h
 *	  A report's pass over a topic: partition by partition, epoch by epoch.
 */
#ifndef TOPICS_WALK_H
#define TOPICS_WALK_H

#include "group/cursor.h"
#include "log/reader.h"

#define ALL_TIMES PG_INT64_MIN

typedef struct Walk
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
	Cursor				*cursors; /* this partition's, by lane */
	MemoryContext		 cursor_context;
} Walk;

/*
 * Covers what the active snapshot can read from the time "since" on, and with
 * a group, only what that group has yet to finish.
 */
extern Walk *walk_begin(const Topic *topic, int64 since, const ConsumerGroup *group);
extern bool	 walk_next_stretch(Walk *walk);
extern bool	 walk_next_record(Walk *walk, Record *record);
extern void	 walk_end(Walk *walk);

/* Whether the topic's partitioner would have put this hash in another partition. */
static inline bool
walk_is_stray(const Walk *walk, uint32 hash)
{
	return hash % (uint32) walk->hashed_over != (uint32) walk->partition;
}

/* A null time means all times. */
extern int64 since_arg(FunctionCallInfo fcinfo, int n);

#endif
