/*
 * definition.c
 *	  A topic's definition, as options of its table, so that it is part of the schema.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/trigger.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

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
	"    (SELECT rolname FROM pg_authid WHERE oid = g.owner AND oid <> c.relowner))))" \
	"  FROM topics_data.consumer_group g WHERE g.topic_id = t.id AND g.declared) AS g (groups)," \
	" LATERAL (SELECT array_remove(ARRAY['topic=' || t.name, 'partitions=' || t.partitions," \
	"  'config=' || nullif(topics_data.plain_settings(t.config), '{}')::text, 'groups=' || g.groups::text]," \
	"  NULL) OFFSET 0) AS d (options)" \
	" WHERE t.id = $1 AND f.ftoptions IS DISTINCT FROM d.options"

void
definition_lock(int32 topic_id)
{
	object_lock(LOCK_DEFINITION, topic_id, 0, ExclusiveLock, true);
}

/* ALTER FOREIGN TABLE would wait for every user of the topic, though none reads the options. */
void
definition_store(int32 topic_id)
{
	CommandCounterIncrement();
	if (catalog_execute(OUTDATED_DEFINITION, INT4_ARG(topic_id)) == 0)
		return;
	definition_lock(topic_id);
	catalog_execute("UPDATE pg_foreign_table f SET ftoptions = d.options"
					" FROM (" OUTDATED_DEFINITION ") d WHERE f.ftrelid = d.ftrelid",
					INT4_ARG(topic_id));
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
	TriggerData *trigger = (TriggerData *) fcinfo->context;
	Oid			 relid;

	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "function was not called by a trigger");
	relid = get_relname_relid(TextDatumGetCString(new_value(trigger, "relation")),
							  get_namespace_oid(TOPIC_SCHEMA, false));
	if (OidIsValid(relid) && GetForeignTable(relid)->options == NIL)
		definition_store(DatumGetInt32(new_value(trigger, "id")));
	return PointerGetDatum(trigger->tg_trigtuple);
}
