/*
 * capture_snapshot.c
 *	  Beginning a capture with the rows that the table has.
 *
 * Making the triggers keeps the table's writers out until we commit.  So we publish
 * the rows first, and afterwards only what has become of them meanwhile.  Both steps
 * use the latest snapshot, whatever our isolation level.  Row security does not
 * apply, as it does not to the triggers.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "cluster/shards.h"
#include "meta/tables.h"
#include "table/capture.h"
#include "table/capture_record.h"
#include "table/capture_snapshot.h"
#include "table/changed_rows.h"
#include "write/flush.h"

/* More rows than this are written to the log before the writers are stopped, not at the commit. */
#define MANY_ROWS 10000

/* The table, or one of its partitions. */
typedef struct Leaf
{
	Relation table;
	bool	 is_plain; /* a heap of this node's; any other is read once its writers are stopped */
	ChangedRows changed;
	bool	   *is_published; /* for each added row */
} Leaf;

typedef struct Beginning
{
	Relation			  source;
	const CaptureOptions *options;
	List				 *leaves;
	Snapshot			  earlier;
	Snapshot			  later;
	int64				  rows;
} Beginning;

typedef void (*Step)(Beginning *beginning, Leaf *leaf, ChangeWriter *writer);

static List *
open_leaves(Relation source)
{
	Oid		  relid = RelationGetRelid(source);
	List	 *leaves = NIL;
	ListCell *cell;

	foreach (cell, source->rd_rel->relkind == RELKIND_PARTITIONED_TABLE
					   ? find_all_inheritors(relid, SNAPSHOT_LOCK, NULL)
					   : list_make1_oid(relid))
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);
		Leaf	*leaf;

		if (table->rd_rel->relkind == RELKIND_FOREIGN_TABLE)
			ereport(
				ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("cannot take a snapshot of foreign table \"%s\"",
						RelationGetRelationName(table)),
				 errhint("Capture the other partitions one by one, or leave out \"snapshot\".")));
		if (table->rd_rel->relkind != RELKIND_RELATION)
		{
			table_close(table, NoLock);
			continue;
		}
		leaf = palloc(sizeof(Leaf));
		*leaf = (Leaf){table, table->rd_tableam == GetHeapamTableAmRoutine() &&
								  citus_table(lfirst_oid(cell)).spread == SPREAD_NONE};
		leaves = lappend(leaves, leaf);
	}
	return leaves;
}

/* A column's type can have a cast to json, which must not run with the caller's privileges. */
static void
for_each_leaf(Beginning *beginning, Step step)
{
	Oid			  owner = beginning->source->rd_rel->relowner;
	SavedUser	  saved = {.guc_level = NewGUCNestLevel()};
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "captured table", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ListCell	 *cell;

	GetUserIdAndSecContext(&saved.user, &saved.security_context);
	SetUserIdAndSecContext(owner, saved.security_context | SECURITY_RESTRICTED_OPERATION);
	foreach (cell, beginning->leaves)
	{
		Leaf				*leaf = lfirst(cell);
		ChangeWriter		 writer;
		ErrorContextCallback context = {error_context_stack, change_writer_error_context, &writer};

		change_writer_begin(&writer, leaf->table, beginning->source, beginning->options);
		error_context_stack = &context;
		writer.topic = topic_open_as(writer.topic_name, owner, TOPIC_WRITE);
		step(beginning, leaf, &writer);
		error_context_stack = context.previous;
		MemoryContextReset(scratch);
	}
	restore_user(saved);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
read_if_plain(Beginning *beginning, Leaf *leaf, ChangeWriter *writer)
{
	if (leaf->is_plain)
		beginning->rows += publish_all_rows(writer, leaf->table, beginning->earlier, publish_read);
}

/* A query's row lacks the table's dropped columns. */
static void
store_live_columns(HeapTuple tuple, TupleDesc desc, TupleTableSlot *row)
{
	int live = 0;

	ExecClearTuple(row);
	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
	{
		row->tts_isnull[i] = true;
		if (!TupleDescAttr(row->tts_tupleDescriptor, i)->attisdropped)
			row->tts_values[i] = heap_getattr(tuple, ++live, desc, &row->tts_isnull[i]);
	}
	ExecStoreVirtualTuple(row);
}

/* Citus connects as the current user, who must be the one that has locked the shards. */
static void
publish_rows_of_shards(ChangeWriter *writer, Relation table)
{
	TupleTableSlot *row = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsVirtual);
	MemoryContext	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "captured row", ALLOCSET_DEFAULT_SIZES);
	SavedUser saved = become_catalog_owner();
	Portal	  rows;

	SPI_connect();
	rows = SPI_cursor_open_with_args(
		NULL, psprintf("SELECT * FROM %s", capture_table_name(RelationGetRelid(table))), 0, NULL,
		NULL, NULL, false, CURSOR_OPT_NO_SCROLL);

	/* The first fetch brings all rows to this node. */
	SPI_cursor_fetch(rows, true, 1);
	restore_user(saved);
	while (SPI_processed > 0)
	{
		SPITupleTable *fetched = SPI_tuptable;
		MemoryContext  caller = MemoryContextSwitchTo(scratch);

		store_live_columns(fetched->vals[0], fetched->tupdesc, row);
		publish_read(writer, row);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
		SPI_freetuptable(fetched);
		SPI_cursor_fetch(rows, true, 1);
	}
	SPI_cursor_close(rows);
	SPI_finish();
	ExecDropSingleTupleTableSlot(row);
}

