/*
 * done_store.h
 *	  A table for the done ranges that would make a lane's position too large.
 */
#ifndef TOPICS_DONE_STORE_H
#define TOPICS_DONE_STORE_H

#include "group/done_ranges.h"

/* What a position knows of its lane's rows in the table. */
typedef struct StoredRanges
{
	int32 group_id;
	int	  partition;
	int	  lanes;
	int	  lane;
	int64 from; /* where the first row starts; 0 if there is none */

	bool	   obsolete; /* the position was reset, so the rows must go */
	DoneRanges loaded;	 /* empty unless done_store_load was called */
} StoredRanges;

/* Adds the lane's rows to "done". */
extern void done_store_load(StoredRanges *stored, DoneRanges *done, int64 next_offset);

/* Whether one of the lane's rows covers the offset, without loading them all. */
extern bool done_store_covers(const StoredRanges *stored, int64 offset);

/*
 * Call under the lane's lock, just before writing its position.  Moves
 * *next_offset over the rows that it has reached, stores ranges if there are
 * many, and returns those that must be written in the position itself.
 */
extern DoneRanges done_store_save(StoredRanges *stored, const DoneRanges *done, int64 *next_offset);

#endif
