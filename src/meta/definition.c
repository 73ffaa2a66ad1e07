/*
 * definition.c
 *	  A topic's definition, as options of its table, so that it is part of the schema.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_foreign_table.h"
#include "commands/trigger.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "meta/definition.h"
#include "meta/tables.h"

/* An owner is named only if it is not the topic's, so that the text is the same for any owner. */
#define OUTDATED_DEFINITION \
	"SELECT f.ftrelid, d.options FROM topics_data.topic t" \
	" JOIN pg_class c ON c.relname = t.relation::name AND c.relnamespace = '" TOPIC_SCHEMA \
	"'::regnamespace" \
	" JOIN pg_foreign_table f ON f.ftrelid = c.oid," \
	" LATERAL (SELECT jsonb_object_agg(g.name, topics_data.plain_settings(g.config)" \
	"   || jsonb_strip_nulls(jsonb_build_object('owner'," \
	"    (SELECT rolname FROM pg_roles WHERE oid = g.owner AND oid <> c.relowner))))" \
	"  FROM topics_data.consumer_group g WHERE g.topic_id = t.id AND g.declared) AS g (groups)," \
	" LATERAL (SELECT array_remove(ARRAY['topic=' || t.name, 'partitions=' || t.partitions," \
	"  'config=' || nullif(topics_data.plain_settings(t.config), '{}')::text, 'groups=' || g.groups::text]," \
	"  NULL) OFFSET 0) AS d (options)" \
	" WHERE t.id = $1 AND f.ftoptions IS DISTINCT FROM d.options"

bool
definition_lock(int32 topic_id, bool wait)
{
	return object_lock(LOCK_DEFINITION, topic_id, 0, ExclusiveLock, wait);
}

void
definition_unlock(int32 topic_id)
{
	object_unlock(LOCK_DEFINITION, topic_id, 0, ExclusiveLock);
}

/* SQL could do this only for as long as the extension's owner is a superuser. */
static void
write_options(HeapTuple outdated, TupleDesc desc, void *context)
{
	Relation  tables = table_open(ForeignTableRelationId, RowExclusiveLock);
	Datum	  values[2];
	bool	  nulls[2];
	HeapTuple row;

	heap_deform_tuple(outdated, desc, values, nulls);
	row = SearchSysCacheCopy1(FOREIGNTABLEREL, values[0]);
	if (row == NULL)
		elog(ERROR, "cache lookup failed for foreign table %u", DatumGetObjectId(values[0]));
	row = heap_modify_tuple_by_cols(row, RelationGetDescr(tables), 1,
									&(int){Anum_pg_foreign_table_ftoptions}, &values[1], &nulls[1]);
	CatalogTupleUpdate(tables, &row->t_self, row);
	table_close(tables, RowExclusiveLock);
}

/* ALTER FOREIGN TABLE would wait for every user of the topic, though none reads the options. */
void
definition_store(int32 topic_id)
{
	CommandCounterIncrement();
	if (catalog_execute(OUTDATED_DEFINITION, INT4_ARG(topic_id)) == 0)
		return;
	definition_lock(topic_id, true);
	catalog_query(OUTDATED_DEFINITION, SQL_ARGS(INT4_ARG(topic_id)), write_options, NULL);
	CommandCounterIncrement();
}

static Datum
new_value(TriggerData *trigger, const char *column)
{
	bool isnull;

	return slot_getattr(trigger->tg_trigslot,
						SPI_fnumber(RelationGetDescr(trigger->tg_relation), column), &isnull);
}

/*
 * It fires for a new topic's row.  A table that came with options keeps them, since in
 * a restore its owner is yet to change.  Those of create_topic and of 0.1.0 have none.
 */
PG_FUNCTION_INFO_V1(topics_write_definition);
Datum
topics_write_definition(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = catalog_trigger(fcinfo);
	Oid			 relid;

	relid = get_relname_relid(TextDatumGetCString(new_value(trigger, "relation")),
							  get_namespace_oid(TOPIC_SCHEMA, false));
	if (OidIsValid(relid) && GetForeignTable(relid)->options == NIL)
		definition_store(DatumGetInt32(new_value(trigger, "id")));
	return PointerGetDatum(trigger->tg_trigtuple);
}
