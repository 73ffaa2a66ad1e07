/*
 * capture_trigger.c
 *	  The trigger that publishes a captured table's changes.
 *
 * It writes with the privilege of the captured table's owner, so whoever may
 * change the table needs none on the topic.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "cluster/citus.h"
#include "cluster/shards.h"
#include "meta/placement.h"
#include "meta/tables.h"
#include "table/capture.h"
#include "table/capture_record.h"

/* Lasts for one statement on one table. */
typedef struct Publisher
{
	const char	*topic_name;
	uint64		 opened_at; /* catalog_changes */
	Oid			 source;	/* the captured table, of which this may be a partition */
	Oid			 owner;
	char		*source_name;
	CitusTable	 citus; /* of the table that the trigger is on */
	bool		 on_shard;
	ChangeWriter changes;
} Publisher;

/* A partitioned table whose TRUNCATE has been published, so its partitions need not be. */
typedef struct Truncation
{
	Oid	  source;
	int32 topic_id;
} Truncation;

static struct
{
	FullTransactionId transaction;
	SubTransactionId  subtransaction;
	CommandId		  command;
	List			 *published;
} truncating;

static void
describe_source(Publisher *publisher, Relation source)
{
	StringInfo fields = &publisher->changes.value;

	publisher->source = RelationGetRelid(source);
	publisher->owner = source->rd_rel->relowner;
	publisher->source_name = get_rel_name(citus_table(publisher->source).relid);
	appendStringInfoString(fields, "\"schema\":");
	escape_json(fields, get_namespace_name(RelationGetNamespace(source)));
	appendStringInfoString(fields, ",\"table\":");
	escape_json(fields, publisher->source_name);
	publisher->changes.source_fields = pstrdup(fields->data);
}

/* The ancestor that the partition's trigger was cloned from. */
static void
describe_ancestor(Publisher *publisher, Relation partition)
{
	ListCell *cell;

	foreach (cell, get_partition_ancestors(RelationGetRelid(partition)))
	{
		Relation ancestor = table_open(lfirst_oid(cell), AccessShareLock);
		Trigger *trigger = capture_find(ancestor, publisher->topic_name);
		bool	 found = trigger != NULL && !trigger->tgisclone;

		if (found)
			describe_source(publisher, ancestor);
		table_close(ancestor, AccessShareLock);
		if (found)
			return;
	}

	/* It is being detached concurrently. */
	describe_source(publisher, partition);
}

static Publisher *
make_publisher(Relation table, const Trigger *trigger)
{
	Publisher	  *publisher = palloc0(sizeof(Publisher));
	CaptureOptions options = capture_options_of(trigger);
	TupleDesc	   desc = RelationGetDescr(table);

	publisher->topic_name = options.topic;
	publisher->citus = citus_table(RelationGetRelid(table));
	publisher->on_shard = publisher->citus.relid != RelationGetRelid(table);
	publisher->changes.old = options.old;
	publisher->changes.unchanged = options.unchanged;
	publisher->changes.rows =
		row_writer_create(desc, capture_key_columns(table, &options), list_length(options.keys),
						  capture_withheld_columns(&options, desc));
	initStringInfo(&publisher->changes.value);
	if (trigger->tgisclone)
		describe_ancestor(publisher, table);
	else
		describe_source(publisher, table);
	return publisher;
}

static void
open_topic(Publisher *publisher)
{
	if (likely(publisher->opened_at == catalog_changes))
		return;
	publisher->opened_at = catalog_changes;
	publisher->changes.topic = topic_open_as(publisher->topic_name, publisher->owner, TOPIC_WRITE);
	publisher->changes.relays =
		publisher->on_shard && topic_is_distributed(publisher->changes.topic);
}

/* The rows of Citus's tables are in their shards, and of a shard's copies only one may publish. */
static bool
is_silent(const Publisher *publisher)
{
	return publisher->citus.spread != SPREAD_NONE &&
		   (!publisher->on_shard ||
			(publisher->citus.spread == SPREAD_REFERENCE && citus_local_node() != 0));
}

