/*
 * owner_settings.c
 *	  Giving a handler the settings that its owner would have after logging in.
 *
 * A runner has those of the bootstrap superuser, and a caller of
 * run_subscriptions has its own.  Neither are meant for the handler: they may
 * choose other tables, turn triggers off, or tell a policy who the user is.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"

#include "pipeline/owner_settings.h"
#include "util/role_config.h"

/* DefElems with the value that undoes each of the session's settings, or none to reset it. */
static List *undoing;

/* These belong to the connection or to a transaction that has begun. */
static bool
must_stay(const char *name)
{
	static const char *const names[] = {"role",
										"session_authorization",
										"client_encoding",
										"client_min_messages",
										"application_name",
										"seed",
										"transaction_isolation",
										"transaction_read_only",
										"transaction_deferrable",
										"transaction_timeout"};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (pg_strcasecmp(name, names[i]) == 0)
			return true;
	}
	return false;
}

/* What the server's files say is lost once a login has overridden it, so we go by the built-in. */
static const char *
built_in_value(const struct config_generic *setting)
{
	const char *string;

	switch (setting->vartype)
	{
		case PGC_BOOL:
			return ((const struct config_bool *) setting)->boot_val ? "on" : "off";
		case PGC_INT:
			return psprintf("%d", ((const struct config_int *) setting)->boot_val);
		case PGC_REAL:
			return psprintf("%.17g", ((const struct config_real *) setting)->boot_val);
		case PGC_ENUM:
			return config_enum_lookup_by_value((struct config_enum *) setting,
											   ((const struct config_enum *) setting)->boot_val);
		default:
			string = ((const struct config_string *) setting)->boot_val;
			return string != NULL ? string : "";
	}
}

void
owner_settings_note_session(void)
{
	int						count;
	struct config_generic **settings = get_guc_variables_compat(&count);

	undoing = NIL;
	for (int i = 0; i < count; i++)
	{
		const struct config_generic *setting = settings[i];
		Node						*value = NULL;

		if (setting->context < PGC_SUSET || setting->source < PGC_S_USER ||
			setting->source == PGC_S_OVERRIDE || must_stay(setting->name))
			continue;
		if (setting->reset_source >= PGC_S_USER)
			value = (Node *) makeString(pstrdup(built_in_value(setting)));
		undoing = lappend(undoing, makeDefElem(pstrdup(setting->name), value, -1));
	}
}

bool
owner_settings_would_undo(const char *name)
{
	int						count;
	struct config_generic **settings = get_guc_variables_compat(&count);

	for (int i = 0; i < count; i++)
	{
		if (strcmp(settings[i]->name, name) == 0)
			return settings[i]->source > PGC_S_DATABASE_USER;
	}
	return false;
}

/* As at a login, a value that is no longer valid is passed over. */
static void
set_for_transaction(const char *name, const char *value, void *unused)
{
	if (!must_stay(name))
		set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, DEBUG1,
						  false);
}

void
owner_settings_apply(Oid role)
{
	ListCell *cell;

	foreach (cell, undoing)
	{
		const DefElem *setting = lfirst(cell);

		set_for_transaction(setting->defname, setting->arg != NULL ? strVal(setting->arg) : NULL,
							NULL);
	}
	role_config_each(role, set_for_transaction, NULL);
}
