/*
 * done_ranges.h
 *	  Lanes, and the records past a position that are already done.
 *
 * Acknowledgements come in any order, and a change in the number of lanes
 * leaves each old lane at its own offset.  Both are ranges of one lane's
 * records, so each range names its lane and how many there were.
 */
#ifndef TOPICS_DONE_RANGES_H
#define TOPICS_DONE_RANGES_H

#include "batch/batch.h"

/* The records at from <= offset < end that fall in "lane" when there are "lanes". */
typedef struct DoneRange
{
	int64 lanes;
	int64 lane;
	int64 from;
	int64 end;
} DoneRange;

/* Sorted and merged, except from ranges_add to the next ranges_merge or ranges_advance. */
typedef struct DoneRanges
{
	DoneRange *items;
	int		   count;
	int		   capacity;
} DoneRanges;

/* The record's lane in a group with that many lanes. */
extern int record_lane(const Record *record, int lanes);

extern void ranges_add(DoneRanges *done, DoneRange range);

/* Whether any range covers the record.  It needs the record's key. */
extern bool ranges_contain(const DoneRanges *done, const Record *record);

/* Whether a range of exactly this lane covers the offset. */
extern bool ranges_cover(const DoneRanges *done, int lanes, int lane, int64 offset);

/* Whether one range of the same lane covers all of this one. */
extern bool ranges_include(const DoneRanges *done, DoneRange range);

/* Sorts them, and joins those that touch. */
extern void ranges_merge(DoneRanges *done);

/* Moves a lane's position over what is done, and forgets ranges behind it. */
extern int64 ranges_advance(DoneRanges *done, int lanes, int lane, int64 next_offset);

extern Datum	  ranges_to_datum(const DoneRanges *done);
extern DoneRanges ranges_from_datum(Datum array);

#endif
