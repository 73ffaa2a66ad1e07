/*
 * cursor.c
 *	  The one cursor store: the next offset to read, per partition and lane.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "group/cache.h"
#include "group/cursor.h"
#include "log/upkeep.h"

enum
{
	CURSOR_GROUP_ID,
	CURSOR_PARTITION,
	CURSOR_LANE,
	CURSOR_VERSION,
	CURSOR_NEXT_OFFSET,
	CURSOR_SERVED_AT,
	CURSOR_DELIVERED_TO,
	CURSOR_SUSPECT_OFFSET,
	CURSOR_ATTEMPTS,
	CURSOR_MEMBER_ID,
	CURSOR_LEASE,
	CURSOR_RETRY_AT,
	CURSOR_LAST_ERROR,
	CURSOR_DONE,
	CURSOR_METADATA,
	CURSOR_COLUMNS
};

/* In the next_offset column, for a cursor that a Kafka client has deleted. */
#define UNSET_OFFSET (-1)

static CatalogTable cursor_table = {"cursor", CURSOR_COLUMNS};

CursorStore *
cursors_open(const Topic *topic, const ConsumerGroup *group, bool for_writing)
{
	CursorStore *store = palloc0(sizeof(CursorStore));

	store->group = group;
	store->cache = group_cache(group);
	store->for_writing = for_writing;
	upkeep_note_read(topic);
	return store;
}

void
cursors_close(CursorStore *store)
{
	if (store->versions != NULL)
		versions_close(store->versions);
	pfree(store);
}

/* Opened on demand, as an idle consumer never gets this far. */
static VersionStore *
cursor_versions(CursorStore *store)
{
	if (store->versions == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(store));

		store->versions =
			versions_open(&cursor_table, store->for_writing ? RowExclusiveLock : AccessShareLock);
		MemoryContextSwitchTo(caller);
	}
	return store->versions;
}

static int
lane_slot(const CursorStore *store, int partition, int lane)
{
	return partition * store->group->lanes + lane;
}

static void
remember(CursorStore *store, const Cursor *cursor)
{
	*known_lane(store->cache, lane_slot(store, cursor->partition, cursor->lane)) =
		(KnownLane){cursor->info.version, cursor->next_offset, cursor->served_at};
}

static char *
optional_string(const TupleTableSlot *row, int column)
{
	return row->tts_isnull[column] ? NULL : TextDatumGetCString(row->tts_values[column]);
}

void
cursor_read(CursorStore *store, int partition, int lane, Cursor *cursor)
{
	VersionStore *versions = cursor_versions(store);
	Datum  key[] = {Int32GetDatum(store->group->id), Int32GetDatum(partition), Int32GetDatum(lane)};
	int64  at_least = known_lane(store->cache, lane_slot(store, partition, lane))->version;
	Datum *values;

	*cursor = (Cursor){.partition = partition, .lane = lane, .unset = true};
	if (!versions_find(versions, key, at_least, &cursor->info))
		return;

	values = versions->row->tts_values;
	cursor->unset = DatumGetInt64(values[CURSOR_NEXT_OFFSET]) == UNSET_OFFSET;
	cursor->next_offset = Max(DatumGetInt64(values[CURSOR_NEXT_OFFSET]), 0);
	cursor->served_at = DatumGetTimestampTz(values[CURSOR_SERVED_AT]);
	cursor->delivered_to = DatumGetInt64(values[CURSOR_DELIVERED_TO]);
	cursor->suspect_offset = DatumGetInt64(values[CURSOR_SUSPECT_OFFSET]);
	cursor->attempts = DatumGetInt32(values[CURSOR_ATTEMPTS]);
	cursor->member_id = DatumGetInt32(values[CURSOR_MEMBER_ID]);
	cursor->lease = DatumGetInt32(values[CURSOR_LEASE]);
	if (!versions->row->tts_isnull[CURSOR_RETRY_AT])
		cursor->retry_at = DatumGetTimestampTz(values[CURSOR_RETRY_AT]);
	if (!versions->row->tts_isnull[CURSOR_DONE])
		cursor->done = ranges_from_datum(values[CURSOR_DONE]);
	cursor->last_error = optional_string(versions->row, CURSOR_LAST_ERROR);
	cursor->metadata = optional_string(versions->row, CURSOR_METADATA);
	remember(store, cursor);
}

