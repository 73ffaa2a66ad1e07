/*
 * barrier.h
 *	  Keeping each key's order across a resize.
 */
#ifndef TOPICS_BARRIER_H
#define TOPICS_BARRIER_H

#include "nodes/bitmapset.h"

#include "group/cursor.h"
#include "log/reader.h"

/*
 * The offset at which the lane must wait for other partitions, or END_OF_LOG.
 * This ends the reader's range.
 */
extern int64 barrier_limit(CursorStore *store, Reader *reader, int partition, int lane);

/* Adds to the set the partitions whose older records hold the lane at its limit. */
extern Bitmapset *barrier_waiting_for(CursorStore *store, Reader *reader, int partition, int lane,
									  Bitmapset *partitions);

/* Call before a series of questions, and after moving a cursor. */
extern void barrier_recheck(void);

#endif
