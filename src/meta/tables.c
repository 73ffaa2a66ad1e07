/*
 * tables.c
 *	  Opening the tables in schema topics_data, and finding their columns.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "commands/sequence.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "meta/extension_version.h"
#include "meta/tables.h"

Oid
catalog_schema(void)
{
	static Oid	  schema;
	static uint64 found_at;
	uint64		  changes = catalog_changes;

	if (found_at == changes)
		return schema;
	schema = get_namespace_oid(DATA_SCHEMA, true);
	if (!OidIsValid(schema))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("extension \"pg_topics\" is not installed in this database"),
						errhint("Run CREATE EXTENSION pg_topics.")));
	found_at = changes;
	return schema;
}

/* InvalidOid if there is no such relation. */
Oid
catalog_relid(const char *name)
{
	Oid schema = catalog_schema();

	check_extension_version();
	return get_relname_relid(name, schema);
}

Oid
catalog_storage_relid(const char *name)
{
	char stored[NAMEDATALEN];

	snprintf(stored, sizeof(stored), STORAGE_PREFIX "%s", name);
	return catalog_relid(stored);
}

TriggerData *
catalog_trigger(FunctionCallInfo fcinfo)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(trigger->tg_event) ||
		RelationGetNamespace(trigger->tg_relation) != catalog_schema())
		ereport(ERROR, (errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
						errmsg("this function serves only the catalog of pg_topics"),
						errhint("Drop the trigger.")));
	return trigger;
}

void
catalog_damaged(const char *problem)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		 errmsg("the catalog of pg_topics has been altered"), errdetail_internal("%s", problem),
		 errhint("Undo the change. Only pg_topics may alter what is in schema %s.", DATA_SCHEMA)));
}

void
catalog_find_columns(CatalogTable *table, TupleDesc desc)
{
	Assert(table->ncolumns <= MAX_CATALOG_COLUMNS);
	for (int i = 0; i < table->ncolumns; i++)
	{
		const CatalogColumn *column = &table->columns[i];
		int					 attnum = SPI_fnumber(desc, column->name);

		if (attnum <= 0 || TupleDescAttr(desc, attnum - 1)->atttypid != column->type)
			catalog_damaged(psprintf("Table \"%s\" has no column \"%s\" of type %s.", table->name,
									 column->name, format_type_be(column->type)));
		table->attnums[i] = (AttrNumber) attnum;
	}
}

Relation
catalog_open(CatalogTable *table, LOCKMODE mode)
{
	uint64	 changes;
	Relation relation;

	if (table->found_at == catalog_changes)
	{
		/* Taking the lock brings the news of any change that we waited for. */
		LockRelationOid(table->relid, mode);
		if (table->found_at == catalog_changes)
			return table_open(table->relid, NoLock);
		UnlockRelationOid(table->relid, mode);
	}

	changes = catalog_changes;
	table->found_at = 0;
	table->relid = catalog_storage_relid(table->name);
	relation = try_table_open(table->relid, mode);

	/* An update of the extension may have committed while we waited. */
	check_extension_version();
	if (relation == NULL)
		catalog_damaged(psprintf("Table \"%s\" is missing.", table->name));
	catalog_find_columns(table, RelationGetDescr(relation));
	table->found_at = changes;
	return relation;
}

void
catalog_read_row(const CatalogTable *table, TupleTableSlot *row, Datum *values, bool *nulls)
{
	slot_getallattrs(row);
	for (int i = 0; i < table->ncolumns; i++)
	{
		nulls[i] = row->tts_isnull[table->attnums[i] - 1];
		values[i] = nulls[i] ? 0 : row->tts_values[table->attnums[i] - 1];
	}
}

HeapTuple
catalog_form_row(const CatalogTable *table, Relation relation, const Datum *values,
				 const bool *nulls)
{
	TupleDesc desc = RelationGetDescr(relation);
	Datum	  all_values[MaxHeapAttributeNumber];
	bool	  all_nulls[MaxHeapAttributeNumber];

	memset(all_nulls, true, desc->natts);
	for (int i = 0; i < table->ncolumns; i++)
	{
		all_values[table->attnums[i] - 1] = values[i];
		all_nulls[table->attnums[i] - 1] = nulls[i];
	}
	return heap_form_tuple(desc, all_values, all_nulls);
}

int64
catalog_next_id(const char *sequence)
{
	return nextval_internal(catalog_relid(sequence), false);
}

/*
 * A catalog snapshot for a relation without a system cache is always new.
 * Unlike GetLatestSnapshot, it is allowed during a parallel query.
 */
Snapshot
register_latest_snapshot(void)
{
	return RegisterSnapshot(GetCatalogSnapshot(InvalidOid));
}
