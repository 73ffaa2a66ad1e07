/*
 * lane_scan.h
 *	  Going through a group's lanes that have something to read, for consume,
 *	  peek, poll and wait.
 */
#ifndef TOPICS_LANE_SCAN_H
#define TOPICS_LANE_SCAN_H

#include "lib/binaryheap.h"
#include "nodes/bitmapset.h"

#include "group/member_store.h"
#include "group/position_store.h"
#include "group/read_ahead.h"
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
	int64		 resumed_at; /* one past the last record that this scan had of it, or 0 */

	/* When the lanes that were passed over may have become ready. */
	bool		blocked;  /* at any moment, and with no wake-up */
	TimestampTz ready_at; /* or at this time */

	/* The rest is private. */
	Snapshot	snapshot;
	bool		locking;
	binaryheap *queue;
	List	   *held;		  /* the lanes that stopped at a resize barrier */
	bool		advanced;	  /* a position has moved since those were last tried */
	Bitmapset  *warned;		  /* the partitions that were reported as out of range */
	bool		out_of_range; /* the current lane was, when its position was read */
	int64		found_at;	  /* that position's offset */
	int64		limit;		  /* where the resize barrier stops the current lane */
	int64		copied;		  /* bytes of the redriven records that have been returned */

	/* With several lanes to a partition. */
	ReadAhead *ahead;
	bool	  *ours;	   /* by slot: it was put in the queue */
	int		   partitions; /* that have such a slot */
	List	  *paused;	   /* the lanes that have made way for others, in that order */
	int		   resumed;	   /* how many of those have come again */
	bool	   made_way;   /* the current lane has */
} LaneScan;

/* Kafka clients commit positions on their own, so this refuses a group that they are using. */
extern const MemberList *read_sql_members(const Topic *topic, const ConsumerGroup *group);

/*
 * Starts on the member's lanes; for NO_MEMBER, on those that no live member
 * owns.  Without "locking" it only looks, and no lane needs finishing.
 */
extern void lanes_begin(LaneScan *scan, const Topic *topic, const ConsumerGroup *group,
						const MemberList *member_list, int32 member_id, Snapshot snapshot,
						bool locking);

/* The same as a locking scan for NO_MEMBER, but what it moves is forgotten at its end. */
extern void lanes_begin_dry_run(LaneScan *scan, const Topic *topic, const ConsumerGroup *group,
								const MemberList *member_list, Snapshot snapshot);

/*
 * Locks the next lane, longest unserved first, and puts the reader at its position.
 * A lane that has redriven records comes with its second position, until they are done.
 */
extern bool lanes_next(LaneScan *scan);

/*
 * The lane's next record that is not done, and that passes the group's filter.  After the
 * first, a lane may stop early to make way for others.  It then comes again, with resumed_at.
 */
extern bool lane_next_record(LaneScan *scan, Record *record);

/* For a scan that only looks: whether a locking one would have something to do in the lane. */
extern bool lane_has_work(LaneScan *scan);

/* Moves the position over all that the reader has passed, writes it and unlocks. */
extern void lane_finish(LaneScan *scan);

/* The same, but only up to an offset that the reader has reached. */
extern void lane_finish_at(LaneScan *scan, int64 offset);

extern void lanes_end(LaneScan *scan);

/* For a waiting call whose scan found nothing. */
extern LookResult lanes_outlook(const LaneScan *scan, TimestampTz *look_again_at);

#endif
