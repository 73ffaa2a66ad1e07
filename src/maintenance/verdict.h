/*
 * verdict.h
 *	  Finding the records that compaction will remove.
 */
#ifndef TOPICS_VERDICT_H
#define TOPICS_VERDICT_H

#include "maintenance/segment_state.h"

/* The segments that may be compacted are the first "count"; the first "clean" of them were. */
typedef struct Extent
{
	int count;
	int clean;
} Extent;

/* A round's findings for one segment.  Its records are numbered as they are read. */
typedef struct Verdict
{
	Segment		 segment; /* without its offsets */
	SegmentState state;	  /* without its mark */
	Oid			 tablespace;
	int64		 records;
	int64		 doomed;		 /* how many of them will go */
	bool		 has_tombstones; /* that have not expired */
	uint8		*doomed_bits;
	int64		 capacity; /* in bits */
} Verdict;

/* The verdicts on as many neighbouring segments as memory allows. */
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

/* Steps through a segment's batches, partition by partition.  Start with *partition at -1. */
extern bool next_batch_of_segment(Reader *reader, int segment, int *partition);

/*
 * Judges the extent's segments from "first" on, and fills in the round, which
 * is allocated in "context".  Returns whether some are left for another round.
 */
extern bool judge_round(Round *round, const SegmentStates *states, Extent extent, int first,
						MemoryContext context);

/* Returns what a verdict's segment will have for tombstones_since, once it is clean. */
extern TimestampTz tombstone_clock(const Round *round, const Verdict *verdict);

#endif
