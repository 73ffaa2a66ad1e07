/*
 * record_rows.h
 *	  Catalog tables that keep records outside the log, one to a row.
 *
 * Such a table's list of columns starts with those of its main index, and ends
 * with "key", "value" and "headers", all bytea.  A row is inserted and deleted,
 * and never updated.
 */
#ifndef TOPICS_RECORD_ROWS_H
#define TOPICS_RECORD_ROWS_H

#include "batch/batch.h"
#include "meta/indexed_table.h"
#include "meta/tables.h"

typedef struct RecordRows
{
	const CatalogTable *catalog;
	IndexedTable		table;
	LOCKMODE			mode;
	bool				changed;
	IndexScanDesc		scan;

	/* The current row, and its listed columns. */
	TupleTableSlot *row;
	Datum			values[MAX_CATALOG_COLUMNS];
	bool			nulls[MAX_CATALOG_COLUMNS];
} RecordRows;

/* The lock is dropped at the close, unless a row was inserted or deleted. */
extern void rows_open(RecordRows *rows, CatalogTable *catalog, LOCKMODE mode);
extern void rows_close(RecordRows *rows);

/* Starts a scan of one of the table's indexes, and ends any earlier scan. */
extern void rows_scan(RecordRows *rows, Relation index, Snapshot snapshot, ScanKey keys, int nkeys);
extern bool rows_next(RecordRows *rows, ScanDirection direction);
extern void rows_end_scan(RecordRows *rows);

/* These are of the current row.  The bytes last until the next row, or longer with "copy". */
extern Bytes rows_key(const RecordRows *rows);
extern void	 rows_record(const RecordRows *rows, Record *record, bool copy);

/* The columns before the record's must have been put in rows->values, and none is null. */
extern void rows_insert(RecordRows *rows, const Record *record);

/* False if the current row is gone, or if another transaction is deleting it and !wait. */
extern bool rows_delete(RecordRows *rows, bool wait);

/* Deletes the committed rows that have this key, and that number in their first column. */
extern void rows_delete_key(CatalogTable *catalog, int32 owner_id, Bytes key);

#endif
