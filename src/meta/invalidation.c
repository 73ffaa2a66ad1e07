/*
 * invalidation.c
 *	  Knowing when something cached from the catalogs may be stale.
 */
#include "postgres.h"

#include "utils/inval.h"
#include "utils/syscache.h"

#include "meta/invalidation.h"

uint64 catalog_changes = 1;

static void
relation_changed(Datum arg, Oid relid)
{
	catalog_changes++;
}

static void
role_or_schema_changed(Datum arg, int cache, uint32 hash)
{
	catalog_changes++;
}

void
invalidation_init(void)
{
	CacheRegisterRelcacheCallback(relation_changed, 0);
	CacheRegisterSyscacheCallback(AUTHOID, role_or_schema_changed, 0);
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, role_or_schema_changed, 0);
	CacheRegisterSyscacheCallback(NAMESPACEOID, role_or_schema_changed, 0);
}
