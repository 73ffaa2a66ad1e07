/*
 * compact.h
 *	  Compaction: keeping only the latest record of each key.
 *
 * The oldest segments are "clean": they have been compacted against each other.
 * A round first works out which records the later, "dirty" ones supersede.  It
 * then replaces segments from the oldest on, one transaction for each new one.
 * In that order a tombstone never goes before the values that it hides,
 * wherever the round is cut off.
 */
#ifndef TOPICS_COMPACT_H
#define TOPICS_COMPACT_H

#include "maintenance/segment_state.h"

/* When compacting the topic is next worth its cost; NEVER if not until it grows. */
extern TimestampTz compaction_due_at(const SegmentStates *states, bool forced);

/* Does nothing unless that time has come. */
extern void compact_topic(Task *task);

/* The rest is shared by compact.c and rewrite.c. */

/* A round's findings for one segment.  Its records are numbered as they are read. */
typedef struct Verdict
{
	Segment		 segment; /* without its offsets */
	SegmentState state;	  /* without its mark */
	Oid			 tablespace;
	int64		 records;
	int64		 doomed;
	bool		 has_tombstones; /* that have not expired */
	uint8		*doomed_bits;
	int64		 capacity; /* in bits */
} Verdict;

typedef struct Round
{
	TimestampTz now;
	int			width;
	int64	   *start_offsets; /* the numbering rests on these */
	int			nverdicts;
	Verdict	   *verdicts;
} Round;

static inline bool
is_doomed(const Verdict *verdict, int64 number)
{
	return number < verdict->capacity && (verdict->doomed_bits[number / 8] >> (number % 8)) & 1;
}

/* Steps through a segment's batches, partition by partition.  Start at partition -1. */
extern bool next_batch_of_segment(Reader *reader, int segment, int *partition);

/* Neighbouring segments that become one. */
typedef struct Merge
{
	const Round *round;
	Verdict		*inputs;
	int			 ninputs;
	bool		 overtaken; /* the topic changed under the round, so nothing was done */
	bool		 done;
} Merge;

/* A step, given a Merge.  A single input that loses no record is only noted as clean. */
extern void merge_segments(Task *task, void *arg);

/* What a verdict's segment has for tombstones_since, once it is clean. */
extern TimestampTz tombstone_clock(const Round *round, const Verdict *verdict);

#endif
