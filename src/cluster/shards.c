/*
 * shards.c
 *	  What a table is to Citus.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "cluster/citus.h"
#include "cluster/shards.h"
#include "compat.h"
#include "meta/placement.h"
#include "meta/tables.h"
#include "util/polite_lock.h"

/* A shard is named after its table, with its id at the end. */
#define FIND_TABLE \
	"SELECT p.logicalrelid::oid, p.repmodel = 't' OR p.partmethod = 'n' AND p.colocationid = 0," \
	" EXISTS (SELECT FROM pg_dist_shard s JOIN pg_dist_placement USING (shardid)" \
	"  WHERE s.logicalrelid = p.logicalrelid GROUP BY shardid HAVING count(*) > 1)" \
	" FROM pg_dist_partition p WHERE p.logicalrelid = coalesce((SELECT logicalrelid FROM pg_dist_shard" \
	"  WHERE shardid = substring($2 FROM '_([0-9]{1,18})$')::bigint" \
	"  AND $2 = ANY (parse_ident(shard_name(logicalrelid, shardid)))), $1::regclass)"

typedef struct KnownTable
{
	Oid		   relid;
	uint64	   found_at;
	CitusTable table;
} KnownTable;

static void
take_table(HeapTuple row, TupleDesc desc, void *table)
{
	Datum values[3];
	bool  nulls[3];

	heap_deform_tuple(row, desc, values, nulls);
	*(CitusTable *) table = (CitusTable){DatumGetBool(values[1])   ? SPREAD_REFERENCE
										 : DatumGetBool(values[2]) ? SPREAD_REPLICATED
																   : SPREAD_SHARDED,
										 DatumGetObjectId(values[0])};
}

/* A trigger asks for each statement, so the answers are kept. */
CitusTable
citus_table(Oid relid)
{
	static HTAB *tables;
	uint64		 changes = catalog_changes;
	CitusTable	 table = {SPREAD_NONE, relid};
	KnownTable	*known;

	if (likely(citus_local_node() == NO_NODE))
		return table;
	if (tables == NULL)
		tables = hash_create("pg_topics shards", 64,
							 &(HASHCTL){.keysize = sizeof(Oid), .entrysize = sizeof(KnownTable)},
							 HASH_ELEM | HASH_BLOBS);
	known = hash_search(tables, &relid, HASH_FIND, NULL);
	if (known != NULL && known->found_at == changes)
		return known->table;
	catalog_query(FIND_TABLE, SQL_ARGS(OID_ARG(relid), TEXT_ARG(get_rel_name(relid))), take_table,
				  &table);
	*(KnownTable *) hash_search(tables, &relid, HASH_ENTER, NULL) =
		(KnownTable){relid, changes, table};
	return table;
}

void
citus_allow_triggers(void)
{
	set_config_option("citus.enable_unsafe_triggers", "on", PGC_SUSET, PGC_S_SESSION,
					  GUC_ACTION_LOCAL, true, 0, false);
}

static Datum
column_of(Relation table, HeapTuple row, const char *name)
{
	bool isnull;

	return heap_getattr(row, SPI_fnumber(RelationGetDescr(table), name), RelationGetDescr(table),
						&isnull);
}

/* Citus deletes or updates a shard's row of pg_dist_placement on every node, with writes blocked. */
static List *
departing_suffixes(Oid placements)
{
	Relation	table = table_open(placements, NoLock);
	SysScanDesc scan = systable_beginscan(table, InvalidOid, false, SnapshotAny, 0, NULL);
	List	   *ids = NIL;
	HeapTuple	row;

	while ((row = systable_getnext(scan)) != NULL)
	{
		if (!(row->t_data->t_infomask & (HEAP_XMAX_INVALID | HEAP_XMAX_IS_MULTI)) &&
			TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmax(row->t_data)) &&
			DatumGetInt32(column_of(table, row, "groupid")) == citus_local_node())
			ids = lappend(
				ids, psprintf("_" INT64_FORMAT, DatumGetInt64(column_of(table, row, "shardid"))));
	}
	systable_endscan(scan);
	table_close(table, NoLock);
	return ids;
}

List *
citus_departing_shards(void)
{
	Oid placements;

	if (!TransactionIdIsValid(GetTopTransactionIdIfAny()) || !OidIsValid(MyDatabaseId) ||
		IsBinaryUpgrade || citus_local_node() == NO_NODE)
		return NIL;
	placements = get_relname_relid("pg_dist_placement", PG_CATALOG_NAMESPACE);
	if (!holds_relation_lock(placements, RowExclusiveLock))
		return NIL;
	return departing_suffixes(placements);
}
