/*
 * indexed_table.c
 *	  Direct inserts that keep every index of a table whole.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "meta/indexed_table.h"

static bool
is_main_index(Relation index)
{
	Form_pg_index form = index->rd_index;

	if (!form->indisvalid || form->indnkeyatts < 2 || index->rd_rel->relam != BTREE_AM_OID)
		return false;
	for (int i = 0; i < form->indnatts; i++)
	{
		if (form->indkey.values[i] != i + 1 || index->rd_indoption[i] != 0)
			return false;
	}
	return heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL);
}

static void
check_maintainable(Relation heap, Relation index)
{
	if (index->rd_rel->relam != BTREE_AM_OID ||
		!heap_attisnull(index->rd_indextuple, Anum_pg_index_indexprs, NULL) ||
		!heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot maintain index \"%s\" of table \"%s\"",
							   RelationGetRelationName(index), RelationGetRelationName(heap)),
						errhint("Drop the index.")));
}

static void
close_indexes(IndexedTable table, LOCKMODE mode)
{
	ListCell *cell;

	foreach (cell, table.others)
		index_close(lfirst(cell), mode);
	if (table.index != NULL)
		index_close(table.index, mode);
}

bool
indexed_open(IndexedTable *table, LOCKMODE mode, bool wait)
{
	List	 *oids = RelationGetIndexList(table->heap);
	bool	  busy = false;
	ListCell *cell;

	table->index = NULL;
	table->others = NIL;
	foreach (cell, oids)
	{
		Relation index;

		if (!wait && !ConditionalLockRelationOid(lfirst_oid(cell), mode))
		{
			busy = true;
			break;
		}
		index = index_open(lfirst_oid(cell), wait ? mode : NoLock);
		if (table->index == NULL && is_main_index(index))
			table->index = index;
		else if (mode == AccessShareLock || !index->rd_index->indisready)
			index_close(index, mode);
		else
		{
			check_maintainable(table->heap, index);
			table->others = lappend(table->others, index);
		}
	}
	list_free(oids);

	if (table->index != NULL && !busy)
		return true;
	close_indexes(*table, mode);
	return false;
}

IndexedTable
indexed_open_catalog(CatalogTable *catalog, LOCKMODE mode)
{
	IndexedTable table = {.heap = catalog_open(catalog, mode)};

	if (!indexed_open(&table, mode, true))
		catalog_damaged(psprintf("Table \"%s\" has lost its primary key.", catalog->name));
	return table;
}

void
indexed_close(IndexedTable table, LOCKMODE mode)
{
	close_indexes(table, mode);
	table_close(table.heap, mode);
}

void
heap_insert_undecoded(Relation heap, HeapTuple tuple)
{
	heap_insert(heap, tuple, GetCurrentCommandId(true), HEAP_INSERT_NO_LOGICAL, NULL);
}

void
index_insert_tuple(Relation heap, Relation index, HeapTuple tuple, IndexUniqueCheck check)
{
	Datum key[INDEX_MAX_KEYS];
	bool  nulls[INDEX_MAX_KEYS];

	check_maintainable(heap, index);
	for (int i = 0; i < index->rd_index->indnatts; i++)
		key[i] = heap_getattr(tuple, index->rd_index->indkey.values[i], RelationGetDescr(heap),
							  &nulls[i]);
	index_insert(index, key, nulls, &tuple->t_self, heap, check, false, NULL);
}

void
indexed_insert(IndexedTable table, HeapTuple tuple, Datum *values)
{
	bool	  nulls[INDEX_MAX_KEYS] = {false};
	ListCell *cell;

	/* Our callers' locks make keys unique, and a B-tree needs no IndexInfo. */
	heap_insert_undecoded(table.heap, tuple);
	index_insert(table.index, values, nulls, &tuple->t_self, table.heap, UNIQUE_CHECK_NO, false,
				 NULL);

	foreach (cell, table.others)
		index_insert_tuple(table.heap, lfirst(cell), tuple, UNIQUE_CHECK_NO);
}

void
indexed_scan_key(ScanKey key, int attnum, Oid type, StrategyNumber strategy, Datum value)
{
	RegProcedure procedure;

	if (strategy == BTGreaterEqualStrategyNumber)
		procedure = F_INT8GE;
	else if (strategy == BTLessEqualStrategyNumber)
		procedure = F_INT8LE;
	else if (type == TEXTOID)
		procedure = F_TEXTEQ;
	else
		procedure = type == INT2OID ? F_INT2EQ : type == INT4OID ? F_INT4EQ : F_INT8EQ;
	ScanKeyInit(key, attnum, strategy, procedure, value);
}

TupleTableSlot *
indexed_slot(IndexedTable table)
{
	return MakeSingleTupleTableSlot(RelationGetDescr(table.heap), &TTSOpsBufferHeapTuple);
}
