/*
 * cursor.h
 *	  The one cursor store: the next offset to read, per partition and lane.
 *
 * A lane belongs to the transaction that has appended an uncommitted version
 * of its cursor.  The lane's lock covers only the step from reading the
 * cursor to appending, so a transaction can hold any number of lanes.
 */
#ifndef TOPICS_CURSOR_H
#define TOPICS_CURSOR_H

#include "catalog/versions.h"
#include "group/group.h"
#include "group/ranges.h"

typedef struct Cursor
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
} Cursor;

typedef struct CursorStore
{
	const ConsumerGroup *group;
	VersionStore		*versions;
	struct GroupCache	*cache;
	bool				 for_writing;
	bool				 may_move_back; /* we have started a new generation */
} CursorStore;

extern CursorStore *cursors_open(const Topic *topic, const ConsumerGroup *group, bool for_writing);
extern void			cursors_close(CursorStore *store);

/* The newest version that is committed or ours; takes no lock. */
extern void cursor_read(CursorStore *store, int partition, int lane, Cursor *cursor);

/*
 * Locks the lane and reads its cursor.  If another transaction has the lane,
 * waits for it or returns false.  Raises 40001 if the cursor is newer than a
 * REPEATABLE READ snapshot.  Follow it with cursor_write or cursor_unlock.
 */
extern bool cursor_lock(CursorStore *store, int partition, int lane, bool wait, Cursor *cursor);
extern void cursor_write(CursorStore *store, Cursor *cursor);
extern void cursor_unlock(CursorStore *store, const Cursor *cursor);

/* As cursor_write, and sends the lane to the back of the queue. */
extern void cursor_write_served(CursorStore *store, Cursor *cursor);

/* Moves the cursor up to the offset, then over what is done after it. */
extern void cursor_advance(const CursorStore *store, Cursor *cursor, int64 offset);

/* Records that the lane's records in [from, end) are done. */
extern void cursor_mark_done(const CursorStore *store, Cursor *cursor, int64 from, int64 end);
extern bool cursor_is_done(const CursorStore *store, const Cursor *cursor, int64 offset);

/* Makes the receipts given out so far useless. */
extern void cursor_revoke(Cursor *cursor);

/* Puts it at an offset, with nothing delivered, done or failed. */
extern void cursor_reset(Cursor *cursor, int64 offset);

/* Whether the snapshot sees the version that was read. */
extern bool cursor_is_visible(const Cursor *cursor, Snapshot snapshot);

/* Whether putting the partition at the offset would move a lane back. */
extern bool cursors_are_past(CursorStore *store, int partition, int64 offset);

/* The least of a partition's lanes, or -1 if none was ever written. */
extern int64 cursors_committed_offset(CursorStore *store, int partition, char **metadata);

/*
 * Puts all of a partition's lanes at an offset and voids their receipts; -1
 * leaves it without a committed offset.  Returns false, having changed
 * nothing, if it would have to wait and !wait.  It takes ExclusiveLock on the
 * group to move back.
 */
extern bool cursors_set_offset(CursorStore *store, const Topic *topic, int partition, int64 offset,
							   const char *metadata, bool wait);

#endif
