/*
 * position_store.c
 *	  The one position store: the next offset to read, per partition and lane.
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
#include "group/position_store.h"
#include "store/maintenance_request.h"

enum
{
	POSITION_GROUP_ID,
	POSITION_PARTITION,
	POSITION_LANE,
	POSITION_VERSION,
	POSITION_NEXT_OFFSET,
	POSITION_SERVED_AT,
	POSITION_DELIVERED_TO,
	POSITION_SUSPECT_OFFSET,
	POSITION_ATTEMPTS,
	POSITION_MEMBER_ID,
	POSITION_LEASE,
	POSITION_RETRY_AT,
	POSITION_LAST_ERROR,
	POSITION_DONE,
	POSITION_METADATA,
	POSITION_UNTRIED_FROM,
	POSITION_LAST_ATTEMPT_AT,
	POSITION_DELAYS,
	POSITION_DELAY_REASONS,
	POSITION_DEAD_LETTERS,
	POSITION_DONE_ROWS_FROM,
	POSITION_COLUMNS
};

/* In the next_offset column, for a position that a Kafka client has deleted. */
#define UNSET_OFFSET (-1)

static const CatalogColumn position_columns[] = {
	[POSITION_GROUP_ID] = {"group_id", INT4OID},
	[POSITION_PARTITION] = {"partition", INT4OID},
	[POSITION_LANE] = {"lane", INT4OID},
	[POSITION_VERSION] = {"version", INT8OID},
	[POSITION_NEXT_OFFSET] = {"next_offset", INT8OID},
	[POSITION_SERVED_AT] = {"served_at", TIMESTAMPTZOID},
	[POSITION_DELIVERED_TO] = {"delivered_to", INT8OID},
	[POSITION_SUSPECT_OFFSET] = {"suspect_offset", INT8OID},
	[POSITION_ATTEMPTS] = {"attempts", INT4OID},
	[POSITION_MEMBER_ID] = {"member_id", INT4OID},
	[POSITION_LEASE] = {"lease", INT4OID},
	[POSITION_RETRY_AT] = {"retry_at", TIMESTAMPTZOID},
	[POSITION_LAST_ERROR] = {"last_error", TEXTOID},
	[POSITION_DONE] = {"done", INT8ARRAYOID},
	[POSITION_METADATA] = {"metadata", TEXTOID},
	[POSITION_UNTRIED_FROM] = {"untried_from", INT8OID},
	[POSITION_LAST_ATTEMPT_AT] = {"last_attempt_at", TIMESTAMPTZOID},
	[POSITION_DELAYS] = {"delays", INT8ARRAYOID},
	[POSITION_DELAY_REASONS] = {"delay_reasons", TEXTARRAYOID},
	[POSITION_DEAD_LETTERS] = {"dead_letters", INT8OID},
	[POSITION_DONE_ROWS_FROM] = {"done_rows_from", INT8OID},
};

static CatalogTable position_table = CATALOG_TABLE("cursor", position_columns);

PositionStore *
positions_open(const Topic *topic, const ConsumerGroup *group, bool for_writing)
{
	PositionStore *store = palloc0(sizeof(PositionStore));

	store->group = group;
	store->cache = group_cache(group);
	store->for_writing = for_writing;
	maintenance_note_read(topic);
	return store;
}

void
positions_close(PositionStore *store)
{
	if (store->versions != NULL)
		versions_close(store->versions);
	pfree(store);
}

/* Opened on demand, as an idle consumer never gets this far. */
static VersionStore *
position_versions(PositionStore *store)
{
	if (store->versions == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(store));

		store->versions =
			versions_open(&position_table, store->for_writing ? RowExclusiveLock : AccessShareLock);
		MemoryContextSwitchTo(caller);
	}
	return store->versions;
}

static int
lane_slot(const PositionStore *store, int partition, int lane)
{
	return partition * store->group->lanes + lane;
}

static void
remember(PositionStore *store, const LanePosition *position)
{
	*known_lane(store->cache, lane_slot(store, position->partition, position->lane)) =
		(KnownLane){position->info.version, position->next_offset, position->served_at};
}

static char *
optional_string(const VersionStore *versions, int column)
{
	return versions->nulls[column] ? NULL : TextDatumGetCString(versions->values[column]);
}

