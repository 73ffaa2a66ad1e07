/*
 * tables.c
 *	  Access to the tables in schema topics_data.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "commands/sequence.h"
#include "commands/trigger.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "meta/extension_version.h"
#include "meta/tables.h"

static Oid
data_schema(void)
{
	Oid schema = get_namespace_oid(DATA_SCHEMA, true);

	if (!OidIsValid(schema))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("extension \"pg_topics\" is not installed in this database"),
						errhint("Run CREATE EXTENSION pg_topics.")));
	return schema;
}

/* InvalidOid if there is no such relation. */
Oid
catalog_relid(const char *name)
{
	Oid schema = data_schema();

	check_extension_version();
	return get_relname_relid(name, schema);
}

Oid
catalog_storage_relid(const char *name)
{
	char stored[NAMEDATALEN];

	snprintf(stored, sizeof(stored), STORAGE_PREFIX "%s", name);
	return catalog_relid(stored);
}

void
catalog_damaged(const char *problem)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		 errmsg("the catalog of pg_topics has been altered"), errdetail_internal("%s", problem),
		 errhint("Undo the change. Only pg_topics may alter what is in schema %s.", DATA_SCHEMA)));
}

void
catalog_find_columns(CatalogTable *table, TupleDesc desc)
{
	Assert(table->ncolumns <= MAX_CATALOG_COLUMNS);
	for (int i = 0; i < table->ncolumns; i++)
	{
		const CatalogColumn *column = &table->columns[i];
		int					 attnum = SPI_fnumber(desc, column->name);

		if (attnum <= 0 || TupleDescAttr(desc, attnum - 1)->atttypid != column->type)
			catalog_damaged(psprintf("Table \"%s\" has no column \"%s\" of type %s.", table->name,
									 column->name, format_type_be(column->type)));
		table->attnums[i] = (AttrNumber) attnum;
	}
}

Relation
catalog_open(CatalogTable *table, LOCKMODE mode)
{
	uint64	 changes;
	Relation relation;

	if (table->found_at == catalog_changes)
	{
		/* Taking the lock brings the news of any change that we waited for. */
		LockRelationOid(table->relid, mode);
		if (table->found_at == catalog_changes)
			return table_open(table->relid, NoLock);
		UnlockRelationOid(table->relid, mode);
	}

	changes = catalog_changes;
	table->found_at = 0;
	table->relid = catalog_storage_relid(table->name);
	relation = try_table_open(table->relid, mode);

	/* An update of the extension may have committed while we waited. */
	check_extension_version();
	if (relation == NULL)
		catalog_damaged(psprintf("Table \"%s\" is missing.", table->name));
	catalog_find_columns(table, RelationGetDescr(relation));
	table->found_at = changes;
	return relation;
}

void
catalog_read_row(const CatalogTable *table, TupleTableSlot *row, Datum *values, bool *nulls)
{
	slot_getallattrs(row);
	for (int i = 0; i < table->ncolumns; i++)
	{
		nulls[i] = row->tts_isnull[table->attnums[i] - 1];
		values[i] = nulls[i] ? 0 : row->tts_values[table->attnums[i] - 1];
	}
}

HeapTuple
catalog_form_row(const CatalogTable *table, Relation relation, const Datum *values,
				 const bool *nulls)
{
	TupleDesc desc = RelationGetDescr(relation);
	Datum	  all_values[MaxHeapAttributeNumber];
	bool	  all_nulls[MaxHeapAttributeNumber];

	memset(all_nulls, true, desc->natts);
	for (int i = 0; i < table->ncolumns; i++)
	{
		all_values[table->attnums[i] - 1] = values[i];
		all_nulls[table->attnums[i] - 1] = nulls[i];
	}
	return heap_form_tuple(desc, all_values, all_nulls);
}

int64
catalog_next_id(const char *sequence)
{
	return nextval_internal(catalog_relid(sequence), false);
}

/*
 * A catalog snapshot for a relation without a system cache is always new.
 * Unlike GetLatestSnapshot, it is allowed during a parallel query.
 */
