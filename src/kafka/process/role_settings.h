/*
 * role_settings.h
 *	  The settings that a client's role would have in an SQL session.
 *
 * One process serves many roles, so it cannot take these from its own variables.
 */
#ifndef TOPICS_KAFKA_ROLE_SETTINGS_H
#define TOPICS_KAFKA_ROLE_SETTINGS_H

/* What ALTER ROLE or ALTER DATABASE has set.  Otherwise the server's setting applies. */
typedef struct RoleSetting
{
	bool is_set;
	int8 value;
} RoleSetting;

typedef struct RoleSettings
{
	RoleSetting read_only;
	RoleSetting commit_level; /* a SyncCommitLevel */
} RoleSettings;

extern RoleSettings role_settings_read(Oid role);

/* Sets synchronous_commit for the rest of the transaction. */
extern void set_commit_level(int level);

/*
 * Connects to the database.  These two variables keep the server's values, and
 * follow its reloads, whatever is set for the database or the superuser.
 */
extern void connect_with_server_settings(const char *database);

#endif
