/*
 * node_guard.c
 *	  Keeping Citus from removing or emptying a node that has partitions.
 *
 * Citus changes its tables below SQL, so no trigger fires.  But it keeps them
 * locked, which tells us at the commit that it is time to look.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "cluster/admin/node_guard.h"
#include "cluster/citus.h"
#include "meta/tables.h"
#include "util/polite_lock.h"

static bool
has_changed(const char *table)
{
	return holds_relation_lock(get_relname_relid(table, PG_CATALOG_NAMESPACE), RowExclusiveLock);
}

void
node_guard_pre_commit(void)
{
	if (likely(!TransactionIdIsValid(GetTopTransactionIdIfAny()) || citus_local_node() != 0))
		return;
	if ((has_changed("pg_dist_placement") || has_changed("pg_dist_node")) &&
		OidIsValid(get_namespace_oid("topics_cluster", true)) &&
		OidIsValid(get_namespace_oid(DATA_SCHEMA, true)))
		run_query("SELECT topics_data.check_owners_in_reach()", NULL, 0, NULL, NULL);
}
