/*
 * role_settings.c
 *	  The settings that a client's role would have in an SQL session.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"

#include "kafka/process/role_settings.h"
#include "util/role_config.h"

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
take_setting(const char *name, const char *value, void *context)
{
	RoleSettings *settings = context;
	bool		  on;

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

RoleSettings
role_settings_read(Oid role)
{
	RoleSettings settings = {0};

	role_config_each(role, take_setting, &settings);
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