void
position_read(PositionStore *store, int partition, int lane, LanePosition *position)
{
	VersionStore *versions = position_versions(store);
	Datum  key[] = {Int32GetDatum(store->group->id), Int32GetDatum(partition), Int32GetDatum(lane)};
	int64  at_least = known_lane(store->cache, lane_slot(store, partition, lane))->version;
	Datum *values;

	*position = (LanePosition){.partition = partition, .lane = lane, .unset = true};
	position->done_rows = (StoredRanges){store->group->id, partition, store->group->lanes, lane};
	if (!versions_find(versions, key, at_least, &position->info))
		return;

	values = versions->values;
	position->unset = DatumGetInt64(values[POSITION_NEXT_OFFSET]) == UNSET_OFFSET;
	position->next_offset = Max(DatumGetInt64(values[POSITION_NEXT_OFFSET]), 0);
	position->served_at = DatumGetTimestampTz(values[POSITION_SERVED_AT]);
	position->delivered_to = DatumGetInt64(values[POSITION_DELIVERED_TO]);
	position->suspect_offset = DatumGetInt64(values[POSITION_SUSPECT_OFFSET]);
	position->attempts = DatumGetInt32(values[POSITION_ATTEMPTS]);
	position->member_id = DatumGetInt32(values[POSITION_MEMBER_ID]);
	position->lease = DatumGetInt32(values[POSITION_LEASE]);
	if (!versions->nulls[POSITION_RETRY_AT])
		position->retry_at = DatumGetTimestampTz(values[POSITION_RETRY_AT]);
	if (!versions->nulls[POSITION_DONE])
		position->done = ranges_from_datum(values[POSITION_DONE]);
	position->last_error = optional_string(versions, POSITION_LAST_ERROR);
	position->metadata = optional_string(versions, POSITION_METADATA);
	position->untried_from = DatumGetInt64(values[POSITION_UNTRIED_FROM]);
	position->last_attempt_at = DatumGetTimestampTz(values[POSITION_LAST_ATTEMPT_AT]);
	if (!versions->nulls[POSITION_DELAYS] && !versions->nulls[POSITION_DELAY_REASONS])
		position->delays =
			delays_from_datums(values[POSITION_DELAYS], values[POSITION_DELAY_REASONS]);
	position->dead_letters = DatumGetInt64(values[POSITION_DEAD_LETTERS]);
	position->done_rows.from = DatumGetInt64(values[POSITION_DONE_ROWS_FROM]);
	if (!store->skips_done_table)
		done_store_load(&position->done_rows, &position->done, position->next_offset);
	remember(store, position);
}

bool
position_is_visible(const LanePosition *position, Snapshot snapshot)
{
	return position->info.version == 0 || !XidInMVCCSnapshot(position->info.xmin, snapshot) ||
		   TransactionIdIsCurrentTransactionId(position->info.xmin);
}

void
position_unlock(PositionStore *store, const LanePosition *position)
{
	object_unlock(LOCK_LANE, store->group->id,
				  lane_slot(store, position->partition, position->lane), ExclusiveLock);
}

bool
position_lock(PositionStore *store, int partition, int lane, bool wait, LanePosition *position)
{
	for (;;)
	{
		if (!object_lock(LOCK_LANE, store->group->id, lane_slot(store, partition, lane),
						 ExclusiveLock, wait))
			return false;
		position_read(store, partition, lane, position);
		if (!TransactionIdIsValid(position->info.busy))
			break;
		position_unlock(store, position);
		if (!wait)
			return false;
		XactLockTableWait(position->info.busy, NULL, NULL, XLTW_None);
	}

	if (IsolationUsesXactSnapshot() && !position_is_visible(position, GetTransactionSnapshot()))
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("could not serialize access due to a concurrent move of group \"%s\"",
						store->group->name),
				 errhint("Retry the transaction.")));
	return true;
}

static void
set_unless_zero(Datum *values, bool *nulls, int column, int64 value)
{
	values[column] = Int64GetDatum(value);
	nulls[column] = value == 0;
}

void
position_write(PositionStore *store, LanePosition *position)
{
	Datum	   values[POSITION_COLUMNS];
	bool	   nulls[POSITION_COLUMNS] = {false};
	DoneRanges done =
		done_store_save(&position->done_rows, &position->done, &position->next_offset);

	position->unset &= position->next_offset == 0;
	values[POSITION_GROUP_ID] = Int32GetDatum(store->group->id);
	values[POSITION_PARTITION] = Int32GetDatum(position->partition);
	values[POSITION_LANE] = Int32GetDatum(position->lane);
	values[POSITION_VERSION] = Int64GetDatum(++position->info.version);
	values[POSITION_NEXT_OFFSET] =
		Int64GetDatum(position->unset ? UNSET_OFFSET : position->next_offset);
	values[POSITION_SERVED_AT] = TimestampTzGetDatum(position->served_at);
	values[POSITION_DELIVERED_TO] = Int64GetDatum(position->delivered_to);
	values[POSITION_SUSPECT_OFFSET] = Int64GetDatum(position->suspect_offset);
	values[POSITION_ATTEMPTS] = Int32GetDatum(position->attempts);
	values[POSITION_MEMBER_ID] = Int32GetDatum(position->member_id);
	values[POSITION_LEASE] = Int32GetDatum(position->lease);
	values[POSITION_RETRY_AT] = TimestampTzGetDatum(position->retry_at);
	nulls[POSITION_RETRY_AT] = position->retry_at == 0;
	nulls[POSITION_LAST_ERROR] = position->last_error == NULL;
	if (position->last_error != NULL)
		values[POSITION_LAST_ERROR] = CStringGetTextDatum(position->last_error);
	nulls[POSITION_DONE] = done.count == 0;
	if (done.count > 0)
		values[POSITION_DONE] = ranges_to_datum(&done);
	nulls[POSITION_METADATA] = position->metadata == NULL;
	if (position->metadata != NULL)
		values[POSITION_METADATA] = CStringGetTextDatum(position->metadata);
	set_unless_zero(values, nulls, POSITION_UNTRIED_FROM, position->untried_from);
	set_unless_zero(values, nulls, POSITION_LAST_ATTEMPT_AT, position->last_attempt_at);
	nulls[POSITION_DELAYS] = nulls[POSITION_DELAY_REASONS] = position->delays.count == 0;
	if (position->delays.count > 0)
		delays_to_datums(&position->delays, &values[POSITION_DELAYS],
						 &values[POSITION_DELAY_REASONS]);
	set_unless_zero(values, nulls, POSITION_DEAD_LETTERS, position->dead_letters);
	set_unless_zero(values, nulls, POSITION_DONE_ROWS_FROM, position->done_rows.from);

	group_state_changed();
	versions_append(position_versions(store), values, nulls);
	maintenance_note_version();
	remember(store, position);
	position_unlock(store, position);
}

