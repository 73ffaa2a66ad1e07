/*
 * segment_ddl.c
 *	  Creating and dropping segment tables.
 *
 * This goes below SQL, so that no event trigger fires during a commit and no
 * default privilege opens a segment to anyone.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/reloptions.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "meta/tables.h"
#include "store/segment.h"
#include "store/segment_ddl.h"
#include "store/segment_hide.h"
#include "store/uncommitted_batch.h"

char *
segment_table_name(int64 id)
{
	return psprintf("segment_" INT64_FORMAT, id);
}

Oid
segment_table_oid(int64 id)
{
	return catalog_relid(segment_table_name(id));
}

static TupleDesc
segment_descriptor(void)
{
	static const struct
	{
		const char *name;
		Oid			type;
	} columns[SEGMENT_COLUMNS] = {
		{"partition", INT4OID},	 {"last_offset", INT8OID}, {"max_timestamp", INT8OID},
		{"checkpoint", INT8OID}, {"lateness", INT4OID},	   {"strays", BOOLOID},
		{"batch", BYTEAOID},
	};
	TupleDesc desc = CreateTemplateTupleDesc(SEGMENT_COLUMNS);

	for (int i = 0; i < SEGMENT_COLUMNS; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), columns[i].name, columns[i].type, -1, 0);

	/* Batches come compressed. */
	TupleDescAttr(desc, SEGMENT_COLUMN_BATCH)->attstorage = TYPSTORAGE_EXTERNAL;
	return desc;
}

/* A dump of 0.1.0 sets the sequence, perhaps back. */
static int64
unused_segment_id(void)
{
	int64 id;

	do
		id = catalog_next_id("segment_ids");
	while (OidIsValid(segment_table_oid(id)));
	return id;
}

int64
segment_create_table(Oid tablespace)
{
	SavedUser saved = become_catalog_owner();
	int64	  id = unused_segment_id();
	char	 *name = segment_table_name(id);
	Snapshot  snapshot = register_latest_snapshot();
	List	 *settings;
	Oid		  relid;

	/* No row needs TOAST, even where a restore adds it.  Nobody plans queries on a segment. */
	settings = list_make2(
		makeDefElem("toast_tuple_target", (Node *) makeInteger(TOAST_TUPLE_TARGET_MAIN), -1),
		makeDefElem("autovacuum_analyze_threshold", (Node *) makeInteger(PG_INT32_MAX), -1));

	/* The index goes where the table does, whoever happens to roll. */
	set_config_option("default_tablespace",
					  OidIsValid(tablespace) ? get_tablespace_name(tablespace) : "", PGC_USERSET,
					  PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	PushActiveSnapshot(snapshot);
	relid = heap_create_with_catalog(name, get_namespace_oid(DATA_SCHEMA, false), tablespace,
									 InvalidOid, InvalidOid, InvalidOid, GetUserId(),
									 HEAP_TABLE_AM_OID, segment_descriptor(), NIL, RELKIND_RELATION,
									 RELPERSISTENCE_PERMANENT, false, false, ONCOMMIT_NOOP,
									 transformRelOptions(0, settings, NULL, NULL, true, false),
									 false, false, true, InvalidOid, NULL);
	CommandCounterIncrement();
	define_index_compat(
		relid, parse_statement(psprintf("CREATE INDEX %s_offsets ON %s.%s (partition, last_offset)"
										" WITH (deduplicate_items = off)",
										name, DATA_SCHEMA, name)));
	CommandCounterIncrement();

	/* It has joined the extension whose script is running, if there is one. */
	if (creating_extension)
		segment_leave_extension(relid);
	segment_hide(relid);
	PopActiveSnapshot();
	UnregisterSnapshot(snapshot);
	restore_user(saved);
	return id;
}

void
segment_drop_table(int64 id)
{
	ObjectAddress table;

	ObjectAddressSet(table, RelationRelationId, segment_table_oid(id));
	if (!OidIsValid(table.objectId))
		return;
	LockRelationOid(table.objectId, AccessExclusiveLock);
	uncommitted_forget_segment(id);
	segment_leave_extension(table.objectId);
	performDeletion(&table, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
}
