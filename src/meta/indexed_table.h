/*
 * indexed_table.h
 *	  A table that we read and write through its index, without the executor.
 */
#ifndef TOPICS_INDEXED_TABLE_H
#define TOPICS_INDEXED_TABLE_H

#include "access/genam.h"
#include "executor/tuptable.h"

#include "meta/tables.h"

typedef struct IndexedTable
{
	Relation heap;
	Relation index;	 /* on the table's first columns */
	List	*others; /* that a writer must maintain, as in REINDEX CONCURRENTLY */
} IndexedTable;

/*
 * Opens the indexes of table->heap, which is locked.  Returns false, with none
 * open, if the one we need is missing, or if a lock is busy and !wait.
 */
extern bool indexed_open(IndexedTable *table, LOCKMODE mode, bool wait);

/* Opens a catalog table with its indexes, or raises 55000. */
extern IndexedTable indexed_open_catalog(CatalogTable *catalog, LOCKMODE mode);

/* Closes the heap too. */
extern void indexed_close(IndexedTable table, LOCKMODE mode);

/* "values" has the tuple's columns, at least those of the main index. */
extern void indexed_insert(IndexedTable table, HeapTuple tuple, Datum *values);

/* The two halves of that.  No logical decoder sees the row. */
extern void heap_insert_undecoded(Relation heap, HeapTuple tuple);
extern void index_insert_tuple(Relation heap, Relation index, HeapTuple tuple,
							   IndexUniqueCheck check);

/* Equality on an integer or text column, or a bound on a bigint one. */
extern void indexed_scan_key(ScanKey key, int attnum, Oid type, StrategyNumber strategy,
							 Datum value);

/* Drop it with ExecDropSingleTupleTableSlot. */
extern TupleTableSlot *indexed_slot(IndexedTable table);

#endif
