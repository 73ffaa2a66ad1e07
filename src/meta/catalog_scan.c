/*
 * catalog_scan.c
 *	  Reading the rows of a catalog table that have a given key, without SQL.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "meta/catalog_scan.h"
#include "meta/extension_version.h"
#include "meta/indexed_table.h"

void
catalog_scan_begin(CatalogScan *scan, CatalogTable *table, const char *index, Snapshot snapshot,
				   int first_column, int nkeys, const Datum *keys)
{
	catalog_scan_begin_at(scan, table, index, snapshot, first_column, nkeys, keys,
						  BTEqualStrategyNumber);
}

void
catalog_scan_begin_at(CatalogScan *scan, CatalogTable *table, const char *index, Snapshot snapshot,
					  int first_column, int nkeys, const Datum *keys, StrategyNumber last_strategy)
{
	Relation	relation = catalog_open(table, AccessShareLock);
	Oid			index_id = catalog_storage_relid(index);
	ScanKeyData scan_keys[INDEX_MAX_KEYS];

	if (!OidIsValid(index_id))
		catalog_damaged(psprintf("Index \"%s\" is missing.", index));
	for (int i = 0; i < nkeys; i++)
		indexed_scan_key(&scan_keys[i], table->attnums[first_column + i],
						 table->columns[first_column + i].type,
						 i == nkeys - 1 ? last_strategy : BTEqualStrategyNumber, keys[i]);
	check_snapshot_sees_version(snapshot);
	scan->table = table;

	/* Under SERIALIZABLE, a scan with an MVCC snapshot takes predicate locks.  We apply it ourselves. */
	scan->filter = IsolationIsSerializable() && IsMVCCSnapshot(snapshot) ? snapshot : NULL;
	scan->scan = systable_beginscan(
		relation, index_id, true, scan->filter != NULL ? SnapshotAny : snapshot, nkeys, scan_keys);
}

static bool
passes_filter(const CatalogScan *scan)
{
	Buffer buffer = ((BufferHeapTupleTableSlot *) scan->scan->slot)->buffer;
	bool   visible;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	visible = table_tuple_satisfies_snapshot(scan->scan->heap_rel, scan->scan->slot, scan->filter);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return visible;
}

bool
catalog_scan_next(CatalogScan *scan)
{
	do
		scan->row = systable_getnext(scan->scan);
	while (scan->row != NULL && scan->filter != NULL && !passes_filter(scan));
	if (scan->row != NULL)
		catalog_read_row(scan->table, scan->scan->slot, scan->values, scan->nulls);
	return scan->row != NULL;
}

void
catalog_scan_end(CatalogScan *scan)
{
	Relation relation = scan->scan->heap_rel;

	systable_endscan(scan->scan);
	table_close(relation, AccessShareLock);
}
