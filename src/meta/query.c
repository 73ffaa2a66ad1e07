/*
 * query.c
 *	  Running SQL as the extension's owner.
 */
#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "commands/trigger.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "meta/extension_version.h"
#include "meta/tables.h"

#define RESTRICTED_KINDS "restrict_nonsystem_relation_kind"

static Oid
catalog_owner(void)
{
	Oid schema = catalog_schema();

	return GetSysCacheOid1(NAMESPACEOID, Anum_pg_namespace_nspowner, ObjectIdGetDatum(schema));
}

/* The setting lasts until restore_user. */
static void
set_for_call(const char *name, const char *value)
{
	set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

SavedUser
become_catalog_owner(void)
{
	const char *restricted = GetConfigOption(RESTRICTED_KINDS, true, false);
	SavedUser	saved;

	GetUserIdAndSecContext(&saved.user, &saved.security_context);
	SetUserIdAndSecContext(catalog_owner(), saved.security_context | SECURITY_LOCAL_USERID_CHANGE |
												SECURITY_RESTRICTED_OPERATION);
	saved.guc_level = NewGUCNestLevel();
	set_for_call("search_path", "pg_catalog, pg_temp");

	/* The catalog's views are written by triggers, which that role would skip. */
	if (SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA)
		set_for_call("session_replication_role", "origin");

	/* The oldest minor releases lack this setting, which can forbid the use of views. */
	if (restricted != NULL && restricted[0] != '\0')
		set_for_call(RESTRICTED_KINDS, "");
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

typedef struct KeptPlan
{
	uint64	   hash;
	char	  *sql;
	SPIPlanPtr plan;
} KeptPlan;

/*
 * Planning costs several times as much as running most of our statements.  Queries,
 * inserts and whatever has arguments have one of a few fixed texts, so their plans are kept.
 */
static SPIPlanPtr
plan_for(const char *sql, int nargs, Oid *types)
{
	static HTAB *plans;
	uint64		 hash = hash_bytes_extended((const unsigned char *) sql, (int) strlen(sql), 0);
	KeptPlan	*kept;
	SPIPlanPtr	 plan;
	char		*text;

	if (nargs == 0 && strncmp(sql, "SELECT", strlen("SELECT")) != 0 &&
		strncmp(sql, "INSERT", strlen("INSERT")) != 0)
		return SPI_prepare(sql, 0, NULL);
	if (plans == NULL)
		plans = hash_create("pg_topics plans", 64,
							&(HASHCTL){.keysize = sizeof(uint64), .entrysize = sizeof(KeptPlan)},
							HASH_ELEM | HASH_BLOBS);

	/* A kept plan must suit a table that has grown since, so it uses an index where it can. */
	set_for_call("enable_seqscan", "off");
	set_for_call("jit", "off");
	kept = hash_search(plans, &hash, HASH_FIND, NULL);
	if (kept != NULL)
		return strcmp(kept->sql, sql) == 0 ? kept->plan : SPI_prepare(sql, nargs, types);

	plan = SPI_prepare_cursor(sql, nargs, types, CURSOR_OPT_GENERIC_PLAN);
	text = MemoryContextStrdup(TopMemoryContext, sql);
	SPI_keepplan(plan);
	*(KeptPlan *) hash_search(plans, &hash, HASH_ENTER, NULL) = (KeptPlan){hash, text, plan};
	return plan;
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

	status = SPI_execute_snapshot(plan_for(sql, nargs, types), values, nulls, snapshot,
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
