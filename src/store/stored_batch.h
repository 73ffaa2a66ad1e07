/*
 * stored_batch.h
 *	  Storing a batch in a segment, and reading it back.
 */
#ifndef TOPICS_STORED_BATCH_H
#define TOPICS_STORED_BATCH_H

#include "batch/batch.h"
#include "store/segment_scan.h"

/* A row's batch column, made in an empty buffer. */
extern Datum batch_column(const Batch *batch, StringInfo stored);

/* The caller holds the partition's lock, or fills a segment that nobody else sees yet. */
extern void segment_insert(OpenSegment open, const SegmentRow *row, const Batch *batch);

/*
 * These read the batch of the scan's current row, in two steps.  Each returns
 * NULL, or a phrase that says what is wrong.  The second needs a committed
 * row, and verifies the checksum.  It copies records that are in chunks to
 * "room", or to the current memory context if that is NULL.  Other records are
 * valid until the scan moves.
 */
extern const char *segment_scan_header(const SegmentScan *scan, Batch *batch);
extern const char *segment_scan_records(const SegmentScan *scan, Batch *batch, char *room);

#endif
