/*
 * resize_barrier.h
 *	  Keeping each key's order across a resize.
 */
#ifndef TOPICS_RESIZE_BARRIER_H
#define TOPICS_RESIZE_BARRIER_H

#include "nodes/bitmapset.h"

#include "group/position_store.h"
#include "read/reader.h"

/*
 * The offset at which the lane must wait for other partitions, or END_OF_LOG.
 * The partition is as the position has it.  This ends the reader's range.
 */
extern int64 barrier_limit(PositionStore *store, Reader *reader, int partition, int lane);

/* Adds to the set the partitions whose older records hold the lane at its limit. */
extern Bitmapset *barrier_waiting_for(PositionStore *store, Reader *reader, int partition, int lane,
									  Bitmapset *partitions);

/* Forgets which gates were shut.  Call it before using those two, and after moving a position. */
extern void barrier_recheck(void);

#endif
