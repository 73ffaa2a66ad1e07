/*
 * capture.c
 *	  Adding, checking and removing the triggers of a capture.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "mb/pg_wchar.h"
#include "parser/parse_relation.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "cluster/citus.h"
#include "cluster/shards.h"
#include "meta/placement.h"
#include "meta/tables.h"
#include "table/capture.h"
#include "table/row_json.h"
#include "util/bytes.h"

#define TRIGGER_FUNCTION "publish_change"

/* Triggers fire by name.  Ours go early, before one that changes the row again. */
#define ROW_TRIGGER_PREFIX "_topics_capture_"

static Oid
trigger_function(void)
{
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(TRIGGER_FUNCTION),
						   PointerGetDatum(buildoidvector(NULL, 0)),
						   ObjectIdGetDatum(get_namespace_oid(DATA_SCHEMA, false)));
}

List *
capture_triggers(Relation table, bool for_row)
{
	TriggerDesc *all = table->trigdesc != NULL ? CopyTriggerDesc(table->trigdesc) : NULL;
	Oid			 function = all != NULL ? trigger_function() : InvalidOid;
	List		*ours = NIL;

	for (int i = 0; all != NULL && i < all->numtriggers; i++)
	{
		Trigger *trigger = &all->triggers[i];

		if (trigger->tgfoid == function && trigger->tgnargs > (for_row ? 1 : 0) &&
			(TRIGGER_FOR_ROW(trigger->tgtype) != 0) == for_row)
			ours = lappend(ours, trigger);
	}
	return ours;
}

static Trigger *
find_by_topic(List *triggers, const char *topic)
{
	ListCell *cell;

	foreach (cell, triggers)
	{
		if (strcmp(((Trigger *) lfirst(cell))->tgargs[0], topic) == 0)
			return lfirst(cell);
	}
	return NULL;
}

Trigger *
capture_find(Relation table, const char *topic)
{
	return find_by_topic(capture_triggers(table, true), topic);
}

AttrNumber *
capture_key_columns(Relation table, const CaptureOptions *options)
{
	AttrNumber *columns = palloc(sizeof(AttrNumber) * list_length(options->keys));

	for (int i = 0; i < list_length(options->keys); i++)
	{
		char *name = strVal(list_nth(options->keys, i));
		int	  column = attnameAttNum(table, name, false);

		if (column <= 0 || !column_is_stored(TupleDescAttr(RelationGetDescr(table), column - 1)))
			ereport(ERROR,
					(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					 errmsg("table \"%s\" needs column \"%s\" for the keys of topic \"%s\"",
							RelationGetRelationName(table), name, options->topic),
					 errhint("In one transaction, call topics.release(), change the column and "
							 "call topics.capture().")));
		columns[i] = (AttrNumber) column;
	}
	return columns;
}

void
capture_check_table(Relation table)
{
	ListCell *cell;

	foreach (cell, capture_triggers(table, true))
	{
		CaptureOptions options = capture_options_of(lfirst(cell));

		capture_key_columns(table, &options);
	}
}

char *
capture_table_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

/* Citus hears only of commands, and then repeats them on each shard. */
static void
create_trigger_through_citus(Oid relid, const char *name, List *args, bool for_row)
{
	StringInfo sql = makeStringInfo();
	ListCell  *cell;

	appendStringInfo(sql,
					 "CREATE TRIGGER %s %s ON %s FOR EACH %s EXECUTE FUNCTION " DATA_SCHEMA
					 "." TRIGGER_FUNCTION "(",
					 quote_identifier(name),
					 for_row ? "AFTER INSERT OR UPDATE OR DELETE" : "BEFORE TRUNCATE",
					 capture_table_name(relid), for_row ? "ROW" : "STATEMENT");
	foreach (cell, args)
		appendStringInfo(sql, "%s%s", foreach_current_index(cell) > 0 ? ", " : "",
						 quote_literal_cstr(strVal(lfirst(cell))));
	appendStringInfoChar(sql, ')');
	catalog_query(sql->data, NULL, 0, NULL, NULL);
}

static bool
has_shards(Oid relid)
{
	CitusTable citus = citus_table(relid);

	return citus.spread != SPREAD_NONE && citus.relid == relid;
}

/* Citus adds the shard's id to a trigger's name. */
static bool
is_on_shard(const char *trigger_name)
{
	return strncmp(trigger_name, ROW_TRIGGER_PREFIX, strlen(ROW_TRIGGER_PREFIX)) == 0 &&
		   strchr(trigger_name + strlen(ROW_TRIGGER_PREFIX), '_') != NULL &&
		   isdigit((unsigned char) trigger_name[strlen(trigger_name) - 1]);
}

