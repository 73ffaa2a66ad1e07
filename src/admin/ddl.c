/*
 * ddl.c
 *	  The event triggers that keep a topic and its table together.
 *
 * There are many ways to spell a change to a table, so we look at the result of
 * a command, and undo it by raising an error.  A new table that passes gets
 * its topic here, which is how a restore makes topics.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_inherits.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "commands/tablecmds.h"
#include "foreign/foreign.h"
#include "parser/parse_func.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "admin/admin.h"
#include "admin/ddl.h"
#include "admin/define.h"
#include "admin/storage_guard.h"
#include "cluster/citus.h"
#include "cluster/repeat.h"
#include "meta/extension_version.h"
#include "meta/placement.h"
#include "meta/tables.h"
#include "pipeline/relay.h"
#include "store/reserve.h"
#include "table/capture.h"
#include "table/topic_table.h"
#include "write/buffer.h"

static object_access_hook_type next_access_hook;

static Node *
fired_by(FunctionCallInfo fcinfo)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "function was not called by an event trigger");
	return ((EventTriggerData *) fcinfo->context)->parsetree;
}

/* The catalog is half made while our install or update script runs. */
static bool
in_own_script(void)
{
	return creating_extension && CurrentExtensionObject == get_extension_oid(EXTENSION_NAME, true);
}

static void
refuse(const char *action, const char *hint)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot %s a topic's table", action), errhint("%s", hint)));
}

static void
refuse_inheritance(Oid relid)
{
	if (is_wrapper_table(relid))
		refuse("use inheritance or partitioning with", "Combine it with other tables in a view.");
}

static bool
has_column_options(Oid relid)
{
	for (int column = 1; column <= RECORD_COLUMNS; column++)
	{
		if (GetForeignColumnOptions(relid, (AttrNumber) column) != NIL)
			return true;
	}
	return false;
}

static bool
has_action(Node *command, AlterTableType type)
{
	ListCell *cell;

	foreach (cell, IsA(command, AlterTableStmt) ? ((AlterTableStmt *) command)->cmds : NIL)
	{
		if (lfirst_node(AlterTableCmd, cell)->subtype == type)
			return true;
	}
	return false;
}

static void
check_topic_table(Relation table, Node *command)
{
	Oid	   relid = RelationGetRelid(table);
	bool   creates = IsA(command, CreateForeignTableStmt);
	Topic *topic = creates ? NULL : topic_find_by_relid(relid);
	bool   renames_table = IsA(command, RenameStmt) && ((RenameStmt *) command)->subname == NULL;

	if (renames_table || RelationGetNamespace(table) != get_namespace_oid(TOPIC_SCHEMA, false))
		refuse("rename or move", "It is named after the topic, in schema \"" TOPIC_SCHEMA
								 "\". A view can give it another name.");
	if (!topic_table_has_columns(table, topic))
		refuse("change the columns of",
			   "topics.set_types() changes the types of key and value. Put other data in headers.");

	/* Defaults, generated columns and NOT NULL are all in "constr". */
	if (RelationGetDescr(table)->constr != NULL || table->trigdesc != NULL)
		refuse("add a constraint, default or trigger to",
			   "topics.produce() and Kafka clients would bypass it. Put it on a view instead.");
	if (has_column_options(relid) || has_action(command, AT_GenericOptions))
		refuse("set options on", "Use topics.configure().");
	if (has_superclass(relid))
		refuse_inheritance(relid);

	if (creates)
		define_topic(table);
	else if (topic != NULL && has_action(command, AT_ChangeOwner))
		definition_owner_changed(topic);
}

/* A table that a command made or changed, and its parent if it has one. */
static void
collect_table(HeapTuple row, TupleDesc desc, void *context)
{
	List **tables = context;
	bool   isnull;
	Datum  parent = heap_getattr(row, 2, desc, &isnull);

	if (!isnull)
		refuse_inheritance(DatumGetObjectId(parent));
	*tables =
		list_append_unique_oid(*tables, DatumGetObjectId(heap_getattr(row, 1, desc, &isnull)));
}

