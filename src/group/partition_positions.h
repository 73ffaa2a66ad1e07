/*
 * partition_positions.h
 *	  Reading and setting the positions of all of a partition's lanes at once.
 */
#ifndef TOPICS_PARTITION_POSITIONS_H
#define TOPICS_PARTITION_POSITIONS_H

#include "group/position_store.h"

/* Whether putting the partition at the offset could undo something that a lane has done. */
extern bool positions_are_past(PositionStore *store, int partition, int64 offset);

/* The group is done with all of the partition's records below this offset. */
extern int64 positions_next_offset(PositionStore *store, int partition);

/* The same as a Kafka client sees it: -1 if none is committed, and maybe beyond the log's end. */
extern int64 positions_committed_offset(PositionStore *store, int partition, char **metadata);

/*
 * Resets all of a partition's lanes to "target", and voids their receipts.
 * Returns false, having changed nothing, if it would have to wait and !wait.  It
 * takes ExclusiveLock on the group to move back.
 */
extern bool positions_move(PositionStore *store, const Topic *topic, int partition,
						   const LanePosition *target, bool wait);

/*
 * The same for any offset that a Kafka client commits.  -1 leaves the partition
 * without one, and one beyond the log's end leaves it out of range.
 */
extern bool positions_set_offset(PositionStore *store, const Topic *topic, int partition,
								 int64 offset, const char *metadata, bool wait);

/* No position may be put beyond this, or it would skip records that are yet to come. */
extern int64 latest_high_watermark(const Topic *topic, int partition);

#endif
