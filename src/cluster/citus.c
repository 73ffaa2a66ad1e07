/*
 * citus.c
 *	  What Citus says of this node and of the current transaction.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_namespace.h"
#include "executor/executor.h"
#include "nodes/value.h"
#include "parser/parse_func.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "cluster/citus.h"
#include "meta/invalidation.h"
#include "meta/placement.h"

#define PARTICIPANT_PREFIX "citus_internal"

/* What we have looked up, as of a count of catalog changes. */
static struct
{
	uint64 found_at;
	int	   node;
	Oid	   transaction_id_function;
} known;

static int
read_local_node(Oid relid)
{
	Relation	table = table_open(relid, AccessShareLock);
	SysScanDesc scan = systable_beginscan(table, InvalidOid, false, NULL, 0, NULL);
	HeapTuple	row = systable_getnext(scan);
	int			node = NO_NODE;
	bool		isnull;

	if (row != NULL)
		node = DatumGetInt32(heap_getattr(row, 1, RelationGetDescr(table), &isnull));
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return node;
}

int
citus_local_node(void)
{
	uint64 changes = catalog_changes;
	Oid	   relid;

	if (likely(known.found_at == changes))
		return known.node;
	relid = get_relname_relid("pg_dist_local_group", PG_CATALOG_NAMESPACE);
	known.node = NO_NODE;
	known.transaction_id_function = InvalidOid;
	if (OidIsValid(relid))
	{
		known.node = read_local_node(relid);
		known.transaction_id_function = LookupFuncName(
			list_make2(makeString("pg_catalog"), makeString("get_current_transaction_id")), 0, NULL,
			true);
	}
	known.found_at = changes;
	return known.node;
}

bool
citus_is_participant(void)
{
	return strncmp(application_name, PARTICIPANT_PREFIX, strlen(PARTICIPANT_PREFIX)) == 0;
}

bool
citus_is_coordinating(void)
{
	HeapTupleHeader id;
	bool			isnull;

	if (citus_local_node() == NO_NODE || !OidIsValid(known.transaction_id_function) ||
		citus_is_participant())
		return false;
	id = DatumGetHeapTupleHeader(OidFunctionCall0(known.transaction_id_function));
	return DatumGetInt64(GetAttributeByName(id, "transaction_number", &isnull)) != 0;
}

void
citus_init(void)
{
	local_node_hook = citus_local_node;
}