static List *
changed_tables(void)
{
	List *tables = NIL;

	catalog_query(
		"SELECT coalesce(t.tgrelid, c.objid), i.inhparent"
		" FROM pg_event_trigger_ddl_commands() c"
		" LEFT JOIN pg_trigger t ON c.classid = 'pg_trigger'::regclass AND t.oid = c.objid"
		" LEFT JOIN pg_inherits i ON c.classid = 'pg_class'::regclass AND i.inhrelid = c.objid"
		" WHERE c.classid = 'pg_class'::regclass OR t.oid IS NOT NULL",
		NULL, 0, collect_table, &tables);
	return tables;
}

/* The command's target is the parent, so the partition is not among the changed tables. */
static void
check_attach_or_detach(AlterTableStmt *command)
{
	ListCell *cell;

	foreach (cell, command->cmds)
	{
		AlterTableCmd *action = lfirst(cell);
		Oid			   partition;

		if (action->def == NULL || !IsA(action->def, PartitionCmd))
			continue;
		partition = RangeVarGetRelid(((PartitionCmd *) action->def)->name, NoLock, true);
		if (!OidIsValid(partition))
			continue;
		refuse_inheritance(partition);
		capture_sync_partitions(partition);
	}
}

static void
check_tables(Node *command)
{
	bool	  creates = IsA(command, CreateStmt) || IsA(command, CreateSchemaStmt);
	ListCell *cell;

	foreach (cell, changed_tables())
	{
		Oid		 relid = lfirst_oid(cell);
		Relation table = try_relation_open(relid, AccessShareLock);

		if (table == NULL)
			continue;
		if (is_wrapper_table(relid))
			check_topic_table(table, command);
		else
			capture_check_table(table);
		relation_close(table, AccessShareLock);
		capture_follow_columns(relid, command);
		if (creates)
			capture_sync_partitions(relid);
	}
	if (IsA(command, AlterTableStmt))
		check_attach_or_detach((AlterTableStmt *) command);
}

static void
check_rename(RenameStmt *command)
{
	const char *name = NULL;

	if (command->renameType == OBJECT_SCHEMA &&
		(strcmp(command->subname, "topics") == 0 || strcmp(command->subname, TOPIC_SCHEMA) == 0 ||
		 strcmp(command->subname, DATA_SCHEMA) == 0 ||
		 strcmp(command->subname, "topics_report") == 0))
		name = command->subname;
	if ((command->renameType == OBJECT_FOREIGN_SERVER || command->renameType == OBJECT_FDW) &&
		strcmp(strVal(command->object), WRAPPER_NAME) == 0)
		name = WRAPPER_NAME;
	if (name != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("cannot rename \"%s\"", name),
				 errdetail("Extension pg_topics finds it by that name.")));
}

/* A dump of a captured table alone would otherwise restore one that refuses every write. */
static void
check_new_trigger(CreateTrigStmt *command)
{
	const char *name = command->args != NIL ? strVal(linitial(command->args)) : "";

	if (LookupFuncName(command->funcname, 0, NULL, false) !=
		LookupFuncName(list_make2(makeString(DATA_SCHEMA), makeString("publish_change")), 0, NULL,
					   false))
		return;

	if (command->row && citus_local_node() != NO_NODE)
		capture_sync_shards(command->trigname);

	/* The coordinator has checked it, and the topic of a reference table need not be here. */
	if (citus_local_node() != NO_NODE && citus_is_participant() && superuser())
	{
		relay_check_preloaded();
		return;
	}

	/* It writes as the table's owner, so the TRIGGER privilege is not enough. */
	RangeVarGetRelidExtended(command->relation, NoLock, 0, RangeVarCallbackOwnsRelation, NULL);

	/* A parallel restore of 0.1.0's dump may have made only the topic's table so far. */
	if (catalog_execute(
			"SELECT FROM pg_class WHERE relnamespace = '" TOPIC_SCHEMA "'::regnamespace"
			" AND (relname = $1::name OR length($1) > 63 AND starts_with($1, split_part(relname, '~', 1)))",
			TEXT_ARG(name)) == 0)
		ereport(
			ERROR,
			(errcode(ERRCODE_UNDEFINED_OBJECT),
			 errmsg("cannot capture table \"%s\" to topic \"%s\", which does not exist",
					command->relation->relname, name),
			 errhint(
				 "Dump the topic's table too, or create the topic and call topics.capture().")));
}