void
position_write_served(PositionStore *store, LanePosition *position)
{
	position->served_at = Max(GetCurrentTimestamp(), position->served_at);
	position_write(store, position);
}

static void
clear_suspect(LanePosition *position)
{
	position->attempts = 0;
	position->retry_at = 0;
	position->last_attempt_at = 0;
	position->last_error = NULL;
}

bool
position_is_done(const PositionStore *store, const LanePosition *position, int64 offset)
{
	return offset < position->next_offset ||
		   ranges_cover(&position->done, store->group->lanes, position->lane, offset);
}

void
position_advance(const PositionStore *store, LanePosition *position, int64 offset)
{
	position->next_offset = ranges_advance(&position->done, store->group->lanes, position->lane,
										   Max(offset, position->next_offset));
	if (position_is_done(store, position, position->suspect_offset))
		clear_suspect(position);
}

void
position_mark_done(const PositionStore *store, LanePosition *position, int64 from, int64 end)
{
	ranges_add(&position->done, (DoneRange){store->group->lanes, position->lane, from, end});
	position_advance(store, position, position->next_offset);
}

void
position_revoke(LanePosition *position)
{
	position->member_id = NO_MEMBER;
	position->lease = (int32) ((uint32) position->lease + 1);
}

void
position_reset(LanePosition *position, int64 offset)
{
	position->unset = offset == UNSET_OFFSET;
	position->next_offset = Max(offset, 0);
	position->delivered_to = 0;
	position->untried_from = 0;
	position->delays = (Delays){0};
	position->done = (DoneRanges){0};
	position->done_rows.obsolete = true;
	clear_suspect(position);
	position_revoke(position);
}

int64
positions_committed_offset(PositionStore *store, int partition, char **metadata)
{
	int64 least = PG_INT64_MAX;
	bool  unset = true;

	for (int lane = 0; lane < store->group->lanes; lane++)
	{
		LanePosition position;

		position_read(store, partition, lane, &position);
		least = Min(least, position.next_offset);
		unset &= position.unset;
		if (lane == 0 && metadata != NULL)
			*metadata = position.metadata;
	}
	return unset ? -1 : least;
}

bool
positions_are_past(PositionStore *store, int partition, int64 offset)
{
	for (int lane = 0; lane < store->group->lanes; lane++)
	{
		LanePosition position;

		position_read(store, partition, lane, &position);
		if (position.next_offset > Max(offset, 0))
			return true;
	}
	return false;
}

/* Other backends' caches take a position never to move back within a generation. */
static bool
start_generation(PositionStore *store, const Topic *topic, bool wait)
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
positions_set_offset(PositionStore *store, const Topic *topic, int partition, int64 offset,
					 const char *metadata, bool wait)
{
	int			  lanes = store->group->lanes;
	LanePosition *positions = palloc(sizeof(LanePosition) * lanes);
	bool		  moves_back = false;
	int			  locked = 0;

	while (locked < lanes && position_lock(store, partition, locked, wait, &positions[locked]))
		moves_back |= positions[locked++].next_offset > Max(offset, 0);

	if (locked < lanes ||
		(moves_back && !store->may_move_back && !start_generation(store, topic, wait)))
	{
		while (locked > 0)
			position_unlock(store, &positions[--locked]);
		return false;
	}

	for (int lane = 0; lane < lanes; lane++)
	{
		position_reset(&positions[lane], offset);
		positions[lane].metadata = (char *) metadata;
		position_write(store, &positions[lane]);
	}
	pfree(positions);
	return true;
}
