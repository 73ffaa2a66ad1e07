/*
 * role_settings.c
 *	  The settings that a client's role would have in an SQL session.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"
#include "utils/rel.h"

#include "kafka/process/role_settings.h"

#define READ_ONLY	 "default_transaction_read_only"
#define COMMIT_LEVEL "synchronous_commit"

static const char *const commit_levels[] = {
	[SYNCHRONOUS_COMMIT_OFF] = "off",
	[SYNCHRONOUS_COMMIT_LOCAL_FLUSH] = "local",
	[SYNCHRONOUS_COMMIT_REMOTE_WRITE] = "remote_write",
	[SYNCHRONOUS_COMMIT_REMOTE_FLUSH] = "on",
	[SYNCHRONOUS_COMMIT_REMOTE_APPLY] = "remote_apply",
};

static void
take_setting(RoleSettings *settings, const char *assignment)
{
	const char *name = pnstrdup(assignment, strcspn(assignment, "="));
	const char *value = assignment + Min(strlen(name) + 1, strlen(assignment));
	bool		on;

	if (pg_strcasecmp(name, READ_ONLY) == 0 && parse_bool(value, &on))
		settings->read_only = (RoleSetting){true, on};
	if (pg_strcasecmp(name, COMMIT_LEVEL) == 0)
	{
		const char *level_name = !parse_bool(value, &on) ? value : on ? "on" : "off";

		for (int level = 0; level < (int) lengthof(commit_levels); level++)
			if (pg_strcasecmp(level_name, commit_levels[level]) == 0)
				settings->commit_level = (RoleSetting){true, (int8) level};
	}
}

static void
take_row(RoleSettings *settings, Relation table, Oid database, Oid role)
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
		take_setting(settings, TextDatumGetCString(items[i]));
	systable_endscan(scan);
}

RoleSettings
role_settings_read(Oid role)
{
	RoleSettings settings = {0};
	Relation	 table = table_open(DbRoleSettingRelationId, AccessShareLock);

	/* Each overrides those before it. */
	take_row(&settings, table, InvalidOid, InvalidOid);
	take_row(&settings, table, MyDatabaseId, InvalidOid);
	take_row(&settings, table, InvalidOid, role);
	take_row(&settings, table, MyDatabaseId, role);
	table_close(table, AccessShareLock);
	return settings;
}

void
set_commit_level(int level)
{
	if (level != synchronous_commit)
		set_config_option(COMMIT_LEVEL, commit_levels[level], PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_LOCAL, true, 0, false);
}

static struct config_generic *
find_setting(const char *name)
{
	int						count;
	struct config_generic **settings = get_guc_variables_compat(&count);

	for (int i = 0; i < count; i++)
		if (strcmp(settings[i]->name, name) == 0)
			return settings[i];
	elog(ERROR, "there is no setting \"%s\"", name);
}

void
connect_with_server_settings(const char *database)
{
	static const char *const names[] = {READ_ONLY, COMMIT_LEVEL};
	const char				*values[lengthof(names)];
	GucSource				 sources[lengthof(names)];

	for (int i = 0; i < (int) lengthof(names); i++)
	{
		values[i] = pstrdup(GetConfigOption(names[i], false, false));
		sources[i] = Max(find_setting(names[i])->source, PGC_S_FILE);
	}
	BackgroundWorkerInitializeConnection(database, NULL, 0);
	for (int i = 0; i < (int) lengthof(names); i++)
	{
		struct config_generic *setting = find_setting(names[i]);

		/* No function lowers a setting's source, and a reload yields to a higher one. */
		if (setting->source <= sources[i])
			continue;
		setting->source = setting->reset_source = sources[i];
		SetConfigOption(names[i], values[i], PGC_SIGHUP, sources[i]);
	}
}
