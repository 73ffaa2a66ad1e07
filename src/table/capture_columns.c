/*
 * capture_columns.c
 *	  Keeping a capture's lists of columns in step with ALTER TABLE.
 *
 * The lists hold names, because a dump keeps those and not numbers, and because
 * a partition's columns can be in another order than its parent's.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "parser/parse_relation.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "meta/query.h"
#include "table/capture.h"

static bool
renames_column(Node *command)
{
	return IsA(command, RenameStmt) && (((RenameStmt *) command)->renameType == OBJECT_COLUMN ||
										((RenameStmt *) command)->renameType == OBJECT_ATTRIBUTE);
}

static List *
actions_on_columns(Node *command)
{
	List	 *actions = NIL;
	ListCell *cell;

	foreach (cell, IsA(command, AlterTableStmt) ? ((AlterTableStmt *) command)->cmds : NIL)
	{
		AlterTableCmd *action = lfirst(cell);

		if (action->subtype == AT_AddColumn || action->subtype == AT_DropColumn)
			actions = lappend(actions, action);
	}
	return actions;
}

/* A name that was once excluded stays so, as a column that takes it over has the same secrets. */
static void
follow_rename(CaptureOptions *options, const RenameStmt *command)
{
	String *before = makeString(command->subname);
	String *after = makeString(command->newname);

	options->columns = list_delete(options->columns, after);
	if (list_member(options->excluded, before))
		options->excluded = list_append_unique(options->excluded, after);
	else if (list_member(options->columns, before) && !list_member(options->excluded, after))
		options->columns = lappend(options->columns, after);
	options->columns = list_delete(options->columns, before);
}

static void
follow_action(CaptureOptions *options, Relation table, const AlterTableCmd *action)
{
	bool	adds = action->subtype == AT_AddColumn;
	String *name = makeString(adds ? castNode(ColumnDef, action->def)->colname : action->name);

	/* A child by inheritance can keep a column that its parent drops. */
	if (attnameAttNum(table, strVal(name), false) <= 0)
		options->columns = list_delete(options->columns, name);
	else if (adds && options->excluded != NIL && !list_member(options->excluded, name))
		options->columns = list_append_unique(options->columns, name);
}

/* CREATE OR REPLACE TRIGGER would enable a trigger that is disabled, and refuses a partition's. */
static void
store_arguments(Relation table, const Trigger *trigger, List *arguments)
{
	Relation	   triggers = table_open(TriggerRelationId, RowExclusiveLock);
	int			   columns[] = {Anum_pg_trigger_tgnargs, Anum_pg_trigger_tgargs};
	Datum		   values[lengthof(columns)];
	bool		   nulls[lengthof(columns)] = {0};
	StringInfoData packed;
	ScanKeyData	   key;
	SysScanDesc	   scan;
	HeapTuple	   row;
	ListCell	  *cell;

	initStringInfo(&packed);
	foreach (cell, arguments)
		appendBinaryStringInfo(&packed, strVal(lfirst(cell)),
							   (int) strlen(strVal(lfirst(cell))) + 1);
	values[0] = Int16GetDatum((int16) list_length(arguments));
	values[1] = PointerGetDatum(cstring_to_text_with_len(packed.data, packed.len));

	ScanKeyInit(&key, Anum_pg_trigger_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(trigger->tgoid));
	scan = systable_beginscan(triggers, TriggerOidIndexId, true, NULL, 1, &key);
	if ((row = systable_getnext(scan)) == NULL)
		elog(ERROR, "could not find trigger %u", trigger->tgoid);
	row = heap_modify_tuple_by_cols(row, RelationGetDescr(triggers), lengthof(columns), columns,
									values, nulls);
	CatalogTupleUpdate(triggers, &row->t_self, row);
	systable_endscan(scan);
	table_close(triggers, RowExclusiveLock);
	CacheInvalidateRelcache(table);
}

static void
follow_in_table(Oid relid, Node *command)
{
	Relation  table = try_relation_open(relid, AccessShareLock);
	ListCell *cell;

	if (table == NULL)
		return;
	foreach (cell, capture_triggers(table, true))
	{
		CaptureOptions options = capture_options_of(lfirst(cell));
		ListCell	  *action;

		/* The command may have named a parent, whose own check does not look at this table. */
		capture_key_columns(table, &options);
		if (options.all_columns)
			continue;
		if (renames_column(command))
			follow_rename(&options, (RenameStmt *) command);
		foreach (action, actions_on_columns(command))
			follow_action(&options, table, lfirst(action));
		store_arguments(table, lfirst(cell), capture_arguments(&options));
	}
	relation_close(table, AccessShareLock);
}

/* The command has reached the table's partitions and children, or the tables of a type. */
void
capture_follow_columns(Oid relid, Node *command)
{
	List	 *roots = list_make1_oid(relid);
	List	 *tables = NIL;
	ListCell *cell;

	if (!renames_column(command) && actions_on_columns(command) == NIL)
		return;
	if (get_rel_relkind(relid) == RELKIND_COMPOSITE_TYPE)
		roots = catalog_query_ids("SELECT oid FROM pg_class WHERE reloftype = $1",
								  SQL_ARGS(OID_ARG(get_rel_type_id(relid))));
	foreach (cell, roots)
		tables = list_concat(tables, find_all_inheritors(lfirst_oid(cell), NoLock, NULL));
	list_sort(tables, list_oid_cmp);
	list_deduplicate_oid(tables);
	foreach (cell, tables)
		follow_in_table(lfirst_oid(cell), command);
	CommandCounterIncrement();
}