/* It is dropped with the trigger "part_of", if that is given. */
static void
create_trigger(Oid relid, char *name, List *args, bool for_row, Oid part_of)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);
	SavedUser		saved;
	ObjectAddress	created;

	/* A new partition is not yet Citus's, but is about to be if its parent is. */
	if (citus_local_node() != NO_NODE)
		citus_allow_triggers();
	if (has_shards(relid))
	{
		create_trigger_through_citus(relid, name, args, for_row);
		return;
	}

	saved = become_catalog_owner();
	statement->trigname = name;
	statement->args = args;
	statement->row = for_row;

	/* A partition's rows must be read before TRUNCATE removes them. */
	statement->timing = for_row ? TRIGGER_TYPE_AFTER : TRIGGER_TYPE_BEFORE;
	statement->events = for_row ? TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE
								: TRIGGER_TYPE_TRUNCATE;
	created = CreateTrigger(statement, NULL, relid, InvalidOid, InvalidOid, InvalidOid,
							trigger_function(), InvalidOid, NULL, false, false);
	if (OidIsValid(part_of))
		recordDependencyOn(&created, &(ObjectAddress){TriggerRelationId, part_of}, DEPENDENCY_AUTO);
	restore_user(saved);
	CommandCounterIncrement();
}

static void
drop_trigger(Oid relid, const Trigger *trigger)
{
	ObjectAddress address;

	if (has_shards(relid))
	{
		citus_allow_triggers();
		catalog_query(psprintf("DROP TRIGGER %s ON %s", quote_identifier(trigger->tgname),
							   capture_table_name(relid)),
					  NULL, 0, NULL, NULL);
		return;
	}
	ObjectAddressSet(address, TriggerRelationId, trigger->tgoid);
	performDeletion(&address, DROP_RESTRICT, 0);
	CommandCounterIncrement();
}

static void
sync_truncate_triggers(Oid relid)
{
	Relation  table = try_relation_open(relid, AccessShareLock);
	List	 *wanted;
	List	 *present;
	char	  kind;
	ListCell *cell;

	if (table == NULL)
		return;
	wanted = capture_triggers(table, true);
	present = capture_triggers(table, false);
	kind = table->rd_rel->relkind;
	relation_close(table, AccessShareLock);

	foreach (cell, present)
	{
		if (find_by_topic(wanted, ((Trigger *) lfirst(cell))->tgargs[0]) == NULL)
			drop_trigger(relid, lfirst(cell));
	}
	foreach (cell, wanted)
	{
		Trigger *row = lfirst(cell);
		bool	 on_shard = is_on_shard(row->tgname);

		/* Citus copies a TRUNCATE trigger to the other nodes' tables, but not to existing shards. */
		if (!on_shard && citus_local_node() != NO_NODE && citus_is_participant())
			continue;
		if ((kind == RELKIND_RELATION || !row->tgisclone) &&
			find_by_topic(present, row->tgargs[0]) == NULL)
			create_trigger(relid, psprintf("%.50s_truncate", row->tgname),
						   list_make1(makeString(row->tgargs[0])), false,
						   on_shard ? row->tgoid : InvalidOid);
	}
}

void
capture_sync_partitions(Oid relid)
{
	ListCell *cell;

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
	{
		sync_truncate_triggers(relid);
		return;
	}
	foreach (cell, find_all_inheritors(relid, NoLock, NULL))
		sync_truncate_triggers(lfirst_oid(cell));
}

void
capture_sync_shards(const char *trigger_name)
{
	ListCell *cell;

	foreach (cell, catalog_query_ids("SELECT tgrelid FROM pg_trigger WHERE starts_with(tgname, $1)"
									 " AND tgname ~ '^" ROW_TRIGGER_PREFIX "[0-9]+_[0-9]+$'"
									 " AND substr(tgname, length($1) + 1, 1) IN ('', '_')",
									 SQL_ARGS(TEXT_ARG(trigger_name))))
		sync_truncate_triggers(lfirst_oid(cell));
}

bool
capture_truncate_is_first(Relation table, const Trigger *trigger)
{
	Trigger *first = find_by_topic(capture_triggers(table, false), trigger->tgargs[0]);

	return first == NULL || first->tgoid == trigger->tgoid;
}

void
capture_add(Oid relid, int32 topic_id, const CaptureOptions *options)
{
	create_trigger(relid, psprintf(ROW_TRIGGER_PREFIX "%d", topic_id), capture_arguments(options),
				   true, InvalidOid);
	capture_sync_partitions(relid);
}

void
capture_remove(Oid relid, const Trigger *trigger)
{
	drop_trigger(relid, trigger);
	capture_sync_partitions(relid);
}

/* pg_trigger.tgargs holds strings, each ended by a zero byte. */
PG_FUNCTION_INFO_V1(topics_trigger_arguments);
Datum
topics_trigger_arguments(PG_FUNCTION_ARGS)
{
	Bytes			 packed = bytes_from_bytea(PG_GETARG_DATUM(0));
	ArrayBuildState *strings = initArrayResult(TEXTOID, CurrentMemoryContext, false);

	for (int at = 0; at < packed.len;)
	{
		int length = (int) strnlen(packed.data + at, packed.len - at);

		pg_verifymbstr(packed.data + at, length, false);
		accumArrayResult(strings,
						 PointerGetDatum(cstring_to_text_with_len(packed.data + at, length)), false,
						 TEXTOID, CurrentMemoryContext);
		at += length + 1;
	}
	return makeArrayResult(strings, CurrentMemoryContext);
}
