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

#include "utils/hsearch.h"

#include "group/delays.h"
#include "group/done_store.h"
#include "group/filter.h"
#include "group/group.h"
#include "meta/versions.h"

/* The moves that the group's out_of_range policy has made.  These only rise. */
typedef struct PositionResets
{
	int64		count;
	int64		skipped; /* the lane's share of the offsets that they passed over */
	TimestampTz last_at; /* or 0 */
} PositionResets;

typedef struct LanePosition
{
	int			partition;
	int			lane;
	VersionInfo info; /* version 0: never written, so at offset 0 */
	int64		next_offset;
	TimestampTz served_at;
	int64		delivered_to;	/* one past the last record handed to a member */
	int64		suspect_offset; /* the record whose attempts are counted */
	int32		attempts;		/* 0 if there is no suspect */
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

	/*
	 * An offset that a Kafka client committed beyond the log's end, or 0.  If it
	 * is set, next_offset is where the log ended then.
	 */
	int64		   beyond_end;
	PositionResets resets;
	RecordFilter  *filter; /* the group's, or NULL; not stored */
} LanePosition;

/*
 * A lane has a second position, for the records that redrive gave back to it.  It
 * is kept under a partition number that no topic has, and is otherwise like any other.
 */
static inline int
redriven_partition(int partition)
{
	return partition + MAX_PARTITIONS;
}

static inline int
real_partition(int partition)
{
	return partition % MAX_PARTITIONS;
}

static inline bool
position_is_redriven(const LanePosition *position)
{
	return position->partition >= MAX_PARTITIONS;
}

typedef struct PositionStore
{
	const ConsumerGroup *group;
	VersionStore		*versions;
	struct GroupCache	*cache;
	bool				 for_writing;
	bool				 may_move_back;	   /* we have started a new generation */
	bool				 skips_done_table; /* "done" is read without the ranges of done_store.c */
	HTAB				*dry_run;		   /* if not NULL, positions are written here alone */
} PositionStore;

extern PositionStore *positions_open(const Topic *topic, const ConsumerGroup *group,
									 bool for_writing);
extern void			  positions_close(PositionStore *store);

/* A store that takes no lock and changes no row, but reads back what was written to it. */
extern PositionStore *positions_open_dry_run(const ConsumerGroup *group);

/* The newest version that is committed or ours; takes no lock. */
extern void position_read(PositionStore *store, int partition, int lane, LanePosition *position);

/* The same, but gives the second position while the lane has redriven records. */
extern void position_read_current(PositionStore *store, int partition, int lane,
								  LanePosition *position);

/* For a second position: whether it has records left. */
extern bool position_has_redriven(const PositionStore *store, const LanePosition *position);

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

/* Records that the lane's records in [from, end) are done.  The second also advances. */
extern void position_add_done(const PositionStore *store, LanePosition *position, int64 from,
							  int64 end);
extern void position_mark_done(const PositionStore *store, LanePosition *position, int64 from,
							   int64 end);
extern bool position_is_done(const PositionStore *store, const LanePosition *position,
							 int64 offset);

/*
 * If the record was nacked with a delay that still runs, the lane is to wait for
 * it.  It must be the lane's first record that is not done.
 */
extern bool position_wait_if_delayed(LanePosition *position, int64 offset);

/* Makes the receipts given out so far useless. */
extern void position_revoke(LanePosition *position);

/*
 * Gives it the offset, done ranges, metadata and beyond_end of "target", with
 * nothing delivered or failed.  A consumer's commit also sets served_at there.
 */
extern void position_reset(const PositionStore *store, LanePosition *position,
						   const LanePosition *target);

/* For a position that turns out to lie beyond "end", where its partition ends. */
extern void position_mark_beyond_end(PositionStore *store, LanePosition *position, int64 end);

/* Adds all that the lane has done to ranges that any lane can take over. */
extern void position_add_progress(const PositionStore *store, const LanePosition *position,
								  DoneRanges *done);

/* Whether the snapshot sees the version that was read. */
extern bool position_is_visible(const LanePosition *position, Snapshot snapshot);

/* Whether records were removed before the lane read them, or it was put beyond the log's end. */
static inline bool
position_is_out_of_range(const LanePosition *position, const Layout *layout)
{
	if (position_is_redriven(position))
		return false;
	return position->beyond_end != 0 ||
		   position->next_offset < layout->lost_below[position->partition];
}

/* Whether the record belongs to the lane, is not done, and passes the group's filter. */
static inline bool
lane_wants(const LanePosition *position, int lanes, const Record *record)
{
	return (lanes == 1 || record_lane(record, lanes) == position->lane) &&
		   record->offset >= position->next_offset &&
		   (position->done.count == 0 || !ranges_contain(&position->done, record)) &&
		   (position->filter == NULL || filter_passes(position->filter, record));
}

#endif
