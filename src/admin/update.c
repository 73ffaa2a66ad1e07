/*
 * update.c
 *	  What the update script needs and cannot say in SQL.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/extension.h"
#include "storage/lmgr.h"
#include "utils/inval.h"

#include "meta/definition.h"
#include "meta/tables.h"
#include "meta/topic.h"
#include "store/segment_hide.h"

/*
 * LOCK TABLE refuses foreign tables.  A call of the old library that waits for one of
 * these locks must then load its topic again.  pg_topics_end.sql makes that fail.
 */
PG_FUNCTION_INFO_V1(topics_lock_all);
Datum
topics_lock_all(PG_FUNCTION_ARGS)
{
	List	 *tables = catalog_query_ids("SELECT t.ftrelid FROM pg_foreign_table t"
											 " JOIN pg_foreign_server s ON s.oid = t.ftserver"
											 " WHERE s.srvname = 'pg_topics' ORDER BY 1",
										 NULL, 0);
	ListCell *cell;

	/* The script copies the catalog, and would lose what commits while it waits here. */
	if (IsolationUsesXactSnapshot())
		ereport(ERROR, (errcode(ERRCODE_INVALID_TRANSACTION_STATE),
						errmsg("pg_topics can be updated only at isolation level READ COMMITTED"),
						errhint("Run it after BEGIN ISOLATION LEVEL READ COMMITTED.")));
	foreach (cell, tables)
	{
		LockRelationOid(lfirst_oid(cell), AccessExclusiveLock);
		CacheInvalidateRelcacheByRelid(lfirst_oid(cell));
	}
	PG_RETURN_VOID();
}

/* Grants that a script makes count as the extension's own, and would be left out of dumps. */
static void
let_dumpers_read(void)
{
	creating_extension = false;
	catalog_query("DO $$ DECLARE r regrole; BEGIN FOR r IN TABLE topics_data.dumpers LOOP"
				  " EXECUTE (SELECT format('GRANT SELECT ON %s TO %s', string_agg(format("
				  "  'topics_data.%I, topics_data.%I', name, '" STORAGE_PREFIX
				  "' || name), ', '), r)"
				  "  FROM topics_data.catalog_tables()); END LOOP; END $$",
				  NULL, 0, NULL, NULL);
	creating_extension = true;
}

PG_FUNCTION_INFO_V1(topics_finish_update);
Datum
topics_finish_update(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	foreach (cell,
			 catalog_query_ids(
				 "SELECT c.oid FROM topics_data.segment s JOIN pg_class c"
				 " ON c.relname = ('segment_' || s.id)::name AND c.relnamespace = '" DATA_SCHEMA
				 "'::regnamespace",
				 NULL, 0))
		segment_hide(lfirst_oid(cell));
	foreach (cell, topic_list_ids())
		definition_store(lfirst_int(cell));
	let_dumpers_read();
	PG_RETURN_VOID();
}