static void
publish_all_rows(Publisher *publisher, Relation table,
				 void (*publish_row)(ChangeWriter *, TupleTableSlot *))
{
	Snapshot		snapshot = register_latest_snapshot();
	TableScanDesc	scan = table_beginscan(table, snapshot, 0, NULL);
	TupleTableSlot *row = table_slot_create(table, NULL);
	MemoryContext	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "captured row", ALLOCSET_DEFAULT_SIZES);

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		CHECK_FOR_INTERRUPTS();
		publish_row(&publisher->changes, row);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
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
publish_rows_of_shards(Publisher *publisher, Relation table)
{
	TupleTableSlot *row = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsVirtual);
	MemoryContext	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "captured row", ALLOCSET_DEFAULT_SIZES);
	SavedUser saved = become_catalog_owner();
	Portal	  rows;

	SPI_connect();
	rows = SPI_cursor_open_with_args(
		NULL,
		psprintf("SELECT * FROM %s",
				 quote_qualified_identifier(get_namespace_name(RelationGetNamespace(table)),
											RelationGetRelationName(table))),
		0, NULL, NULL, NULL, false, CURSOR_OPT_NO_SCROLL);

	/* The first fetch brings all rows to this node. */
	SPI_cursor_fetch(rows, true, 1);
	restore_user(saved);
	while (SPI_processed > 0)
	{
		SPITupleTable *fetched = SPI_tuptable;
		MemoryContext  caller = MemoryContextSwitchTo(scratch);

		store_live_columns(fetched->vals[0], fetched->tupdesc, row);
		publish_read(&publisher->changes, row);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
		SPI_freetuptable(fetched);
		SPI_cursor_fetch(rows, true, 1);
	}
	SPI_cursor_close(rows);
	SPI_finish();
	ExecDropSingleTupleTableSlot(row);
}

/* Whether this very command has published a truncation of the source. */
static bool
truncation_is_published(const Publisher *publisher)
{
	ListCell *cell;

	if (!FullTransactionIdEquals(truncating.transaction, GetTopFullTransactionId()) ||
		truncating.subtransaction != GetCurrentSubTransactionId() ||
		truncating.command != GetCurrentCommandId(true))
	{
		truncating.transaction = GetTopFullTransactionId();
		truncating.subtransaction = GetCurrentSubTransactionId();
		truncating.command = GetCurrentCommandId(true);
		truncating.published = NIL;
	}
	foreach (cell, truncating.published)
	{
		Truncation *done = lfirst(cell);

		if (done->source == publisher->source && done->topic_id == publisher->changes.topic->id)
			return true;
	}
	return false;
}

static void
remember_truncation(const Publisher *publisher)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Truncation	 *done = palloc(sizeof(Truncation));

	*done = (Truncation){publisher->source, publisher->changes.topic->id};
	truncating.published = lappend(truncating.published, done);
	MemoryContextSwitchTo(caller);
}

/*
 * One record in every partition says that the table is empty.  That cannot
 * describe the loss of some of its rows, nor remove keys from a compacted topic.
 */
static void
publish_truncate(Publisher *publisher, Relation table)
{
	if (truncation_is_published(publisher))
		return;
	if (RelationGetRelid(table) == publisher->source && !publisher->on_shard &&
		!topic_is_compacted(publisher->changes.topic))
	{
		publish_truncation(&publisher->changes);
		remember_truncation(publisher);
	}
	else if (table->rd_rel->relkind == RELKIND_RELATION)
		publish_all_rows(publisher, table, publish_delete);
}

static void
publish(Publisher *publisher, TriggerData *fired)
{
	TupleTableSlot *row = fired->tg_trigslot;

	if (is_silent(publisher))
		return;
	open_topic(publisher);
	if (TRIGGER_FIRED_BY_TRUNCATE(fired->tg_event))
		publish_truncate(publisher, fired->tg_relation);
	else if (TRIGGER_FIRED_BY_UPDATE(fired->tg_event))
		publish_update(&publisher->changes, row, fired->tg_newslot);
	else if (TRIGGER_FIRED_BY_INSERT(fired->tg_event))
		publish_insert(&publisher->changes, row);
	else
		publish_delete(&publisher->changes, row);
}

