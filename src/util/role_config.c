/*
 * role_config.c
 *	  What ALTER ROLE and ALTER DATABASE have set for a role's sessions.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "util/role_config.h"

static void
each_of_row(Relation table, Oid database, Oid role, SettingCallback callback, void *context)
{
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple	tuple;
	Datum		array = 0;
	bool		isnull = true;
	Datum	   *items;
	int			count = 0;

	ScanKeyInit(&keys[0], Anum_pg_db_role_setting_setdatabase, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(database));
	ScanKeyInit(&keys[1], Anum_pg_db_role_setting_setrole, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(role));
	scan = systable_beginscan(table, DbRoleSettingDatidRolidIndexId, true, NULL, 2, keys);
	if ((tuple = systable_getnext(scan)) != NULL)
		array = heap_getattr(tuple, Anum_pg_db_role_setting_setconfig, RelationGetDescr(table),
							 &isnull);
	if (!isnull)
		deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &items, NULL,
						  &count);
	for (int i = 0; i < count; i++)
	{
		const char *assignment = TextDatumGetCString(items[i]);
		const char *name = pnstrdup(assignment, strcspn(assignment, "="));

		callback(name, assignment + Min(strlen(name) + 1, strlen(assignment)), context);
	}
	systable_endscan(scan);
}

void
role_config_each(Oid role, SettingCallback callback, void *context)
{
	Relation table = table_open(DbRoleSettingRelationId, AccessShareLock);

	each_of_row(table, InvalidOid, InvalidOid, callback, context);
	each_of_row(table, MyDatabaseId, InvalidOid, callback, context);
	each_of_row(table, InvalidOid, role, callback, context);
	each_of_row(table, MyDatabaseId, role, callback, context);
	table_close(table, AccessShareLock);
}
