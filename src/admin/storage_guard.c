/*
 * storage_guard.c
 *	  Following the DDL that touches segments, the catalog's storage or the dump's table.
 */
#include "postgres.h"

#include "catalog/namespace.h"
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
			OID_ARG(relid)) > 0)
		catalog_query("ALTER TABLE topics_data.dump ENABLE ALWAYS TRIGGER load_dump", NULL, 0, NULL,
					  NULL);
}

void
guard_storage(Node *command)
{
	Oid relid;

	if (IsA(command, GrantStmt) && ((GrantStmt *) command)->objtype == OBJECT_TABLE)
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
