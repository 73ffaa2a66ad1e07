/*
 * segment.h
 *	  The tables that hold a topic's batches.
 */
#ifndef TOPICS_SEGMENT_H
#define TOPICS_SEGMENT_H

#include "access/genam.h"
#include "executor/tuptable.h"

#include "batch/batch.h"
#include "meta/indexed_table.h"
#include "meta/topic.h"

/*
 * What a row says of all the batches of its partition in its segment, up to
 * and including itself.  It may overstate, never understate.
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
} SegmentRow;

typedef enum RowState
{
	ROW_COMMITTED,
	ROW_ABORTED,
	ROW_UNDECIDED
} RowState;

/* Its index is on (partition, last_offset). */
typedef IndexedTable OpenSegment;

extern char *segment_table_name(int64 id);
extern Oid	 segment_table_oid(int64 id); /* InvalidOid if it is gone */

/*
 * Makes an empty table and returns its id.  It is not yet in the catalog.
 * InvalidOid stands for the database's tablespace.
 */
extern int64 segment_create_table(Oid tablespace);
extern void	 segment_drop_table(int64 id); /* if it exists */

/*
 * Locks the heap, then the index.  Raises 55000 while a restore is loading
 * the segment, and 40001 if it is gone.  Closing with NoLock keeps the locks.
 */
extern OpenSegment segment_open(const Topic *topic, Segment *segment, LOCKMODE mode);
extern void		   segment_close(OpenSegment open, LOCKMODE mode);

/* As segment_open, but returns false for those errors and for a busy lock. */
extern bool segment_try_open(Segment *segment, LOCKMODE mode, OpenSegment *open);

/* Forming the tuple copies the batch, so it is done before any lock. */
extern HeapTuple segment_form_tuple(OpenSegment open, const Batch *batch, bool has_watermark);
extern void		 segment_insert(OpenSegment open, HeapTuple tuple, const SegmentRow *row,
								const Batch *batch);

/* Walks one partition's rows in one segment, passing over aborted ones. */
typedef struct SegmentScan
{
	OpenSegment		open;
	Snapshot		snapshot;
	IndexScanDesc	index_scan;
	TupleTableSlot *slot;
	int				partition;
	ScanDirection	direction;
	int64			aborted_rows; /* that it passed over */

	/* Optional, and set after segment_scan_begin. */
	TransactionId		 known_committed;
	BufferAccessStrategy strategy;

	/* The current row. */
	SegmentRow	  row;
	RowState	  state;
	TransactionId xmin;
} SegmentScan;

/* With a NULL snapshot, every row that has not aborted counts as undecided. */
extern void segment_scan_begin(SegmentScan *scan, OpenSegment open, Snapshot snapshot);

/* Forward over last_offset >= offset, or backward over last_offset <= offset. */
extern void segment_scan_seek(SegmentScan *scan, int partition, int64 offset,
							  ScanDirection direction);
extern void segment_scan_range(SegmentScan *scan, int partition, int64 lowest, int64 highest,
							   ScanDirection direction);
extern bool segment_scan_next(SegmentScan *scan);

/*
 * The current row's batch in two steps, each of which returns NULL or what is
 * wrong.  The second needs a committed row, and verifies the checksum.  Records
 * that are in chunks go to "room", or to the current memory context if that is
 * NULL; others are valid until the scan moves.
 */
extern const char *segment_scan_header(const SegmentScan *scan, Batch *batch);
extern const char *segment_scan_records(const SegmentScan *scan, Batch *batch, char *room);

extern Bytes segment_scan_bytes(const SegmentScan *scan); /* the batch column as it is */
extern void	 segment_scan_end(SegmentScan *scan);

/* The index of the last segment that starts at or before the offset, or 0. */
extern int layout_find_segment(const Layout *layout, int partition, int64 offset);

static inline Segment *
layout_active_segment(const Layout *layout)
{
	return &layout->segments[layout->nsegments - 1];
}

/* One past what the segment may hold; PG_INT64_MAX for the active one. */
static inline int64
layout_segment_end(const Layout *layout, int segment, int partition)
{
	if (segment + 1 == layout->nsegments)
		return PG_INT64_MAX;
	return layout->segments[segment + 1].start_offsets[partition];
}

#endif
