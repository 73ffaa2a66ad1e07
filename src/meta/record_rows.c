/*
 * record_rows.c
 *	  Catalog tables that keep records outside the log, one to a row.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "meta/record_rows.h"

/* These count back from the end of the list of columns. */
enum
{
	KEY_COLUMN = -3,
	VALUE_COLUMN,
	HEADERS_COLUMN
};

void
rows_open(RecordRows *rows, CatalogTable *catalog, LOCKMODE mode)
{
	*rows = (RecordRows){
		.catalog = catalog, .table = indexed_open_catalog(catalog, mode), .mode = mode};
}

void
rows_end_scan(RecordRows *rows)
{
	if (rows->scan == NULL)
		return;
	index_endscan(rows->scan);
	ExecDropSingleTupleTableSlot(rows->row);
	rows->scan = NULL;
}

void
rows_close(RecordRows *rows)
{
	rows_end_scan(rows);
	indexed_close(rows->table, rows->changed ? NoLock : rows->mode);
}

void
rows_scan(RecordRows *rows, Relation index, Snapshot snapshot, ScanKey keys, int nkeys)
{
	rows_end_scan(rows);
	rows->row = indexed_slot(rows->table);
	rows->scan = index_beginscan_compat(rows->table.heap, index, snapshot, nkeys);
	index_rescan(rows->scan, keys, nkeys, NULL, 0);
}

bool
rows_next(RecordRows *rows, ScanDirection direction)
{
	CHECK_FOR_INTERRUPTS();
	if (!index_getnext_slot(rows->scan, direction, rows->row))
		return false;
	catalog_read_row(rows->catalog, rows->row, rows->values, rows->nulls);
	return true;
}

static Bytes
get_bytes(const RecordRows *rows, int column, bool copy)
{
	Datum value = rows->values[rows->catalog->ncolumns + column];

	if (rows->nulls[rows->catalog->ncolumns + column])
		return NULL_BYTES;
	return bytes_from_bytea(copy ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value)) : value);
}

static void
set_bytes(RecordRows *rows, int column, Bytes bytes)
{
	rows->nulls[rows->catalog->ncolumns + column] = bytes_is_null(bytes);
	rows->values[rows->catalog->ncolumns + column] =
		PointerGetDatum(bytes_is_null(bytes) ? NULL : bytes_to_bytea(bytes));
}

Bytes
rows_key(const RecordRows *rows)
{
	return get_bytes(rows, KEY_COLUMN, false);
}

void
rows_record(const RecordRows *rows, Record *record, bool copy)
{
	record->key = get_bytes(rows, KEY_COLUMN, copy);
	record->value = get_bytes(rows, VALUE_COLUMN, copy);
	record->headers = get_bytes(rows, HEADERS_COLUMN, copy);
	record->headers.len = Max(record->headers.len, 0);
}

void
rows_insert(RecordRows *rows, const Record *record)
{
	memset(rows->nulls, false, sizeof(rows->nulls));
	set_bytes(rows, KEY_COLUMN, record->key);
	set_bytes(rows, VALUE_COLUMN, record->value);
	set_bytes(rows, HEADERS_COLUMN, record->headers.len > 0 ? record->headers : NULL_BYTES);
	indexed_insert(rows->table,
				   catalog_form_row(rows->catalog, rows->table.heap, rows->values, rows->nulls),
				   rows->values);
	rows->changed = true;
}

bool
rows_delete(RecordRows *rows, bool wait)
{
	HeapTupleHeader header = ExecFetchSlotHeapTuple(rows->row, false, NULL)->t_data;
	TM_FailureData	failure;

	/* A command cannot delete a row that it has inserted itself. */
	if (TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(header)))
		CommandCounterIncrement();
	rows->changed = true;
	return heap_delete(rows->table.heap, &rows->row->tts_tid, GetCurrentCommandId(true),
					   InvalidSnapshot, wait, &failure, false) == TM_Ok;
}

void
rows_delete_key(CatalogTable *catalog, int32 owner_id, Bytes key)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics key", ALLOCSET_DEFAULT_SIZES);
	RecordRows	rows;
	ScanKeyData owner;

	rows_open(&rows, catalog, RowExclusiveLock);
	indexed_scan_key(&owner, 1, INT4OID, BTEqualStrategyNumber, Int32GetDatum(owner_id));
	rows_scan(&rows, rows.table.index, SnapshotSelf, &owner, 1);
	while (rows_next(&rows, ForwardScanDirection))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		Bytes		  found = rows_key(&rows);

		if (found.len == key.len && (key.len <= 0 || memcmp(found.data, key.data, key.len) == 0))
			rows_delete(&rows, true);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	rows_close(&rows);
	MemoryContextDelete(scratch);
}