Snapshot
register_latest_snapshot(void)
{
	return RegisterSnapshot(GetCatalogSnapshot(InvalidOid));
}

static Oid
catalog_owner(void)
{
	Oid schema = data_schema();

	return GetSysCacheOid1(NAMESPACEOID, Anum_pg_namespace_nspowner, ObjectIdGetDatum(schema));
}

SavedUser
become_catalog_owner(void)
{
	SavedUser saved;

	GetUserIdAndSecContext(&saved.user, &saved.security_context);
	SetUserIdAndSecContext(catalog_owner(), saved.security_context | SECURITY_LOCAL_USERID_CHANGE |
												SECURITY_RESTRICTED_OPERATION);
	saved.guc_level = NewGUCNestLevel();
	set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);

	/* The catalog's views are written by triggers, which that role would skip. */
	if (SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA)
		set_config_option("session_replication_role", "origin", PGC_SUSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, 0, false);
	return saved;
}

void
restore_user(SavedUser saved)
{
	AtEOXact_GUC(false, saved.guc_level);
	SetUserIdAndSecContext(saved.user, saved.security_context);
}

void *
parse_statement(const char *sql)
{
	return linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT))->stmt;
}

uint64
run_query(const char *sql, const SqlArg *args, int nargs, RowCallback each_row, void *context)
{
	MemoryContext caller = CurrentMemoryContext;
	SavedUser	  saved = become_catalog_owner();
	Snapshot	  snapshot = register_latest_snapshot();
	Oid			 *types;
	Datum		 *values;
	char		 *nulls;
	int			  status;
	uint64		  processed;

	PushActiveSnapshot(snapshot);
	SPI_connect();
	types = palloc(sizeof(Oid) * nargs);
	values = palloc(sizeof(Datum) * nargs);
	nulls = palloc(nargs);
	for (int i = 0; i < nargs; i++)
	{
		types[i] = args[i].type;
		values[i] = args[i].value;
		nulls[i] = args[i].isnull ? 'n' : ' ';
	}

	status = SPI_execute_snapshot(SPI_prepare(sql, nargs, types), values, nulls, snapshot,
								  InvalidSnapshot, false, true, 0);
	if (status < 0)
		elog(ERROR, "could not run \"%s\": %s", sql, SPI_result_code_string(status));
	processed = SPI_processed;

	if (each_row != NULL)
	{
		SPITupleTable *result = SPI_tuptable;

		MemoryContextSwitchTo(caller);
		for (uint64 i = 0; i < processed; i++)
			each_row(result->vals[i], result->tupdesc, context);
	}

	SPI_finish();
	PopActiveSnapshot();
	UnregisterSnapshot(snapshot);
	restore_user(saved);
	return processed;
}

uint64
catalog_query(const char *sql, const SqlArg *args, int nargs, RowCallback each_row, void *context)
{
	check_extension_version();
	return run_query(sql, args, nargs, each_row, context);
}

static void
collect_id(HeapTuple row, TupleDesc desc, void *context)
{
	List **ids = context;
	bool   isnull;
	Datum  id = heap_getattr(row, 1, desc, &isnull);

	if (TupleDescAttr(desc, 0)->atttypid == INT4OID)
		*ids = lappend_int(*ids, DatumGetInt32(id));
	else
		*ids = lappend_oid(*ids, DatumGetObjectId(id));
}

List *
catalog_query_ids(const char *sql, const SqlArg *args, int nargs)
{
	List *ids = NIL;

	catalog_query(sql, args, nargs, collect_id, &ids);
	return ids;
}

uint32
name_hash(const char *name)
{
	return hash_bytes((const unsigned char *) name, (int) strlen(name));
}

bool
object_lock(ObjectLockKind kind, uint32 id, uint32 subid, LOCKMODE mode, bool wait)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, id, subid, kind);
	return LockAcquire(&tag, mode, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
}

void
object_unlock(ObjectLockKind kind, uint32 id, uint32 subid, LOCKMODE mode)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, id, subid, kind);
	LockRelease(&tag, mode, false);
}
