/*
 * catalog_write.c
 *	  The trigger through which SQL changes a catalog table.
 *
 * SQL cannot write to a materialized view, which is what stores the rows.  So each
 * has a view in front of it, with the same columns first and the row's ctid last.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "meta/indexed_table.h"
#include "meta/tables.h"

static void
check_columns(Relation view, Relation storage)
{
	TupleDesc shown = RelationGetDescr(view);
	TupleDesc stored = RelationGetDescr(storage);
	bool	  match =
		shown->natts > stored->natts && TupleDescAttr(shown, shown->natts - 1)->atttypid == TIDOID;

	for (int i = 0; match && i < stored->natts; i++)
		match = TupleDescAttr(shown, i)->atttypid == TupleDescAttr(stored, i)->atttypid;
	if (!match)
		catalog_damaged(
			psprintf("View \"%s\" does not match its storage.", RelationGetRelationName(view)));
}

static void
insert_row(Relation storage, TupleTableSlot *row)
{
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(storage), row->tts_values, row->tts_isnull);
	ListCell *cell;

	heap_insert_undecoded(storage, tuple);
	foreach (cell, RelationGetIndexList(storage))
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		if (index->rd_index->indisready)
			index_insert_tuple(storage, index, tuple,
							   index->rd_index->indisunique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO);
		index_close(index, RowExclusiveLock);
	}
}

/* Waits for whoever is changing the row, and finds its newest version.  False if it is gone. */
static bool
lock_row(Relation storage, TupleTableSlot *seen, TupleTableSlot *newest)
{
	ItemPointerData tid = *(ItemPointer) DatumGetPointer(seen->tts_values[seen->tts_nvalid - 1]);
	TM_FailureData	failure;

	return table_tuple_lock(storage, &tid, GetActiveSnapshot(), newest, GetCurrentCommandId(true),
							LockTupleExclusive, LockWaitBlock, TUPLE_LOCK_FLAG_FIND_LAST_VERSION,
							&failure) == TM_Ok;
}

/* Columns that the statement left alone keep what another transaction has made of them. */
static void
update_row(Relation storage, TupleTableSlot *old, TupleTableSlot *new, TupleTableSlot *newest)
{
	TupleDesc desc = RelationGetDescr(storage);
	bool	 *changed = palloc(sizeof(bool) * desc->natts);
	HeapTuple tuple;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		changed[i] = old->tts_isnull[i] != new->tts_isnull[i] ||
					 (!new->tts_isnull[i] && !datum_image_eq(old->tts_values[i], new->tts_values[i],
															 column->attbyval, column->attlen));
	}
	tuple = heap_modify_tuple(ExecFetchSlotHeapTuple(newest, false, NULL), desc, new->tts_values,
							  new->tts_isnull, changed);
	CatalogTupleUpdate(storage, &newest->tts_tid, tuple);
}

static bool
change_row(Relation storage, TriggerData *trigger)
{
	TupleTableSlot *newest = table_slot_create(storage, NULL);
	bool			found = lock_row(storage, trigger->tg_trigslot, newest);

	if (found && TRIGGER_FIRED_BY_DELETE(trigger->tg_event))
		CatalogTupleDelete(storage, &newest->tts_tid);
	else if (found)
	{
		slot_getallattrs(trigger->tg_newslot);
		update_row(storage, trigger->tg_trigslot, trigger->tg_newslot, newest);
	}
	ExecDropSingleTupleTableSlot(newest);
	return found;
}

PG_FUNCTION_INFO_V1(topics_write_catalog);
Datum
topics_write_catalog(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = catalog_trigger(fcinfo);
	Relation	 storage;
	bool		 done = true;

	if (!TRIGGER_FIRED_INSTEAD(trigger->tg_event))
		elog(ERROR, "function was not called by a view's trigger");

	/* A test cleaner that goes through views too would leave topics' tables without topics. */
	if (TRIGGER_FIRED_BY_DELETE(trigger->tg_event) && !InLocalUserIdChange())
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("cannot delete from \"%s\", which is part of the catalog of pg_topics",
						RelationGetRelationName(trigger->tg_relation)),
				 errhint("Leave out schema %s, and use topics.delete_records().", DATA_SCHEMA)));
	storage = table_open(catalog_storage_relid(RelationGetRelationName(trigger->tg_relation)),
						 RowExclusiveLock);
	check_columns(trigger->tg_relation, storage);

	slot_getallattrs(trigger->tg_trigslot);
	if (TRIGGER_FIRED_BY_INSERT(trigger->tg_event))
		insert_row(storage, trigger->tg_trigslot);
	else
		done = change_row(storage, trigger);
	table_close(storage, NoLock);

	if (!done)
		return PointerGetDatum(NULL);
	return PointerGetDatum(TRIGGER_FIRED_BY_UPDATE(trigger->tg_event) ? trigger->tg_newtuple
																	  : trigger->tg_trigtuple);
}