static void
name_capture(void *context)
{
	const Publisher *publisher = context;

	errcontext("capture of table \"%s\" to topic \"%s\"", publisher->source_name,
			   publisher->topic_name);
}

/* A column's type can have a cast to json, which must not run with the caller's privileges. */
static void
publish_as_read(Relation table, const Trigger *trigger)
{
	Publisher			*publisher = make_publisher(table, trigger);
	ErrorContextCallback context = {error_context_stack, name_capture, publisher};
	SavedUser			 saved = {.guc_level = NewGUCNestLevel()};

	GetUserIdAndSecContext(&saved.user, &saved.security_context);
	SetUserIdAndSecContext(publisher->owner,
						   saved.security_context | SECURITY_RESTRICTED_OPERATION);
	error_context_stack = &context;
	open_topic(publisher);
	if (publisher->citus.spread == SPREAD_NONE)
		publish_all_rows(publisher, table, publish_read);
	else
		publish_rows_of_shards(publisher, table);
	error_context_stack = context.previous;
	restore_user(saved);
}

/*
 * Making the triggers has waited for the table's writers, and keeps others out
 * until we commit.  So the latest snapshot, whatever our isolation level, has
 * every change that will not fire them, and our records come before any that does.
 * Row security does not apply, as it does not to the triggers.
 */
void
capture_publish_snapshot(Oid relid, const char *topic)
{
	List		 *tables = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE
							   ? find_all_inheritors(relid, ShareRowExclusiveLock, NULL)
							   : list_make1_oid(relid);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "captured table", ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	foreach (cell, tables)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		Relation	  table = table_open(lfirst_oid(cell), NoLock);
		Trigger		 *trigger = capture_find(table, topic);

		if (table->rd_rel->relkind == RELKIND_FOREIGN_TABLE)
			ereport(
				ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("cannot take a snapshot of foreign table \"%s\"",
						RelationGetRelationName(table)),
				 errhint("Capture the other partitions one by one, or leave out \"snapshot\".")));
		if (table->rd_rel->relkind == RELKIND_RELATION && trigger != NULL)
			publish_as_read(table, trigger);
		table_close(table, NoLock);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
}

/* The row trigger that says what to publish; NULL if only the TRUNCATE one is left. */
static const Trigger *
defining_trigger(FunctionCallInfo fcinfo)
{
	TriggerData *fired = (TriggerData *) fcinfo->context;

	if (CALLED_AS_TRIGGER(fcinfo) && fired->tg_trigger->tgnargs > 0)
	{
		if (TRIGGER_FIRED_BY_TRUNCATE(fired->tg_event))
			return capture_truncate_is_first(fired->tg_relation, fired->tg_trigger)
					   ? capture_find(fired->tg_relation, fired->tg_trigger->tgargs[0])
					   : NULL;
		if (TRIGGER_FIRED_FOR_ROW(fired->tg_event) && TRIGGER_FIRED_AFTER(fired->tg_event) &&
			fired->tg_trigger->tgnargs > 1)
			return fired->tg_trigger;
	}
	ereport(ERROR, (errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
					errmsg("this function serves only the triggers that topics.capture() makes"),
					errhint("Drop the trigger, and call topics.capture().")));
}

PG_FUNCTION_INFO_V1(topics_publish_change);
Datum
topics_publish_change(PG_FUNCTION_ARGS)
{
	const Trigger		*trigger = defining_trigger(fcinfo);
	TriggerData			*fired = (TriggerData *) fcinfo->context;
	ErrorContextCallback context = {.previous = error_context_stack, .callback = name_capture};

	if (trigger == NULL)
		PG_RETURN_POINTER(NULL);
	if (fcinfo->flinfo->fn_extra == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		fcinfo->flinfo->fn_extra = make_publisher(fired->tg_relation, trigger);
		MemoryContextSwitchTo(caller);
	}

	context.arg = fcinfo->flinfo->fn_extra;
	error_context_stack = &context;
	publish(context.arg, fired);
	error_context_stack = context.previous;
	PG_RETURN_POINTER(NULL);
}
