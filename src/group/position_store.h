/*
 * position_store.h
 *	  The one position store: the next offset to read, per partition and lane.
 *
 * A lane belongs to the transaction that has appended an uncommitted version
 * of its position.  The lane's lock covers only the step from reading the
 * position to appending, so a transaction can hold any number of lanes.
 */
#ifndef TOPICS_POSITION_STORE_H
#define TOPICS_POSITION_STORE_H

#include "group/delays.h"
#include "group/done_store.h"
#include "group/group.h"
#include "meta/versions.h"

typedef struct LanePosition
{
	int			partition;
	int			lane;
	VersionInfo info; /* version 0: never written, so at offset 0 */
	int64		next_offset;
	TimestampTz served_at;
	int64		delivered_to;
	int64		suspect_offset;
	int32		attempts; /* 0 if there is no suspect */
	int32		member_id;
	int32		lease;
	TimestampTz retry_at; /* 0 unless nacked since the last delivery */
	char	   *last_error;
	DoneRanges	done;
	char	   *metadata;
	bool		unset; /* no offset is committed; next_offset is 0 */

	/* These are 0 or empty where they do not apply. */
	int64		 untried_from;	  /* delivered records from here on came behind a nacked one */
	TimestampTz	 last_attempt_at; /* since when the suspect's last attempt awaits an answer */
	Delays		 delays;
	int64		 dead_letters; /* how many this lane has ever sent */
	StoredRanges done_rows;
} LanePosition;

typedef struct PositionStore
{
	const ConsumerGroup *group;
	VersionStore		*versions;
	struct GroupCache	*cache;
	bool				 for_writing;
	bool				 may_move_back;	   /* we have started a new generation */
	bool				 skips_done_table; /* "done" is read without the ranges of done_store.c */
} PositionStore;

extern PositionStore *positions_open(const Topic *topic, const ConsumerGroup *group,
									 bool for_writing);
extern void			  positions_close(PositionStore *store);

/* The newest version that is committed or ours; takes no lock. */
extern void position_read(PositionStore *store, int partition, int lane, LanePosition *position);

/*
 * Locks the lane and reads its position.  If another transaction has the lane,
 * waits for it or returns false.  Raises 40001 if the position is newer than a
 * REPEATABLE READ snapshot.  Follow it with position_write or position_unlock.
 */
extern bool position_lock(PositionStore *store, int partition, int lane, bool wait,
						  LanePosition *position);
extern void position_write(PositionStore *store, LanePosition *position);
extern void position_unlock(PositionStore *store, const LanePosition *position);

/* As position_write, and sends the lane to the back of the queue. */
extern void position_write_served(PositionStore *store, LanePosition *position);

/* Moves the position up to the offset, then over what is done after it. */
extern void position_advance(const PositionStore *store, LanePosition *position, int64 offset);

/* Records that the lane's records in [from, end) are done. */
extern void position_mark_done(const PositionStore *store, LanePosition *position, int64 from,
							   int64 end);
extern bool position_is_done(const PositionStore *store, const LanePosition *position,
							 int64 offset);

/* Makes the receipts given out so far useless. */
extern void position_revoke(LanePosition *position);

/* Puts it at an offset, with nothing delivered, done or failed. */
extern void position_reset(LanePosition *position, int64 offset);

/* Whether the snapshot sees the version that was read. */
extern bool position_is_visible(const LanePosition *position, Snapshot snapshot);

/* Whether putting the partition at the offset would move a lane back. */
extern bool positions_are_past(PositionStore *store, int partition, int64 offset);

/* The least of a partition's lanes, or -1 if none was ever written. */
extern int64 positions_committed_offset(PositionStore *store, int partition, char **metadata);

/*
 * Puts all of a partition's lanes at an offset and voids their receipts; -1
 * leaves it without a committed offset.  Returns false, having changed
 * nothing, if it would have to wait and !wait.  It takes ExclusiveLock on the
 * group to move back.
 */
extern bool positions_set_offset(PositionStore *store, const Topic *topic, int partition,
								 int64 offset, const char *metadata, bool wait);

#endif
