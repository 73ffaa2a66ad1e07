/*
 * sealed_tablespace.c
 *	  The tablespace that a topic's sealed segments are to lie in.
 *
 * The setting is only a name, which a dump or a mirror may bring from another server.
 * So it is looked up, and the privilege of the topic's owner checked, at each use.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_tablespace.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "maintenance/sealed_tablespace.h"
#include "store/reserve.h"
#include "store/segment_ddl.h"

#define SPARE_BYTES ((int64) 64 * 1024 * 1024)

typedef struct Setting
{
	bool  is_usable;
	Oid	  tablespace;
	char *problem; /* if it is set, but not usable */
	int	  sqlstate;
} Setting;

static Setting
look_up(Jsonb *config, Oid relid)
{
	char *name = options_stored_text(config, "sealed_tablespace");
	Oid	  tablespace;
	Oid	  owner;

	if (name == NULL)
		return (Setting){0};
	owner = GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(relid));
	tablespace = strlen(name) < NAMEDATALEN ? get_tablespace_oid(name, true) : InvalidOid;
	if (!OidIsValid(tablespace))
		return (Setting){.problem = psprintf("tablespace \"%s\" does not exist", name),
						 .sqlstate = ERRCODE_UNDEFINED_OBJECT};
	if (tablespace == GLOBALTABLESPACE_OID)
		return (Setting){.problem = psprintf("tablespace \"%s\" is only for shared catalogs", name),
						 .sqlstate = ERRCODE_INVALID_PARAMETER_VALUE};
	if (tablespace == MyDatabaseTableSpace)
		return (Setting){true, InvalidOid};
	if (tablespace_aclcheck_compat(tablespace, owner, ACL_CREATE) != ACLCHECK_OK)
		return (Setting){.problem =
							 psprintf("the topic's owner may not use tablespace \"%s\"", name),
						 .sqlstate = ERRCODE_INSUFFICIENT_PRIVILEGE};
	return (Setting){true, tablespace};
}

Oid
segment_tablespace(int64 id)
{
	return get_rel_tablespace(segment_table_oid(id));
}

Oid
segment_destination(const Topic *topic, int64 id)
{
	Setting setting = look_up(topic->stored_config, topic->relid);

	return setting.is_usable ? setting.tablespace : segment_tablespace(id);
}

char *
sealed_tablespace_problem(const Topic *topic)
{
	return look_up(topic->stored_config, topic->relid).problem;
}

void
sealed_tablespace_check(Jsonb *config, Oid relid, int level)
{
	Setting setting = look_up(config, relid);

	if (setting.problem == NULL)
		return;
	ereport(
		level,
		(errcode(setting.sqlstate), errmsg("%s", setting.problem),
		 level < ERROR ? errdetail("Sealed segments stay where they are until that changes.") : 0,
		 errhint("Setting \"sealed_tablespace\" takes the exact name of a tablespace on which "
				 "the topic's owner has the CREATE privilege, or a JSON null for none.")));
}

bool
tablespace_has_room(Oid tablespace, int64 bytes)
{
	int64 wanted = 3 * bytes + SPARE_BYTES;

	if (!OidIsValid(tablespace))
		return disk_free_bytes(DatabasePath) >= wanted;
	return disk_free_bytes(DatabasePath) >= bytes + SPARE_BYTES &&
		   disk_free_bytes(tablespace == DEFAULTTABLESPACE_OID
							   ? "base"
							   : psprintf("pg_tblspc/%u", tablespace)) >= wanted;
}
