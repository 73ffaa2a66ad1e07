/*
 * read_ahead.h
 *	  Reading a partition once for all the lanes that a caller holds.
 */
#ifndef TOPICS_READ_AHEAD_H
#define TOPICS_READ_AHEAD_H

#include "group/position_store.h"
#include "read/reader.h"

typedef struct ReadAhead ReadAhead;

typedef enum LaneStep
{
	LANE_RECORD,
	LANE_END,  /* of what can be read now */
	LANE_PAUSE /* other lanes should take their records first; never before the first record */
} LaneStep;

/*
 * "ours" says for each slot whether the scan may come to it, and "partitions" is how many
 * have such a slot.  The caller's reader is not read from.  It is only told how far we are.
 */
extern ReadAhead *read_ahead_open(PositionStore *store, Reader *reader, const bool *ours,
								  int partitions);
extern void		  read_ahead_close(ReadAhead *ahead);

/* Starts on the lane's records in the range that the caller's reader has just been given. */
extern void read_ahead_begin_lane(ReadAhead *ahead, const LanePosition *position);

/* The next record that the lane wants.  Its bytes are valid until the next call. */
extern LaneStep read_ahead_next(ReadAhead *ahead, Record *record);

/* One past the last of those. */
extern int64 read_ahead_taken_to(const ReadAhead *ahead);

#endif
