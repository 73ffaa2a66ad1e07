/*
 * chunks.h
 *	  The rows that hold the records of a batch too large for a page.
 */
#ifndef TOPICS_CHUNKS_H
#define TOPICS_CHUNKS_H

#include "store/segment_scan.h"

/* Turns a batch's partition into what its chunks have in that column, and back. */
static inline int
chunk_partition(int partition)
{
	return -1 - partition;
}

/* Call it just before inserting the batch's own row, under the same lock. */
extern void chunks_insert(OpenSegment open, const SegmentRow *row, Bytes records, bool compress);

/* Reads the records of the scan's current row.  Returns NULL, or what is wrong. */
extern const char *chunks_read(const SegmentScan *owner, char *records, int32 length);

#endif