static void
read_unless_plain(Beginning *beginning, Leaf *leaf, ChangeWriter *writer)
{
	if (citus_table(RelationGetRelid(leaf->table)).spread != SPREAD_NONE)
		publish_rows_of_shards(writer, leaf->table);
	else if (!leaf->is_plain)
		publish_all_rows(writer, leaf->table, beginning->later, publish_read);
}

static TupleTableSlot *
fetch_row(const Leaf *leaf, ItemPointer id, Snapshot snapshot, TupleTableSlot *slot)
{
	CHECK_FOR_INTERRUPTS();
	if (!table_tuple_fetch_row_version(leaf->table, id, snapshot, slot))
		elog(ERROR, "could not fetch a changed row of \"%s\"",
			 RelationGetRelationName(leaf->table));
	return slot;
}

/* A row whose key has changed is inserted later, as another may have to give that key up first. */
static void
publish_gone_rows(Beginning *beginning, Leaf *leaf, ChangeWriter *writer)
{
	TableScanDesc scan = leaf->is_plain ? table_beginscan_tid(leaf->table, beginning->later) : NULL;
	TupleTableSlot *old = table_slot_create(leaf->table, NULL);
	TupleTableSlot *new = table_slot_create(leaf->table, NULL);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "captured row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (Size i = 0; i < leaf->changed.gone.count; i++)
	{
		ItemPointerData id = leaf->changed.gone.ids[i];
		int64			successor;

		fetch_row(leaf, &id, beginning->earlier, old);
		table_tuple_get_latest_tid(scan, &id);
		successor = row_ids_search(&leaf->changed.added, &id);
		if (successor >= 0 &&
			rows_have_same_key(writer, old, fetch_row(leaf, &id, beginning->later, new)))
		{
			publish_update(writer, old, new);
			leaf->is_published[successor] = true;
		}
		else
			publish_delete(writer, old);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	ExecDropSingleTupleTableSlot(old);
	ExecDropSingleTupleTableSlot(new);
	if (scan != NULL)
		table_endscan(scan);
}

static void
publish_added_rows(Beginning *beginning, Leaf *leaf, ChangeWriter *writer)
{
	TupleTableSlot *row = table_slot_create(leaf->table, NULL);
	MemoryContext	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "captured row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (Size i = 0; i < leaf->changed.added.count; i++)
	{
		if (!leaf->is_published[i])
			publish_insert(writer,
						   fetch_row(leaf, &leaf->changed.added.ids[i], beginning->later, row));
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	ExecDropSingleTupleTableSlot(row);
}

/* No leaf has a writer now, so the latest snapshot has each change that will fire no trigger. */
static void
catch_up(Beginning *beginning)
{
	ListCell *cell;

	beginning->later = register_latest_snapshot();
	foreach (cell, beginning->leaves)
	{
		Leaf *leaf = lfirst(cell);

		if (!leaf->is_plain)
			continue;
		leaf->changed = changed_rows_find(leaf->table, beginning->earlier, beginning->later);
		leaf->is_published =
			palloc_extended(leaf->changed.added.count, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	}
	for_each_leaf(beginning, publish_gone_rows);
	for_each_leaf(beginning, publish_added_rows);
	for_each_leaf(beginning, read_unless_plain);
	UnregisterSnapshot(beginning->later);
}

void
capture_add_with_snapshot(Oid relid, int32 topic_id, const CaptureOptions *options)
{
	Beginning beginning = {table_open(relid, NoLock), options};
	ListCell *cell;

	beginning.leaves = open_leaves(beginning.source);
	beginning.earlier = register_latest_snapshot();
	for_each_leaf(&beginning, read_if_plain);
	if (beginning.rows > MANY_ROWS)
		buffer_flush(topic_id, 0);

	capture_add(relid, topic_id, options);
	catch_up(&beginning);
	UnregisterSnapshot(beginning.earlier);
	foreach (cell, beginning.leaves)
		table_close(((Leaf *) lfirst(cell))->table, NoLock);
	table_close(beginning.source, NoLock);
}
