/*
 * lane_scan.h
 *	  Visiting the lanes that have something to read: the heart of consume,
 *	  poll and wait.
 */
#ifndef TOPICS_LANE_SCAN_H
#define TOPICS_LANE_SCAN_H

#include "lib/binaryheap.h"

#include "group/member_store.h"
#include "group/position_store.h"
#include "read/reader.h"
#include "read/wakeup.h"

typedef struct LaneScan
{
	const Topic			*topic;
	const ConsumerGroup *group;
	PositionStore		*store;
	TimestampTz			 now;

	/* The current lane. */
	LanePosition position;
	Reader		*reader;
	bool		 out_of_range; /* it was, when found */

	/* Of the lanes passed over: when to look at them again. */
	bool		blocked; /* soon, as no wake-up will come */
	TimestampTz ready_at;

	/* Private. */
	Snapshot	snapshot;
	bool		locking;
	binaryheap *queue;
	List	   *held;	  /* lanes that stopped at a resize */
	bool		advanced; /* some position, since those were last tried */
	int64		found_at; /* the position's offset as it was read */
	int64		limit;
} LaneScan;

/*
 * Starts on the member's lanes; for NO_MEMBER, on those that no live member
 * owns.  Without "locking" it only looks, and no lane needs finishing.
 */
extern void lanes_begin(LaneScan *scan, const Topic *topic, const ConsumerGroup *group,
						const MemberList *member_list, int32 member_id, Snapshot snapshot,
						bool locking);

/* Locks the next lane, longest unserved first, and puts the reader at its position. */
extern bool lanes_next(LaneScan *scan);

/* The lane's next record that is not done. */
extern bool lane_next_record(LaneScan *scan, Record *record);

/* Moves the position over all that the reader has passed, writes it and unlocks. */
extern void lane_finish(LaneScan *scan);

extern void lanes_end(LaneScan *scan);

/* For a waiting call whose walk found nothing. */
extern LookResult lanes_outlook(const LaneScan *scan, TimestampTz *look_again_at);

/* Whether the record belongs to the lane, and is not done. */
static inline bool
lane_wants(const LanePosition *position, int lanes, const Record *record)
{
	return (lanes == 1 || record_lane(record, lanes) == position->lane) &&
		   record->offset >= position->next_offset &&
		   (position->done.count == 0 || !ranges_contain(&position->done, record));
}

#endif
