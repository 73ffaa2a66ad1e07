/*
 * segment_scan.h
 *	  Scanning one partition's rows in a segment.
 */
#ifndef TOPICS_SEGMENT_SCAN_H
#define TOPICS_SEGMENT_SCAN_H

#include "store/segment.h"
#include "store/uncommitted_batch.h"
#include "util/bytes.h"

typedef enum RowState
{
	ROW_COMMITTED,
	ROW_ABORTED,
	ROW_UNDECIDED
} RowState;

/*
 * A scan passes over the rows of aborted transactions, and only counts them.
 * A batch of an open Kafka transaction is undecided.  One of an aborted Kafka
 * transaction keeps its offsets, so it is a committed row that reads as empty.
 */
typedef struct SegmentScan
{
	OpenSegment		open;
	Snapshot		snapshot;
	IndexScanDesc	index_scan;
	TupleTableSlot *slot;
	int				partition;
	ScanDirection	direction;
	int64			aborted_rows;

	/* The caller may set these after segment_scan_begin. */
	TransactionId		 known_committed; /* its rows need no check */
	BufferAccessStrategy strategy;
	int64				 segment_id; /* without it, Kafka's transactions are ignored */

	/* The current row. */
	SegmentRow	  row;
	RowState	  state;
	TransactionId xmin;
	BatchFate	  fate; /* once its inserter has committed */
} SegmentScan;

/* With a NULL snapshot, every row that has not aborted counts as undecided. */
extern void segment_scan_begin(SegmentScan *scan, OpenSegment open, Snapshot snapshot);

/* Goes forward over last_offset >= offset, or backward over last_offset <= offset. */
extern void segment_scan_seek(SegmentScan *scan, int partition, int64 offset,
							  ScanDirection direction);
extern void segment_scan_range(SegmentScan *scan, int partition, int64 lowest, int64 highest,
							   ScanDirection direction);
extern bool segment_scan_next(SegmentScan *scan);

extern SegmentRow segment_row_from_values(const Datum *values, const bool *nulls);

extern Bytes segment_scan_bytes(const SegmentScan *scan); /* the batch column as it is */
extern void	 segment_scan_end(SegmentScan *scan);

#endif
