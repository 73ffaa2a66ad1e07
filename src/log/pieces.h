/*
 * pieces.h
 *	  The rows that hold the records of a batch too large for a page.
 */
#ifndef TOPICS_PIECES_H
#define TOPICS_PIECES_H

#include "log/segment.h"

/* The "partition" of a piece, from its batch's, and the other way round. */
static inline int
piece_partition(int partition)
{
	return -1 - partition;
}

/* Before the batch's own row, and under the same lock. */
extern void pieces_insert(OpenSegment open, const SegmentRow *row, Bytes records);

/* Of the scan's current row, which is committed.  Returns NULL, or what is wrong. */
extern const char *pieces_read(const SegmentScan *owner, char *records, int32 length);

#endif