PG_FUNCTION_INFO_V1(topics_after_ddl);
Datum
topics_after_ddl(PG_FUNCTION_ARGS)
{
	Node	 *command = fired_by(fcinfo);
	ListCell *cell;

	/* While the extension awaits its update, other tables must still be free to change. */
	if (IsBinaryUpgrade || !extension_version_matches() || in_own_script())
		PG_RETURN_VOID();

	guard_storage(command);
	repeat_privileges(command);
	if (IsA(command, GrantStmt) || IsA(command, IndexStmt) || IsA(command, RefreshMatViewStmt))
		PG_RETURN_VOID();
	if (IsA(command, DropOwnedStmt))
	{
		foreach (cell, ((DropOwnedStmt *) command)->roles)
			drop_groups_of_role(get_rolespec_oid(lfirst(cell), false));
	}
	else
	{
		if (IsA(command, RenameStmt))
			check_rename((RenameStmt *) command);
		else if (IsA(command, CreateTrigStmt))
			check_new_trigger((CreateTrigStmt *) command);
		check_tables(command);
	}
	PG_RETURN_VOID();
}

/* With its topic table gone a topic cannot be loaded; its id and name are enough to delete it. */
static void
collect_topic(HeapTuple row, TupleDesc desc, void *context)
{
	List **topics = context;
	Topic *topic = palloc0(sizeof(Topic));
	bool   isnull;

	topic->id = DatumGetInt32(heap_getattr(row, 1, desc, &isnull));
	topic->name = TextDatumGetCString(heap_getattr(row, 2, desc, &isnull));
	*topics = lappend(*topics, topic);
}

/* This reads nothing of our catalog, and so works whatever its version. */
static bool
dropped_a_topic_table(void)
{
	return run_query("SELECT FROM pg_event_trigger_dropped_objects()"
					 " WHERE object_type = 'foreign table' AND schema_name = '" TOPIC_SCHEMA "'",
					 NULL, 0, NULL, NULL) > 0;
}

PG_FUNCTION_INFO_V1(topics_after_drop);
Datum
topics_after_drop(PG_FUNCTION_ARGS)
{
	Node	 *command = fired_by(fcinfo);
	List	 *topics = NIL;
	bool	  cascades;
	ListCell *cell;

	if (IsBinaryUpgrade || !(IsA(command, DropStmt) || IsA(command, DropOwnedStmt)))
		PG_RETURN_VOID();
	if (in_own_script())
		PG_RETURN_VOID();
	if (!extension_version_matches() && !dropped_a_topic_table())
		PG_RETURN_VOID();
	cascades = (IsA(command, DropStmt) ? ((DropStmt *) command)->behavior
									   : ((DropOwnedStmt *) command)->behavior) == DROP_CASCADE;

	catalog_query("SELECT t.id, t.name FROM pg_event_trigger_dropped_objects() d"
				  " JOIN topics_data.topic t ON t.relation = d.object_name"
				  " WHERE d.object_type = 'foreign table' AND d.schema_name = '" TOPIC_SCHEMA "'"
				  " ORDER BY t.id",
				  NULL, 0, collect_topic, &topics);
	foreach (cell, topics)
	{
		if (cascades)
			capture_forget_topic(((Topic *) lfirst(cell))->name, true);
		topic_delete(lfirst(cell));
	}
	PG_RETURN_VOID();
}

/*
 * DROP EXTENSION takes the event triggers with it.  Were it created again, ids
 * would start over, and pending records would go to the wrong topic.
 */
static void
object_accessed(ObjectAccessType access, Oid class, Oid object, int column, void *arg)
{
	if (next_access_hook != NULL)
		next_access_hook(access, class, object, column, arg);
	if (access != OAT_DROP || class != ForeignServerRelationId ||
		object != get_foreign_server_oid(WRAPPER_NAME, true))
		return;
	if (buffer_topic_ids() != NIL)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_IN_USE),
			 errmsg(
				 "cannot drop extension \"pg_topics\" while this transaction has pending records"),
			 errhint("Commit or roll back first.")));

	/* If the drop is rolled back, maintenance makes the file again. */
	reserve_remove();
}

void
ddl_init(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = object_accessed;
}
