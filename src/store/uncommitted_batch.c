/*
 * uncommitted_batch.c
 *	  The list of stored batches whose Kafka transaction has not committed.
 *
 * A Kafka transaction spans several of PostgreSQL's, as each of its batches is
 * stored when it comes.  The batch is listed in the same commit.  The Kafka
 * transaction's commit deletes those entries, and its abort marks them.  So any
 * snapshot that sees a batch also sees its fate, and a batch that is not listed
 * has committed.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/relscan.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "meta/catalog_scan.h"
#include "meta/indexed_table.h"
#include "meta/query.h"
#include "store/uncommitted_batch.h"

enum
{
	COLUMN_SEGMENT_ID,
	COLUMN_PARTITION,
	COLUMN_LAST_OFFSET,
	COLUMN_BASE_OFFSET,
	COLUMN_TOPIC_ID,
	COLUMN_PRODUCER_ID,
	COLUMN_BEGAN,
	COLUMN_TRANSACTIONAL_ID,
	COLUMNS
};

static const CatalogColumn columns[] = {
	[COLUMN_SEGMENT_ID] = {"segment_id", INT8OID},
	[COLUMN_PARTITION] = {"partition", INT4OID},
	[COLUMN_LAST_OFFSET] = {"last_offset", INT8OID},
	[COLUMN_BASE_OFFSET] = {"base_offset", INT8OID},
	[COLUMN_TOPIC_ID] = {"topic_id", INT4OID},
	[COLUMN_PRODUCER_ID] = {"producer_id", INT8OID},
	[COLUMN_BEGAN] = {"began", INT8OID},
	[COLUMN_TRANSACTIONAL_ID] = {"transactional_id", TEXTOID},
};

static CatalogTable list = CATALOG_TABLE("uncommitted_batch", columns);

static void
insert_entry(Datum *values, const bool *nulls)
{
	IndexedTable table = indexed_open_catalog(&list, RowExclusiveLock);
	HeapTuple	 tuple = catalog_form_row(&list, table.heap, values, nulls);

	indexed_insert(table, tuple, values);
	indexed_close(table, NoLock);
	heap_freetuple(tuple);
}

/* An open entry is deleted only under its id's lock, and an aborted one only with its segment. */
static void
delete_entry(const CatalogScan *scan)
{
	Relation heap = catalog_open(&list, RowExclusiveLock);

	simple_heap_delete(heap, &scan->row->t_self);
	table_close(heap, NoLock);
}

static BatchFate
entry_fate(const CatalogScan *scan)
{
	return scan->nulls[COLUMN_TRANSACTIONAL_ID] ? BATCH_ABORTED : BATCH_OPEN;
}

static void
scan_transaction(CatalogScan *scan, int64 producer_id, TimestampTz began, Snapshot snapshot)
{
	catalog_scan_begin(scan, &list, "uncommitted_batch_transaction", snapshot, COLUMN_PRODUCER_ID,
					   2, (Datum[]){Int64GetDatum(producer_id), Int64GetDatum(began)});
}

static void
scan_segment(CatalogScan *scan, int64 segment_id, Snapshot snapshot)
{
	catalog_scan_begin(scan, &list, "uncommitted_batch_pkey", snapshot, COLUMN_SEGMENT_ID, 1,
					   &(Datum){Int64GetDatum(segment_id)});
}

static bool
next_entry(CatalogScan *scan, BatchFate fate)
{
	while (catalog_scan_next(scan))
	{
		CHECK_FOR_INTERRUPTS();
		if (entry_fate(scan) == fate)
			return true;
	}
	return false;
}

void
uncommitted_add(const UncommittedBatch *batch)
{
	Datum values[COLUMNS] = {
		[COLUMN_SEGMENT_ID] = Int64GetDatum(batch->segment_id),
		[COLUMN_PARTITION] = Int32GetDatum(batch->partition),
		[COLUMN_LAST_OFFSET] = Int64GetDatum(batch->last_offset),
		[COLUMN_BASE_OFFSET] = Int64GetDatum(batch->base_offset),
		[COLUMN_TOPIC_ID] = Int32GetDatum(batch->topic_id),
		[COLUMN_PRODUCER_ID] = Int64GetDatum(batch->producer_id),
		[COLUMN_BEGAN] = Int64GetDatum(batch->began),
		[COLUMN_TRANSACTIONAL_ID] = CStringGetTextDatum(batch->transactional_id),
	};

	insert_entry(values, (bool[COLUMNS]){false});
}

List *
uncommitted_decide(int64 producer_id, TimestampTz began, bool commit)
{
	List	   *topic_ids = NIL;
	Snapshot	snapshot;
	CatalogScan scan;

	/* A shared commit may have stored some of the batches. */
	CommandCounterIncrement();
	snapshot = register_latest_snapshot();
	scan_transaction(&scan, producer_id, began, snapshot);
	while (next_entry(&scan, BATCH_OPEN))
	{
		delete_entry(&scan);
		topic_ids = list_append_unique_int(topic_ids, DatumGetInt32(scan.values[COLUMN_TOPIC_ID]));
		scan.nulls[COLUMN_TRANSACTIONAL_ID] = true;
		if (!commit)
			insert_entry(scan.values, scan.nulls);
	}
	catalog_scan_end(&scan);
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();
	return topic_ids;
}

BatchFate
uncommitted_fate(int64 segment_id, int partition, int64 last_offset, Snapshot snapshot,
				 char **transactional_id)
{
	Datum key[] = {Int64GetDatum(segment_id), Int32GetDatum(partition), Int64GetDatum(last_offset)};
	BatchFate	fate;
	CatalogScan scan;

	catalog_scan_begin(&scan, &list, "uncommitted_batch_pkey", snapshot, COLUMN_SEGMENT_ID,
					   lengthof(key), key);
	fate = catalog_scan_next(&scan) ? entry_fate(&scan) : BATCH_COMMITTED;
	if (fate == BATCH_OPEN && transactional_id != NULL)
		*transactional_id = TextDatumGetCString(scan.values[COLUMN_TRANSACTIONAL_ID]);
	catalog_scan_end(&scan);
	return fate;
}

bool
segment_has_batch(int64 segment_id, BatchFate fate, Snapshot snapshot)
{
	CatalogScan scan;
	bool		found;

	scan_segment(&scan, segment_id, snapshot);
	found = next_entry(&scan, fate);
	catalog_scan_end(&scan);
	return found;
}

/*
 * Open entries are left to their Kafka transaction.  Its end would otherwise wait
 * for as long as ours stays open, and so would the time-outs of all others.
 */
void
uncommitted_forget_segment(int64 segment_id)
{
	Snapshot	snapshot = register_latest_snapshot();
	CatalogScan scan;

	scan_segment(&scan, segment_id, snapshot);
	while (next_entry(&scan, BATCH_ABORTED))
		delete_entry(&scan);
	catalog_scan_end(&scan);
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();
}

void
uncommitted_forget_orphans(void)
{
	catalog_query("DELETE FROM topics_data.uncommitted_batch u WHERE transactional_id IS NULL"
				  " AND NOT EXISTS (SELECT FROM topics_data.topic t WHERE t.id = u.topic_id)",
				  NULL, 0, NULL, NULL);
}
