/*
 * storage_guard.c
 *	  Following the DDL that touches segments, the catalog's storage or the dump's table.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "admin/storage_guard.h"
#include "meta/tables.h"
#include "store/segment_hide.h"

#define SEGMENTS_WHERE(condition) \
	"SELECT c.oid FROM pg_class c WHERE relnamespace = '" DATA_SCHEMA "'::regnamespace" \
	" AND relname ~ '^segment_[0-9]+$' AND " condition

/* InvalidOid unless the relation is in our schema. */
static Oid
data_relation(const RangeVar *name)
{
	Oid relid = name != NULL ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;

	return OidIsValid(relid) && get_rel_namespace(relid) == get_namespace_oid(DATA_SCHEMA, false)
			   ? relid
			   : InvalidOid;
}

static bool
may_reach_segments(const GrantStmt *command)
{
	ListCell *cell;

	foreach (cell, command->objtype == OBJECT_TABLE ? command->objects : NIL)
	{
		if (command->targtype == ACL_TARGET_ALL_IN_SCHEMA
				? strcmp(strVal(lfirst(cell)), DATA_SCHEMA) == 0
				: OidIsValid(data_relation(lfirst(cell))))
			return true;
	}
	return false;
}

/* GRANT ... ON ALL TABLES reaches segments too, though a dump needs no grant on them. */
static void
forget_grants_on_segments(void)
{
	ListCell *cell;

	foreach (cell, catalog_query_ids(SEGMENTS_WHERE("relacl IS NOT NULL"), NULL, 0))
		segment_join_extension(lfirst_oid(cell));
}

/*
 * A dump of 0.1.0 makes each segment as a table, and its index after its rows.  An empty
 * one that the catalog does not know may yet get rows, from a dump of data alone.  That
 * one stays a table until the topic's first maintenance.
 */
static void
adopt_segment(Oid relid)
{
	if (catalog_execute(SEGMENTS_WHERE("c.oid = $1"), OID_ARG(relid)) == 0)
		return;
	if (catalog_execute(
			"SELECT WHERE pg_relation_size($1) > 0 OR $2 IN"
			" (SELECT 'segment_' || id FROM topics_data.segment WHERE id = substr($2, 9)::bigint)",
			OID_ARG(relid), TEXT_ARG(get_rel_name(relid))) > 0)
		segment_hide(relid);
	else
		segment_join_extension(relid);
}

/* pg_restore --disable-triggers turns it off, like those of any table that it loads. */
static void
keep_loader_enabled(Oid relid)
{
	if (catalog_execute(
			"SELECT FROM pg_trigger WHERE tgrelid = $1 AND tgname = 'load_dump' AND tgenabled <> 'A'",
			OID_ARG(relid)) == 0)
		return;

	/* The caller could turn it off, whereas the extension's owner may not own the table. */
	SPI_connect();
	SPI_execute("ALTER TABLE topics_data.dump ENABLE ALWAYS TRIGGER load_dump", false, 0);
	SPI_finish();
}

/* These are what restores, test cleaners and replication tools do to every table. */
static bool
is_routine_change(Node *command)
{
	ListCell *cell;

	if (!IsA(command, AlterTableStmt))
		return IsA(command, AlterTableMoveAllStmt) || IsA(command, GrantStmt);
	foreach (cell, ((AlterTableStmt *) command)->cmds)
	{
		switch (lfirst_node(AlterTableCmd, cell)->subtype)
		{
			case AT_DisableTrigAll:
			case AT_DisableTrigUser:
			case AT_EnableTrigAll:
			case AT_EnableTrigUser:
			case AT_EnableAlwaysTrig:
			case AT_ChangeOwner:
			case AT_ReplicaIdentity:
			case AT_SetTableSpace:
				break;
			default:
				return false;
		}
	}
	return true;
}

/*
 * The database's owner owns the dump's table, and a superuser's pg_dump plans a query on it.
 * That would evaluate an expression in an index or in statistics, also those of a child.
 */
static void
refuse_changes_to_dump(void)
{
	if (catalog_query(
			"SELECT FROM pg_extension e, pg_event_trigger_ddl_commands() c"
			" WHERE e.extname = 'pg_topics' AND (c.classid = 'pg_class'::regclass AND ("
			"  c.objid = e.extconfig[1]"
			"  OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = e.extconfig[1] AND inhparent = c.objid))"
			" OR EXISTS (SELECT FROM pg_depend d WHERE d.classid = c.classid AND d.objid = c.objid"
			"  AND d.refclassid = 'pg_class'::regclass AND d.refobjid = e.extconfig[1]))",
			NULL, 0, NULL, NULL) > 0)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("cannot change table %s.dump, through which pg_dump reads topics",
							   DATA_SCHEMA),
						errhint("Leave out schema %s.", DATA_SCHEMA)));
}

void
guard_storage(Node *command)
{
	Oid relid;

	if (!superuser() && !is_routine_change(command))
		refuse_changes_to_dump();
	if (IsA(command, GrantStmt) && may_reach_segments((GrantStmt *) command))
		forget_grants_on_segments();
	else if (IsA(command, IndexStmt) &&
			 OidIsValid(relid = data_relation(((IndexStmt *) command)->relation)))
		adopt_segment(relid);
	else if (IsA(command, AlterTableStmt) &&
			 OidIsValid(relid = data_relation(((AlterTableStmt *) command)->relation)))
		keep_loader_enabled(relid);
	else if (IsA(command, RefreshMatViewStmt) &&
			 OidIsValid(relid = data_relation(((RefreshMatViewStmt *) command)->relation)))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot refresh \"%s\", which stores data of pg_topics",
							   get_rel_name(relid)),
						errhint("Leave out the materialized views in schema %s.", DATA_SCHEMA)));
}
