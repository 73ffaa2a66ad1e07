/*
 * segment.h
 *	  The tables that hold a topic's batches.
 */
#ifndef TOPICS_SEGMENT_H
#define TOPICS_SEGMENT_H

#include "access/genam.h"
#include "executor/tuptable.h"

#include "meta/indexed_table.h"
#include "meta/topic.h"

/*
 * Each row summarises all the batches of its partition in its segment, up to
 * and including its own.  A summary may overstate, but it never understates.
 */
typedef struct RunningSummary
{
	int64 max_timestamp;
	int32 lateness; /* ms by which a record may precede max_timestamp; saturates */
	bool  strays;	/* some key does not hash to this partition */
} RunningSummary;

#define EMPTY_SUMMARY	   ((RunningSummary){PG_INT64_MIN, 0, false})
#define UNBOUNDED_LATENESS PG_INT32_MAX

extern void summary_add(RunningSummary *summary, int64 min_timestamp, int64 max_timestamp,
						bool strays);

/* A segment's columns, from 0. */
enum
{
	SEGMENT_COLUMN_PARTITION,
	SEGMENT_COLUMN_LAST_OFFSET,
	SEGMENT_COLUMN_MAX_TIMESTAMP,
	SEGMENT_COLUMN_WATERMARK,
	SEGMENT_COLUMN_LATENESS,
	SEGMENT_COLUMN_STRAYS,
	SEGMENT_COLUMN_BATCH,
	SEGMENT_COLUMNS
};

#define NO_WATERMARK (-1)

typedef struct SegmentRow
{
	int			   partition;
	int64		   last_offset;
	RunningSummary summary;

	/* Whoever sees this row committed has no undecided row below this offset. */
	int64 saved_watermark;

	bool may_compress; /* its chunks; this is for segment_insert, and is no column */
} SegmentRow;

/* A segment's heap, and its index on (partition, last_offset). */
typedef IndexedTable OpenSegment;

/*
 * Locks the heap, then the index.  Raises 55000 while a restore is loading
 * the segment, and 40001 if it is gone.  Closing with NoLock keeps the locks.
 */
extern OpenSegment segment_open(const Topic *topic, Segment *segment, LOCKMODE mode);
extern void		   segment_close(OpenSegment open, LOCKMODE mode);

/* Raises XX001 unless the table has a segment's columns. */
extern void segment_check_shape(Relation heap);

/* As segment_open, but returns false for those errors and for a busy lock. */
extern bool segment_try_open(Segment *segment, LOCKMODE mode, OpenSegment *open);

/* The index of the last segment that starts at or before the offset, or 0. */
extern int layout_find_segment(const Layout *layout, int partition, int64 offset);

/* The epoch in which the offset was given out. */
extern int layout_epoch(const Layout *layout, int partition, int64 offset);

static inline Segment *
layout_active_segment(const Layout *layout)
{
	return &layout->segments[layout->nsegments - 1];
}

/* The offset at which the next segment starts; PG_INT64_MAX for the active segment. */
static inline int64
layout_segment_end(const Layout *layout, int segment, int partition)
{
	if (segment + 1 == layout->nsegments)
		return PG_INT64_MAX;
	return layout->segments[segment + 1].start_offsets[partition];
}

#endif
