/*
 * lanes.h
 *	  Visiting the lanes that have something to read: the heart of consume,
 *	  poll and wait.
 */
#ifndef TOPICS_LANES_H
#define TOPICS_LANES_H

#include "lib/binaryheap.h"

#include "group/cursor.h"
#include "group/roster.h"
#include "log/reader.h"
#include "log/wakeup.h"

typedef struct LaneWalk
{
	const Topic			*topic;
	const ConsumerGroup *group;
	CursorStore			*store;
	TimestampTz			 now;

	/* The current lane. */
	Cursor	cursor;
	Reader *reader;
	bool	out_of_range; /* it was, when found */

	/* Of the lanes passed over: when to look at them again. */
	bool		blocked; /* soon, as no wake-up will come */
	TimestampTz ready_at;

	/* Private. */
	Snapshot	snapshot;
	bool		locking;
	binaryheap *queue;
	List	   *held;	  /* lanes that stopped at a resize */
	bool		advanced; /* some cursor, since those were last tried */
	int64		found_at; /* the cursor's offset as it was read */
	int64		limit;
} LaneWalk;

/*
 * Starts on the member's lanes; for NO_MEMBER, on those that no live member
 * owns.  Without "locking" it only looks, and no lane needs finishing.
 */
extern void lanes_begin(LaneWalk *walk, const Topic *topic, const ConsumerGroup *group,
						const Roster *roster, int32 member_id, Snapshot snapshot, bool locking);

/* Locks the next lane, longest unserved first, and puts the reader at its cursor. */
extern bool lanes_next(LaneWalk *walk);

/* The lane's next record that is not done. */
extern bool lane_next_record(LaneWalk *walk, Record *record);

/* Moves the cursor over all that the reader has passed, writes it and unlocks. */
extern void lane_finish(LaneWalk *walk);

extern void lanes_end(LaneWalk *walk);

/* For a waiting call whose walk found nothing. */
extern LookResult lanes_outlook(const LaneWalk *walk, TimestampTz *look_again_at);

/* Whether the record belongs to the lane, and is not done. */
static inline bool
lane_wants(const Cursor *cursor, int lanes, const Record *record)
{
	return (lanes == 1 || record_lane(record, lanes) == cursor->lane) &&
		   record->offset >= cursor->next_offset &&
		   (cursor->done.count == 0 || !ranges_contain(&cursor->done, record));
}

#endif
