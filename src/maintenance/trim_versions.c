/*
 * trim_versions.c
 *	  Keeping the catalog small, by deleting the versions that newer ones have replaced.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/datum.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "maintenance/trim_versions.h"
#include "maintenance/vacuum.h"
#include "meta/indexed_table.h"
#include "meta/tables.h"
#include "util/polite_lock.h"

typedef struct TrimStep
{
	Trim *trim;
	List *tables;
	List *versioned;
	Oid	  table;
} TrimStep;

static bool
same_key(TupleTableSlot *left, TupleTableSlot *right, int nkeys)
{
	for (int i = nkeys - 1; i >= 0; i--)
	{
		Form_pg_attribute column = TupleDescAttr(left->tts_tupleDescriptor, i);

		if (!datum_image_eq(left->tts_values[i], right->tts_values[i], column->attbyval,
							column->attlen))
			return false;
	}
	return true;
}

/*
 * A version goes only once every snapshot sees a newer one.  A look-up that
 * began before the newer one came would otherwise find neither.
 */
static void
trim_versions(Task *task, void *arg)
{
	TrimStep	   *step = arg;
	IndexedTable	table = {.heap = table_open(step->table, RowExclusiveLock)};
	TransactionId	horizon = GetOldestNonRemovableTransactionId(table.heap);
	TupleTableSlot *row;
	TupleTableSlot *newest;
	IndexScanDesc	scan;
	bool			superseded = false;
	int				nkeys;

	if (!indexed_open(&table, RowExclusiveLock, true))
		elog(ERROR, "table \"%s\" has lost its primary key", RelationGetRelationName(table.heap));
	nkeys = IndexRelationGetNumberOfKeyAttributes(table.index) - 1;
	row = indexed_slot(table);
	newest = MakeSingleTupleTableSlot(RelationGetDescr(table.heap), &TTSOpsVirtual);
	scan = index_beginscan_compat(table.heap, table.index, GetActiveSnapshot(), 0);
	index_rescan(scan, NULL, 0, NULL, 0);

	while (index_getnext_slot(scan, BackwardScanDirection, row))
	{
		HeapTuple	   tuple = ExecFetchSlotHeapTuple(row, false, NULL);
		TM_FailureData failure;

		CHECK_FOR_INTERRUPTS();
		slot_getsomeattrs(row, nkeys);
		if (TTS_EMPTY(newest) || !same_key(newest, row, nkeys))
		{
			ExecCopySlot(newest, row);
			superseded = false;
		}
		else
			step->trim->unfinished = true;

		/* If someone else is deleting the row, so much the better. */
		if (superseded)
			heap_delete(table.heap, &row->tts_tid, GetCurrentCommandId(true), InvalidSnapshot,
						false, &failure, false);
		else
		{
			superseded = TransactionIdPrecedes(HeapTupleHeaderGetXmin(tuple->t_data), horizon);
			step->trim->rows++;
		}
	}
	index_endscan(scan);
	ExecDropSingleTupleTableSlot(newest);
	ExecDropSingleTupleTableSlot(row);
	indexed_close(table, NoLock);
}

static void
collect_table(HeapTuple row, TupleDesc desc, void *context)
{
	TrimStep *step = context;
	bool	  isnull;
	Oid		  relid = DatumGetObjectId(heap_getattr(row, 1, desc, &isnull));

	step->tables = lappend_oid(step->tables, relid);
	if (DatumGetBool(heap_getattr(row, 2, desc, &isnull)))
		step->versioned = lappend_oid(step->versioned, relid);
}

static void
list_tables(Task *task, void *arg)
{
	TrimStep	 *step = arg;
	Relation	  any = table_open(catalog_storage_relid("topic"), AccessShareLock);
	TransactionId horizon = GetOldestNonRemovableTransactionId(any);

	table_close(any, AccessShareLock);

	/* Beside an old snapshot, each look would cost more than the last and free nothing. */
	step->trim->unfinished = horizon == step->trim->horizon;
	if (step->trim->unfinished)
		return;
	step->trim->horizon = horizon;

	MemoryContextSwitchTo(task->context);
	catalog_query("SELECT format('topics_data.%I', '" STORAGE_PREFIX
				  "' || name)::regclass::oid, versioned"
				  " FROM topics_data.catalog_tables()",
				  NULL, 0, collect_table, step);
}

static void
vacuum_catalog_table(Task *task, void *relid)
{
	/* A trim comes every few thousand changes, and millions of scheduled records may be waiting. */
	vacuum_table(task, *(Oid *) relid, VACUUM_SHRINK | VACUUM_IF_WORTHWHILE);
}

void
trim_catalog(Task *task, Trim *trim)
{
	TrimStep  step = {.trim = trim};
	ListCell *cell;

	task_run(task, list_tables, &step);
	foreach (cell, step.versioned)
	{
		step.table = lfirst_oid(cell);
		task_run(task, trim_versions, &step);
	}
	foreach (cell, step.tables)
		task_run(task, vacuum_catalog_table, &lfirst_oid(cell));
	trim->unfinished |= task->problem[0] != '\0';
}
