/*
 * versions.c
 *	  Small, often-changed state, kept as appended versions of a row.
 *
 * A dirty snapshot shows committed, own and in-progress rows and tells the
 * last kind apart.  It takes no predicate locks, and lets the index scan mark
 * aborted versions dead.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "meta/versions.h"

VersionStore *
versions_open(CatalogTable *table, LOCKMODE mode)
{
	VersionStore *store = palloc0(sizeof(VersionStore));

	store->mode = mode;
	store->catalog = table;
	store->table = indexed_open_catalog(table, mode);
	store->nkeys = IndexRelationGetNumberOfKeyAttributes(store->table.index) - 1;
	for (int i = 0; i <= store->nkeys; i++)
	{
		if (i >= table->ncolumns || table->attnums[i] != i + 1)
			catalog_damaged(psprintf("Table \"%s\" has another primary key.", table->name));
	}
	InitDirtySnapshot(store->dirty);
	return store;
}

void
versions_close(VersionStore *store)
{
	if (store->scan != NULL)
	{
		ExecDropSingleTupleTableSlot(store->row);
		index_endscan(store->scan);
	}
	indexed_close(store->table, store->appended ? NoLock : store->mode);
	pfree(store);
}

bool
versions_find(VersionStore *store, const Datum *key, int64 at_least, VersionInfo *info)
{
	TupleDesc	desc = RelationGetDescr(store->table.heap);
	ScanKeyData keys[INDEX_MAX_KEYS];
	int			nkeys = store->nkeys;

	if (store->scan == NULL)
	{
		store->row = indexed_slot(store->table);
		store->scan =
			index_beginscan_compat(store->table.heap, store->table.index, &store->dirty, nkeys + 1);
	}
	for (int i = 0; i < nkeys; i++)
		indexed_scan_key(&keys[i], i + 1, TupleDescAttr(desc, i)->atttypid, BTEqualStrategyNumber,
						 key[i]);
	indexed_scan_key(&keys[nkeys], nkeys + 1, INT8OID, BTGreaterEqualStrategyNumber,
					 Int64GetDatum(at_least));
	index_rescan(store->scan, keys, nkeys + 1, NULL, 0);

	*info = (VersionInfo){0};
	while (index_getnext_slot(store->scan, BackwardScanDirection, store->row))
	{
		HeapTuple tuple = ExecFetchSlotHeapTuple(store->row, false, NULL);

		if (TransactionIdIsValid(store->dirty.xmin))
		{
			info->busy = store->dirty.xmin;
			continue;
		}
		catalog_read_row(store->catalog, store->row, store->values, store->nulls);
		info->version = DatumGetInt64(store->values[nkeys]);
		info->xmin = HeapTupleHeaderGetXmin(tuple->t_data);
		return true;
	}

	/* The hint was wrong, as it can be after the key was deleted. */
	return at_least > 0 && versions_find(store, key, 0, info);
}

void
versions_append(VersionStore *store, Datum *values, bool *nulls)
{
	HeapTuple tuple = catalog_form_row(store->catalog, store->table.heap, values, nulls);

	indexed_insert(store->table, tuple, values);
	heap_freetuple(tuple);
	store->appended = true;
}
