/*
 * out_of_range.h
 *	  Applying a group's out_of_range policy to a lane.
 */
#ifndef TOPICS_OUT_OF_RANGE_H
#define TOPICS_OUT_OF_RANGE_H

#include "group/position_store.h"
#include "read/reader.h"

/*
 * Raises TP002, or moves the locked position and counts that in it.  The caller
 * writes the position.  This ends the reader's range.
 */
extern void out_of_range_reset(PositionStore *store, Reader *reader, LanePosition *position,
							   bool warn);

#endif
