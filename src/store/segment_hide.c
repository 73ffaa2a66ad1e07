/*
 * segment_hide.c
 *	  Keeping segments out of dumps, publications and lists of tables.
 *
 * A segment has a materialized view's kind, which is a heap that SQL cannot change
 * and that no publication includes.  It starts as an ordinary table, because those of
 * version 0.1.0 and of its dumps do, and only its entry in pg_class changes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "commands/view.h"
#include "parser/analyze.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "meta/extension_version.h"
#include "meta/tables.h"
#include "store/segment_hide.h"

/* It is never run.  pg_upgrade makes the columns from it. */
#define SEGMENT_QUERY \
	"SELECT NULL::pg_catalog.int4 AS partition, NULL::pg_catalog.int8 AS last_offset," \
	" NULL::pg_catalog.int8 AS max_timestamp, NULL::pg_catalog.int8 AS checkpoint," \
	" NULL::pg_catalog.int4 AS lateness, NULL::pg_catalog.bool AS strays," \
	" NULL::pg_catalog.bytea AS batch WHERE false"

/* pg_dump would repeat a grant on a member, for a segment that the restore does not have. */
static void
rewrite_class_row(Oid relid, bool as_view)
{
	Relation  classes = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	bool	  isnull;
	Datum	  acl;
	Oid		 *grantees = NULL;
	int		  ngrantees = 0;

	if (row == NULL)
		elog(ERROR, "cache lookup failed for relation %u", relid);
	acl = heap_getattr(row, Anum_pg_class_relacl, RelationGetDescr(classes), &isnull);
	if (!isnull)
		ngrantees = aclmembers(DatumGetAclP(acl), &grantees);
	if (as_view)
	{
		((Form_pg_class) GETSTRUCT(row))->relkind = RELKIND_MATVIEW;
		((Form_pg_class) GETSTRUCT(row))->relreplident = REPLICA_IDENTITY_NOTHING;
	}
	if (as_view || !isnull)
	{
		row = heap_modify_tuple_by_cols(row, RelationGetDescr(classes), 1,
										&(int){Anum_pg_class_relacl}, &(Datum){0}, &(bool){true});
		CatalogTupleUpdate(classes, &row->t_self, row);
		updateAclDependencies(RelationRelationId, relid, 0,
							  ((Form_pg_class) GETSTRUCT(row))->relowner, ngrantees, grantees, 0,
							  NULL);
		CommandCounterIncrement();
	}
	table_close(classes, RowExclusiveLock);
}

void
segment_join_extension(Oid relid)
{
	ObjectAddress table;
	ObjectAddress extension;

	/* This keeps VACUUM from writing to the row in pg_class meanwhile. */
	LockRelationOid(relid, ShareUpdateExclusiveLock);
	ObjectAddressSet(table, RelationRelationId, relid);
	ObjectAddressSet(extension, ExtensionRelationId, get_extension_oid(EXTENSION_NAME, false));
	if (!OidIsValid(getExtensionOfObject(RelationRelationId, relid)))
		recordDependencyOn(&table, &extension, DEPENDENCY_EXTENSION);
	else
		removeExtObjInitPriv(relid, RelationRelationId);
	rewrite_class_row(relid, false);
	CommandCounterIncrement();
	UnlockRelationOid(relid, ShareUpdateExclusiveLock);
}

static void
leave_extension(Oid class, Oid object)
{
	deleteDependencyRecordsForClass(class, object, ExtensionRelationId, DEPENDENCY_EXTENSION);
}

void
segment_leave_extension(Oid relid)
{
	leave_extension(RelationRelationId, relid);

	/* An upgrade to PostgreSQL 17 or later makes its types members too. */
	leave_extension(TypeRelationId, get_rel_type_id(relid));
	leave_extension(TypeRelationId, get_array_type(get_rel_type_id(relid)));
	CommandCounterIncrement();
}

bool
segment_was_hidden(Oid relid)
{
	return IsDefinedRewriteRule(relid, ViewSelectRuleName);
}

void
segment_hide(Oid relid)
{
	RawStmt statement = {.type = T_RawStmt, .stmt = parse_statement(SEGMENT_QUERY)};

	LockRelationOid(relid, AccessExclusiveLock);
	if (get_rel_relkind(relid) != RELKIND_RELATION || segment_was_hidden(relid))
		return;
	segment_join_extension(relid);
	rewrite_class_row(relid, true);
	StoreViewQuery(relid, parse_analyze_fixedparams(&statement, SEGMENT_QUERY, NULL, 0, NULL),
				   false);
	CommandCounterIncrement();
}
