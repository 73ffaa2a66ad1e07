/*
 * retention.h
 *	  Removing a topic's oldest records.
 *
 * Age is counted by the server's clock from when a record was written, never
 * from the timestamp that its producer gave it.
 */
#ifndef TOPICS_RETENTION_H
#define TOPICS_RETENTION_H

#include "maintenance/segment_state.h"

/* As a "before_offset": everything that can be read. */
#define UP_TO_HIGH_WATERMARK (-1)

/*
 * Moves a partition's start offset forward and returns it.  Raises TP002 for
 * an offset past the high watermark.  The topic is open for TOPIC_ADMIN.
 */
extern int64 delete_records(const Topic *topic, int partition, int64 before_offset);

typedef struct Expiry
{
	int			 segments;		/* to detach, from the oldest */
	const int64 *start_offsets; /* to move to; NULL if there is nothing to do */

	/* When there is nothing to do: what would change that. */
	TimestampTz due_at;
	int64		due_after_bytes;
} Expiry;

extern Expiry expiry_plan(Task *task, const SegmentStates *states);

/* These need ShareUpdateExclusiveLock on the topic's table, and segment states that still hold. */
extern void expiry_apply(const SegmentStates *states, const Expiry *expiry);
extern void mark_store(const SegmentStates *states, const int64 *offsets, TimestampTz written_at);

/* Only a sealed segment can be dropped, so this one should be rolled. */
extern bool active_is_mostly_deleted(const SegmentStates *states);

/*
 * A segment's records count as written when it was sealed, which for an idle
 * topic can be much too late.  A mark says how far the log had got earlier.
 * Returns the offsets for a new mark, or NULL if the last one still holds.
 */
extern int64 *mark_plan(const SegmentStates *states);

#endif
