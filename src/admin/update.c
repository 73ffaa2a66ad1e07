/*
 * update.c
 *	  What the update script needs and cannot say in SQL.
 */
#include "postgres.h"

#include "storage/lmgr.h"

#include "meta/tables.h"

/* LOCK TABLE refuses foreign tables. */
PG_FUNCTION_INFO_V1(topics_lock_all);
Datum
topics_lock_all(PG_FUNCTION_ARGS)
{
	List	 *tables = catalog_query_ids("SELECT t.ftrelid FROM pg_foreign_table t"
											 " JOIN pg_foreign_server s ON s.oid = t.ftserver"
											 " WHERE s.srvname = 'pg_topics' ORDER BY 1",
										 NULL, 0);
	ListCell *cell;

	foreach (cell, tables)
		LockRelationOid(lfirst_oid(cell), AccessExclusiveLock);
	PG_RETURN_VOID();
}
