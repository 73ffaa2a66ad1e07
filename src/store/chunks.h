/*
 * chunks.h
 *	  The rows that hold the records of a batch too large for a page.
 */
#ifndef TOPICS_CHUNKS_H
#define TOPICS_CHUNKS_H

#include "store/segment.h"

/* The "partition" of a chunk, from its batch's, and the other way round. */
static inline int
chunk_partition(int partition)
{
	return -1 - partition;
}

/* Before the batch's own row, and under the same lock. */
extern void chunks_insert(OpenSegment open, const SegmentRow *row, Bytes records);

/* Of the scan's current row, which is committed.  Returns NULL, or what is wrong. */
extern const char *chunks_read(const SegmentScan *owner, char *records, int32 length);

#endif