bool
cursor_is_visible(const Cursor *cursor, Snapshot snapshot)
{
	return cursor->info.version == 0 || !XidInMVCCSnapshot(cursor->info.xmin, snapshot) ||
		   TransactionIdIsCurrentTransactionId(cursor->info.xmin);
}

void
cursor_unlock(CursorStore *store, const Cursor *cursor)
{
	object_unlock(LOCK_LANE, store->group->id, lane_slot(store, cursor->partition, cursor->lane),
				  ExclusiveLock);
}

bool
cursor_lock(CursorStore *store, int partition, int lane, bool wait, Cursor *cursor)
{
	for (;;)
	{
		if (!object_lock(LOCK_LANE, store->group->id, lane_slot(store, partition, lane),
						 ExclusiveLock, wait))
			return false;
		cursor_read(store, partition, lane, cursor);
		if (!TransactionIdIsValid(cursor->info.busy))
			break;
		cursor_unlock(store, cursor);
		if (!wait)
			return false;
		XactLockTableWait(cursor->info.busy, NULL, NULL, XLTW_None);
	}

	if (IsolationUsesXactSnapshot() && !cursor_is_visible(cursor, GetTransactionSnapshot()))
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("could not serialize access due to a concurrent move of group \"%s\"",
						store->group->name),
				 errhint("Retry the transaction.")));
	return true;
}

void
cursor_write(CursorStore *store, Cursor *cursor)
{
	Datum values[CURSOR_COLUMNS];
	bool  nulls[CURSOR_COLUMNS] = {false};

	cursor->unset &= cursor->next_offset == 0;
	values[CURSOR_GROUP_ID] = Int32GetDatum(store->group->id);
	values[CURSOR_PARTITION] = Int32GetDatum(cursor->partition);
	values[CURSOR_LANE] = Int32GetDatum(cursor->lane);
	values[CURSOR_VERSION] = Int64GetDatum(++cursor->info.version);
	values[CURSOR_NEXT_OFFSET] = Int64GetDatum(cursor->unset ? UNSET_OFFSET : cursor->next_offset);
	values[CURSOR_SERVED_AT] = TimestampTzGetDatum(cursor->served_at);
	values[CURSOR_DELIVERED_TO] = Int64GetDatum(cursor->delivered_to);
	values[CURSOR_SUSPECT_OFFSET] = Int64GetDatum(cursor->suspect_offset);
	values[CURSOR_ATTEMPTS] = Int32GetDatum(cursor->attempts);
	values[CURSOR_MEMBER_ID] = Int32GetDatum(cursor->member_id);
	values[CURSOR_LEASE] = Int32GetDatum(cursor->lease);
	values[CURSOR_RETRY_AT] = TimestampTzGetDatum(cursor->retry_at);
	nulls[CURSOR_RETRY_AT] = cursor->retry_at == 0;
	nulls[CURSOR_LAST_ERROR] = cursor->last_error == NULL;
	if (cursor->last_error != NULL)
		values[CURSOR_LAST_ERROR] = CStringGetTextDatum(cursor->last_error);
	nulls[CURSOR_DONE] = cursor->done.count == 0;
	if (cursor->done.count > 0)
		values[CURSOR_DONE] = ranges_to_datum(&cursor->done);
	nulls[CURSOR_METADATA] = cursor->metadata == NULL;
	if (cursor->metadata != NULL)
		values[CURSOR_METADATA] = CStringGetTextDatum(cursor->metadata);

	group_state_changed();
	versions_append(cursor_versions(store), values, nulls);
	upkeep_note_version();
	remember(store, cursor);
	cursor_unlock(store, cursor);
}

