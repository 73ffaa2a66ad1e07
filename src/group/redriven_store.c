/*
 * redriven_store.c
 *	  The records that redrive has given back to a group.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "group/done_ranges.h"
#include "group/redriven_store.h"
#include "meta/record_rows.h"
#include "store/maintenance_request.h"

enum
{
	REDRIVEN_GROUP_ID,
	REDRIVEN_PARTITION,
	REDRIVEN_OFFSET,
	REDRIVEN_TS
};

static const CatalogColumn redriven_columns[] = {
	{"group_id", INT4OID}, {"partition", INT4OID}, {"record_offset", INT8OID}, {"ts", INT8OID},
	{"key", BYTEAOID},	   {"value", BYTEAOID},	   {"headers", BYTEAOID},
};

static CatalogTable redriven_table = CATALOG_TABLE("redriven", redriven_columns);

/* The lane's position says whether our statement may see these, so they are read as they are now. */
static void
open_range(RecordRows *rows, LOCKMODE mode, const ConsumerGroup *group, int partition, int64 from,
		   int64 last)
{
	ScanKeyData keys[4];

	rows_open(rows, &redriven_table, mode);
	indexed_scan_key(&keys[0], 1, INT4OID, BTEqualStrategyNumber, Int32GetDatum(group->id));
	indexed_scan_key(&keys[1], 2, INT4OID, BTEqualStrategyNumber, Int32GetDatum(partition));
	indexed_scan_key(&keys[2], 3, INT8OID, BTGreaterEqualStrategyNumber, Int64GetDatum(from));
	indexed_scan_key(&keys[3], 3, INT8OID, BTLessEqualStrategyNumber, Int64GetDatum(last));
	rows_scan(rows, rows->table.index, SnapshotSelf, keys, lengthof(keys));
}

static bool
next_in_lane(RecordRows *rows, const ConsumerGroup *group, int lane)
{
	while (rows_next(rows, ForwardScanDirection))
	{
		Record record = {.offset = DatumGetInt64(rows->values[REDRIVEN_OFFSET])};

		if (lane == ANY_LANE || group->lanes == 1)
			return true;
		record.key = rows_key(rows);
		if (record_lane(&record, group->lanes) == lane)
			return true;
	}
	return false;
}

bool
redriven_add(const ConsumerGroup *group, int partition, const Record *record)
{
	RecordRows rows;
	bool	   is_new;

	open_range(&rows, RowExclusiveLock, group, partition, record->offset, record->offset);
	is_new = !rows_next(&rows, ForwardScanDirection);
	if (is_new)
	{
		rows.values[REDRIVEN_GROUP_ID] = Int32GetDatum(group->id);
		rows.values[REDRIVEN_PARTITION] = Int32GetDatum(partition);
		rows.values[REDRIVEN_OFFSET] = Int64GetDatum(record->offset);
		rows.values[REDRIVEN_TS] = Int64GetDatum(record->timestamp);
		rows_insert(&rows, record);
	}
	rows_close(&rows);
	return is_new;
}

bool
redriven_find(const ConsumerGroup *group, int partition, int lane, int64 from, Record *record)
{
	RecordRows rows;
	bool	   found;

	open_range(&rows, AccessShareLock, group, partition, from, PG_INT64_MAX);
	found = next_in_lane(&rows, group, lane);
	if (found && record != NULL)
	{
		record->offset = DatumGetInt64(rows.values[REDRIVEN_OFFSET]);
		record->timestamp = DatumGetInt64(rows.values[REDRIVEN_TS]);
		rows_record(&rows, record, true);
	}
	rows_close(&rows);
	return found;
}

int64
redriven_count(const ConsumerGroup *group, int partition, int64 from)
{
	RecordRows rows;
	int64	   count = 0;

	open_range(&rows, AccessShareLock, group, partition, from, PG_INT64_MAX);
	while (rows_next(&rows, ForwardScanDirection))
		count++;
	rows_close(&rows);
	return count;
}

void
redriven_remove(const ConsumerGroup *group, int partition, int lane, int64 from, int64 end)
{
	RecordRows rows;

	open_range(&rows, RowExclusiveLock, group, partition, from, end - 1);
	while (next_in_lane(&rows, group, lane))
	{
		rows_delete(&rows, true);
		maintenance_note_version();
	}
	rows_close(&rows);
}

void
redriven_erase(const Topic *topic, Bytes key)
{
	ListCell *cell;

	object_lock(LOCK_REDRIVE, topic->id, 0, ExclusiveLock, true);
	foreach (cell, group_list(topic))
		rows_delete_key(&redriven_table, ((ConsumerGroup *) lfirst(cell))->id, key);
}
