/*
 * role_config.h
 *	  What ALTER ROLE and ALTER DATABASE have set for a role's sessions.
 */
#ifndef TOPICS_ROLE_CONFIG_H
#define TOPICS_ROLE_CONFIG_H

typedef void (*SettingCallback)(const char *name, const char *value, void *context);

/* Goes through those of the current database.  Each overrides those before it. */
extern void role_config_each(Oid role, SettingCallback callback, void *context);

#endif
