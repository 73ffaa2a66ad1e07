/*
 * segment_state.h
 *	  What maintenance knows of a topic's segments.
 */
#ifndef TOPICS_SEGMENT_STATE_H
#define TOPICS_SEGMENT_STATE_H

#include "maintenance/task.h"
#include "read/reader.h"

typedef enum Packing
{
	PACKING_UNKNOWN,
	PACKING_DONE,
	PACKING_USELESS /* it would gain too little, or is damaged */
} Packing;

typedef struct SegmentState
{
	/* Sealed, with no undecided row.  Its content is final. */
	bool  settled;
	int64 bytes;

	/* The records below these offsets had all been written by this time. */
	TimestampTz marked_at; /* or 0 */
	int64	   *marked_offsets;

	TimestampTz compacted_at;	  /* or 0 */
	TimestampTz tombstones_since; /* when its newest tombstone was first compacted, or 0 */
	Packing		packing;
} SegmentState;

typedef struct SegmentStates
{
	const Topic	 *topic;
	Reader		 *reader;
	const Layout *layout;
	SegmentState *states; /* one for each of the layout's segments */
	int			  active; /* the index of the last */
	bool		  active_is_empty;
	int64		  bytes;
	TimestampTz	  now;
} SegmentStates;

/* As of a new snapshot. */
extern SegmentStates segment_states_open(const Topic *topic);
extern void			 segment_states_close(SegmentStates *states);

/* Settles the sealed segments that no open transaction has written to. */
extern void segment_states_settle(Task *task, const SegmentStates *states);

extern int64 segment_table_bytes(Oid relid);

#endif
