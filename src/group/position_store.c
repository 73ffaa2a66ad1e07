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
#include "group/member_store.h"
#include "group/position_store.h"
#include "group/redriven_store.h"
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
	POSITION_BEYOND_END,
	POSITION_RESETS,
	POSITION_SKIPPED,
	POSITION_RESET_AT,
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
	[POSITION_BEYOND_END] = {"beyond_end", INT8OID},
	[POSITION_RESETS] = {"resets", INT8OID},
	[POSITION_SKIPPED] = {"skipped", INT8OID},
	[POSITION_RESET_AT] = {"reset_at", TIMESTAMPTZOID},
};

static CatalogTable position_table = CATALOG_TABLE("cursor", position_columns);

typedef struct DryRunEntry
{
	int			 slot;
	LanePosition position;
} DryRunEntry;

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

/* Its cache is its own, as the backend's may hold only what is true. */
PositionStore *
positions_open_dry_run(const ConsumerGroup *group)
{
	PositionStore *store = palloc0(sizeof(PositionStore));
	HASHCTL		   control = {
			   .keysize = sizeof(int), .entrysize = sizeof(DryRunEntry), .hcxt = CurrentMemoryContext};

	store->group = group;
	store->cache = group_cache_copy(group);
	store->dry_run =
		hash_create("pg_topics dry run", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return store;
}

void
positions_close(PositionStore *store)
{
	if (store->dry_run != NULL)
		hash_destroy(store->dry_run);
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
	Assert(partition >= 0 && lane >= 0 && lane < store->group->lanes);
	return partition * store->group->lanes + lane;
}

/* Nothing is remembered of a second position. */
static KnownLane *
known_position(PositionStore *store, const LanePosition *position)
{
	static KnownLane unknown;

	if (position_is_redriven(position))
		return memset(&unknown, 0, sizeof(unknown));
	return known_lane(store->cache, lane_slot(store, position->partition, position->lane));
}

/* A position beyond the log's end may yet move back, so it gives no lower bound. */
static void
remember(PositionStore *store, const LanePosition *position)
{
	KnownLane *known = known_position(store, position);

	known->version = position->info.version;
	known->next_offset = position->beyond_end != 0 ? -1 : position->next_offset;
	known->served_at = position->served_at;
}

/* For a bigint or timestamptz column in which null stands for 0. */
static int64
optional_number(const VersionStore *versions, int column)
{
	return versions->nulls[column] ? 0 : DatumGetInt64(versions->values[column]);
}

static void
set_optional_number(Datum *values, bool *nulls, int column, int64 number)
{
	values[column] = Int64GetDatum(number);
	nulls[column] = number == 0;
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
	Datum key[] = {Int32GetDatum(store->group->id), Int32GetDatum(partition), Int32GetDatum(lane)};
	int	  slot = lane_slot(store, partition, lane);
	DryRunEntry *written =
		store->dry_run != NULL ? hash_search(store->dry_run, &slot, HASH_FIND, NULL) : NULL;
	Datum *values;

	if (written != NULL)
	{
		*position = written->position;
		return;
	}
	*position = (LanePosition){
		.partition = partition, .lane = lane, .unset = true, .filter = store->group->filter};
	position->done_rows = (StoredRanges){store->group->id, partition, store->group->lanes, lane};
	if (!versions_find(versions, key, known_position(store, position)->version, &position->info))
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
	position->retry_at = optional_number(versions, POSITION_RETRY_AT);
	position->beyond_end = optional_number(versions, POSITION_BEYOND_END);
	position->resets.count = optional_number(versions, POSITION_RESETS);
	position->resets.skipped = optional_number(versions, POSITION_SKIPPED);
	position->resets.last_at = optional_number(versions, POSITION_RESET_AT);
	if (!versions->nulls[POSITION_DONE])
		position->done = ranges_from_datum(values[POSITION_DONE]);
	position->last_error = optional_string(versions, POSITION_LAST_ERROR);
	position->metadata = optional_string(versions, POSITION_METADATA);
	position->untried_from = optional_number(versions, POSITION_UNTRIED_FROM);
	position->last_attempt_at = optional_number(versions, POSITION_LAST_ATTEMPT_AT);
	if (!versions->nulls[POSITION_DELAYS] && !versions->nulls[POSITION_DELAY_REASONS])
		position->delays =
			delays_from_datums(values[POSITION_DELAYS], values[POSITION_DELAY_REASONS]);
	position->dead_letters = optional_number(versions, POSITION_DEAD_LETTERS);
	position->done_rows.from = optional_number(versions, POSITION_DONE_ROWS_FROM);
	if (!store->skips_done_table)
		done_store_load(&position->done_rows, &position->done, position->next_offset);
	remember(store, position);
}

bool
position_has_redriven(const PositionStore *store, const LanePosition *position)
{
	return position->info.version != 0 &&
		   redriven_find(store->group, real_partition(position->partition), position->lane,
						 position->next_offset, NULL);
}

void
position_read_current(PositionStore *store, int partition, int lane, LanePosition *position)
{
	if (lane_may_have_redriven(store->cache, lane_slot(store, partition, lane)))
	{
		position_read(store, redriven_partition(partition), lane, position);
		if (position_has_redriven(store, position))
			return;
	}
	position_read(store, partition, lane, position);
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
	if (store->dry_run == NULL)
		object_unlock(LOCK_LANE, store->group->id,
					  lane_slot(store, position->partition, position->lane), ExclusiveLock);
}

bool
position_lock(PositionStore *store, int partition, int lane, bool wait, LanePosition *position)
{
	Assert(store->dry_run != NULL ? !wait : store->for_writing);
	for (;;)
	{
		if (store->dry_run == NULL &&
			!object_lock(LOCK_LANE, store->group->id, lane_slot(store, partition, lane),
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
append_version(PositionStore *store, LanePosition *position)
{
	Datum	   values[POSITION_COLUMNS];
	bool	   nulls[POSITION_COLUMNS] = {false};
	DoneRanges done =
		done_store_save(&position->done_rows, &position->done, &position->next_offset);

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
	set_optional_number(values, nulls, POSITION_RETRY_AT, position->retry_at);
	set_optional_number(values, nulls, POSITION_BEYOND_END, position->beyond_end);
	set_optional_number(values, nulls, POSITION_RESETS, position->resets.count);
	set_optional_number(values, nulls, POSITION_SKIPPED, position->resets.skipped);
	set_optional_number(values, nulls, POSITION_RESET_AT, position->resets.last_at);
	nulls[POSITION_LAST_ERROR] = position->last_error == NULL;
	if (position->last_error != NULL)
		values[POSITION_LAST_ERROR] = CStringGetTextDatum(position->last_error);
	nulls[POSITION_DONE] = done.count == 0;
	if (done.count > 0)
		values[POSITION_DONE] = ranges_to_datum(&done);
	nulls[POSITION_METADATA] = position->metadata == NULL;
	if (position->metadata != NULL)
		values[POSITION_METADATA] = CStringGetTextDatum(position->metadata);
	set_optional_number(values, nulls, POSITION_UNTRIED_FROM, position->untried_from);
	set_optional_number(values, nulls, POSITION_LAST_ATTEMPT_AT, position->last_attempt_at);
	nulls[POSITION_DELAYS] = nulls[POSITION_DELAY_REASONS] = position->delays.count == 0;
	if (position->delays.count > 0)
		delays_to_datums(&position->delays, &values[POSITION_DELAYS],
						 &values[POSITION_DELAY_REASONS]);
	set_optional_number(values, nulls, POSITION_DEAD_LETTERS, position->dead_letters);
	set_optional_number(values, nulls, POSITION_DONE_ROWS_FROM, position->done_rows.from);

	group_state_changed();
	versions_append(position_versions(store), values, nulls);
	maintenance_note_version();
}

void
position_write(PositionStore *store, LanePosition *position)
{
	int slot = lane_slot(store, position->partition, position->lane);

	/* We hold the lane, and every backend's cache counts on positions only moving forward. */
	Assert(!TransactionIdIsValid(position->info.busy));
	Assert(store->may_move_back ||
		   position->next_offset >= known_position(store, position)->next_offset);

	position->unset &= position->next_offset == 0;
	if (store->dry_run != NULL)
	{
		DryRunEntry *entry = hash_search(store->dry_run, &slot, HASH_ENTER, NULL);

		entry->position = *position;
	}
	else
		append_version(store, position);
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

/* The rows alone say which redriven records are left, so a second position can start afresh. */
static void
remove_redriven(const PositionStore *store, const LanePosition *position, int64 from, int64 end)
{
	if (unlikely(position_is_redriven(position)) && store->for_writing && from < end)
		redriven_remove(store->group, real_partition(position->partition), position->lane, from,
						end);
}

void
position_advance(const PositionStore *store, LanePosition *position, int64 offset)
{
	remove_redriven(store, position, position->next_offset, offset);
	position->next_offset = ranges_advance(&position->done, store->group->lanes, position->lane,
										   Max(offset, position->next_offset));
	if (position_is_done(store, position, position->suspect_offset))
		clear_suspect(position);
}

void
position_add_done(const PositionStore *store, LanePosition *position, int64 from, int64 end)
{
	remove_redriven(store, position, from, end);
	ranges_add(&position->done, (DoneRange){store->group->lanes, position->lane, from, end});
}

void
position_mark_done(const PositionStore *store, LanePosition *position, int64 from, int64 end)
{
	position_add_done(store, position, from, end);
	position_advance(store, position, position->next_offset);
}

bool
position_wait_if_delayed(LanePosition *position, int64 offset)
{
	const Delay *delay = delays_find(&position->delays, offset);

	if (delay == NULL)
		return false;
	if (position->attempts == 0 || position->suspect_offset != offset)
	{
		position->suspect_offset = offset;
		position->attempts = 1;
		position->last_attempt_at = 0;
	}
	position->last_error = delay->reason;
	position->retry_at = delay->until;
	return true;
}

void
position_revoke(LanePosition *position)
{
	position->member_id = NO_MEMBER;
	position->lease = (int32) ((uint32) position->lease + 1);
}

void
position_reset(const PositionStore *store, LanePosition *position, const LanePosition *target)
{
	Assert(target->next_offset >= 0);
	position->unset = target->unset;
	position->next_offset = target->next_offset;
	position->beyond_end = target->beyond_end;
	position->metadata = target->metadata;
	position->served_at = Max(position->served_at, target->served_at);
	position->delivered_to = 0;
	position->untried_from = 0;
	position->delays = (Delays){0};
	position->done = (DoneRanges){0};
	position->done_rows.obsolete = true;
	for (int i = 0; i < target->done.count; i++)
		ranges_add(&position->done, target->done.items[i]);
	position_advance(store, position, position->next_offset);
	clear_suspect(position);
	position_revoke(position);
}

void
position_mark_beyond_end(PositionStore *store, LanePosition *position, int64 end)
{
	Assert(position->next_offset > end);
	position->beyond_end = position->next_offset;
	position->next_offset = end;
	remember(store, position);
}

void
position_add_progress(const PositionStore *store, const LanePosition *position, DoneRanges *done)
{
	ranges_add(done, (DoneRange){store->group->lanes, position->lane, 0, position->next_offset});
	for (int i = 0; i < position->done.count; i++)
		ranges_add(done, position->done.items[i]);
}