void
cursor_write_served(CursorStore *store, Cursor *cursor)
{
	cursor->served_at = Max(GetCurrentTimestamp(), cursor->served_at);
	cursor_write(store, cursor);
}

static void
clear_suspect(Cursor *cursor)
{
	cursor->attempts = 0;
	cursor->retry_at = 0;
	cursor->last_error = NULL;
}

bool
cursor_is_done(const CursorStore *store, const Cursor *cursor, int64 offset)
{
	return offset < cursor->next_offset ||
		   ranges_cover(&cursor->done, store->group->lanes, cursor->lane, offset);
}

void
cursor_advance(const CursorStore *store, Cursor *cursor, int64 offset)
{
	cursor->next_offset = ranges_advance(&cursor->done, store->group->lanes, cursor->lane,
										 Max(offset, cursor->next_offset));
	if (cursor_is_done(store, cursor, cursor->suspect_offset))
		clear_suspect(cursor);
}

void
cursor_mark_done(const CursorStore *store, Cursor *cursor, int64 from, int64 end)
{
	ranges_add(&cursor->done, (DoneRange){store->group->lanes, cursor->lane, from, end});
	cursor_advance(store, cursor, cursor->next_offset);
}

void
cursor_revoke(Cursor *cursor)
{
	cursor->member_id = NO_MEMBER;
	cursor->lease = (int32) ((uint32) cursor->lease + 1);
}

void
cursor_reset(Cursor *cursor, int64 offset)
{
	cursor->unset = offset == UNSET_OFFSET;
	cursor->next_offset = Max(offset, 0);
	cursor->delivered_to = 0;
	cursor->done = (DoneRanges){0};
	clear_suspect(cursor);
	cursor_revoke(cursor);
}

int64
cursors_committed_offset(CursorStore *store, int partition, char **metadata)
{
	int64 least = PG_INT64_MAX;
	bool  unset = true;

	for (int lane = 0; lane < store->group->lanes; lane++)
	{
		Cursor cursor;

		cursor_read(store, partition, lane, &cursor);
		least = Min(least, cursor.next_offset);
		unset &= cursor.unset;
		if (lane == 0 && metadata != NULL)
			*metadata = cursor.metadata;
	}
	return unset ? -1 : least;
}

bool
cursors_are_past(CursorStore *store, int partition, int64 offset)
{
	for (int lane = 0; lane < store->group->lanes; lane++)
	{
		Cursor cursor;

		cursor_read(store, partition, lane, &cursor);
		if (cursor.next_offset > Max(offset, 0))
			return true;
	}
	return false;
}

/* Other backends' caches take a cursor never to move back within a generation. */
static bool
start_generation(CursorStore *store, const Topic *topic, bool wait)
{
	ConsumerGroup *group;

	if (!group_lock(topic, store->group->name, ExclusiveLock, wait))
		return false;
	group = group_find_locked(topic, store->group->name);
	group->generation++;
	group_update(group);
	store->group = group;
	store->cache = group_cache(group);
	store->may_move_back = true;
	return true;
}

bool
cursors_set_offset(CursorStore *store, const Topic *topic, int partition, int64 offset,
				   const char *metadata, bool wait)
{
	int		lanes = store->group->lanes;
	Cursor *cursors = palloc(sizeof(Cursor) * lanes);
	bool	moves_back = false;
	int		locked = 0;

	while (locked < lanes && cursor_lock(store, partition, locked, wait, &cursors[locked]))
		moves_back |= cursors[locked++].next_offset > Max(offset, 0);

	if (locked < lanes ||
		(moves_back && !store->may_move_back && !start_generation(store, topic, wait)))
	{
		while (locked > 0)
			cursor_unlock(store, &cursors[--locked]);
		return false;
	}

	for (int lane = 0; lane < lanes; lane++)
	{
		cursor_reset(&cursors[lane], offset);
		cursors[lane].metadata = (char *) metadata;
		cursor_write(store, &cursors[lane]);
	}
	pfree(cursors);
	return true;
}
