/*
 * capture.c
 *	  Adding, checking and removing the triggers of a capture.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "meta/tables.h"
#include "table/capture.h"
#include "table/row_json.h"
#include "util/args.h"
#include "util/bytes.h"

#define TRIGGER_FUNCTION "publish_change"

/* Triggers fire by name.  Ours go early, before one that changes the row again. */
#define TRIGGER_PREFIX "_topics_"

static Oid
trigger_function(void)
{
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(TRIGGER_FUNCTION),
						   PointerGetDatum(buildoidvector(NULL, 0)),
						   ObjectIdGetDatum(get_namespace_oid(DATA_SCHEMA, false)));
}

/* Our triggers on the table: those for rows, or those for TRUNCATE. */
static List *
list_triggers(Relation table, bool for_row)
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
	return find_by_topic(list_triggers(table, true), topic);
}

AttrNumber *
capture_key_columns(Relation table, const Trigger *trigger)
{
	AttrNumber *columns = palloc(sizeof(AttrNumber) * trigger->tgnargs);

	for (int i = 1; i < trigger->tgnargs; i++)
	{
		int column = attnameAttNum(table, trigger->tgargs[i], false);

		if (column <= 0 || !column_is_stored(TupleDescAttr(RelationGetDescr(table), column - 1)))
			ereport(ERROR,
					(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					 errmsg("table \"%s\" needs column \"%s\" for the keys of topic \"%s\"",
							RelationGetRelationName(table), trigger->tgargs[i], trigger->tgargs[0]),
					 errhint("In one transaction, call topics.release(), change the column and "
							 "call topics.capture().")));
		columns[i - 1] = (AttrNumber) column;
	}
	return columns;
}

void
capture_check_table(Relation table)
{
	ListCell *cell;

	foreach (cell, list_triggers(table, true))
		capture_key_columns(table, lfirst(cell));
}

static void
create_trigger(Oid relid, char *name, List *args, bool for_row)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);
	SavedUser		saved = become_catalog_owner();

	statement->trigname = name;
	statement->args = args;
	statement->row = for_row;

	/* A partition's rows must be read before TRUNCATE removes them. */
	statement->timing = for_row ? TRIGGER_TYPE_AFTER : TRIGGER_TYPE_BEFORE;
	statement->events = for_row ? TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE
								: TRIGGER_TYPE_TRUNCATE;
	CreateTrigger(statement, NULL, relid, InvalidOid, InvalidOid, InvalidOid, trigger_function(),
				  InvalidOid, NULL, false, false);
	restore_user(saved);
	CommandCounterIncrement();
}

static void
drop_trigger(const Trigger *trigger)
{
	ObjectAddress address;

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
	wanted = list_triggers(table, true);
	present = list_triggers(table, false);
	kind = table->rd_rel->relkind;
	relation_close(table, AccessShareLock);

	foreach (cell, present)
	{
		if (find_by_topic(wanted, ((Trigger *) lfirst(cell))->tgargs[0]) == NULL)
			drop_trigger(lfirst(cell));
	}
	foreach (cell, wanted)
	{
		Trigger *row = lfirst(cell);

		if ((kind == RELKIND_RELATION || !row->tgisclone) &&
			find_by_topic(present, row->tgargs[0]) == NULL)
			create_trigger(relid, psprintf("%.50s_truncate", row->tgname),
						   list_make1(makeString(row->tgargs[0])), false);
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

static bool
owns_table(Oid relid)
{
	Oid owner = GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(relid));

	if (!OidIsValid(owner))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relid)));
	return has_privs_of_role(GetUserId(), owner);
}

static void
check_owns_table(Oid relid)
{
	if (!owns_table(relid))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(relid));
}

/* A deferrable primary key lets two rows swap keys, which would put their records out of order. */
static List *
primary_key_names(Relation table)
{
	List	 *names = NIL;
	ListCell *cell;

	foreach (cell, RelationGetIndexList(table))
	{
		HeapTuple	  row = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));
		Form_pg_index index;

		if (row == NULL)
			elog(ERROR, "cache lookup failed for index %u", lfirst_oid(cell));
		index = (Form_pg_index) GETSTRUCT(row);
		for (int i = 0; index->indisprimary && index->indimmediate && i < index->indnkeyatts; i++)
			names = lappend(names, makeString(get_attname(RelationGetRelid(table),
														  index->indkey.values[i], false)));
		ReleaseSysCache(row);
	}
	if (names == NIL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("table \"%s\" has no primary key, or a deferrable one",
							   RelationGetRelationName(table)),
						errhint("Name the columns that make a record's key with key_columns.")));
	return names;
}

/* Takes a name as it is spelt, else as SQL would read it without quotes. */
static List *
checked_column_names(Relation table, ArrayType *array)
{
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	List		 *names = NIL;
	Datum		  element;
	bool		  isnull;

	while (array_iterate(iterator, &element, &isnull))
	{
		char *name = isnull ? "" : TextDatumGetCString(element);
		int	  column = attnameAttNum(table, name, false);

		if (column <= 0)
			column = attnameAttNum(table, asc_tolower(name, strlen(name)), false);
		if (column <= 0 || !column_is_stored(TupleDescAttr(RelationGetDescr(table), column - 1)))
			ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
							errmsg("table \"%s\" has no stored column \"%s\"",
								   RelationGetRelationName(table), name),
							errhint("Give one column in each element of key_columns.")));
		names = lappend(names, makeString(pstrdup(NameStr(*attnumAttName(table, column)))));
	}
	if (names == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("key_columns must not be empty"),
				 errhint("Leave it out to use the primary key.")));
	return names;
}

static void
check_capturable(Relation table, const Topic *topic)
{
	char kind = table->rd_rel->relkind;

	if ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) ||
		RelationGetNamespace(table) == get_namespace_oid(DATA_SCHEMA, false))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot capture relation \"%s\"", RelationGetRelationName(table)),
						errhint("Capture an ordinary or a partitioned table of your own.")));
	if (capture_find(table, topic->name) != NULL)
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_OBJECT),
						errmsg("table \"%s\" is already captured to topic \"%s\"",
							   RelationGetRelationName(table), topic->name),
						errhint("To change its key, call topics.release() first.")));

	/* The trigger will write with the owner's privilege. */
	topic_check_access(topic, table->rd_rel->relowner, TOPIC_WRITE);
}

PG_FUNCTION_INFO_V1(topics_capture);
Datum
topics_capture(PG_FUNCTION_ARGS)
{
	Oid		 relid = DatumGetObjectId(required_arg(fcinfo, 0, "source"));
	Topic	*topic;
	Relation table;
	List	*keys;

	prevent_if_read_only("topics.capture()");
	check_owns_table(relid);
	topic = topic_open_arg(fcinfo, 1, TOPIC_WRITE);
	table = relation_open(relid, ShareRowExclusiveLock);
	check_owns_table(relid);
	check_capturable(table, topic);
	keys = PG_ARGISNULL(2) ? primary_key_names(table)
						   : checked_column_names(table, PG_GETARG_ARRAYTYPE_P(2));
	relation_close(table, NoLock);

	create_trigger(relid, psprintf(TRIGGER_PREFIX "capture_%d", topic->id),
				   lcons(makeString(topic->name), keys), true);
	capture_sync_partitions(relid);
	PG_RETURN_VOID();
}

static void
release_table(Oid relid, const char *topic)
{
	Relation table = relation_open(relid, AccessExclusiveLock);
	Trigger *trigger = capture_find(table, topic);

	if (trigger == NULL || trigger->tgisclone)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("table \"%s\" is not captured to topic \"%s\"",
							   RelationGetRelationName(table), topic),
						trigger != NULL ? errhint("Release the table that it is a partition of.")
										: errhint("See topics.captures.")));
	relation_close(table, NoLock);
	drop_trigger(trigger);
	capture_sync_partitions(relid);
}

static List *
captured_tables(const char *topic)
{
	return catalog_query_ids(
		"SELECT source FROM topics_data.capture WHERE topic = $1 ORDER BY source",
		SQL_ARGS(TEXT_ARG(topic)));
}

PG_FUNCTION_INFO_V1(topics_release);
Datum
topics_release(PG_FUNCTION_ARGS)
{
	Oid	   relid = DatumGetObjectId(required_arg(fcinfo, 0, "source"));
	char  *name = required_string(fcinfo, 1, "topic");
	Topic *topic = topic_find(name);

	prevent_if_read_only("topics.release()");

	/* The topic's owner may release too, or another role's capture could keep it from a drop. */
	if (topic == NULL || !topic_allows(topic, GetUserId(), TOPIC_ADMIN) ||
		!list_member_oid(captured_tables(name), relid))
		check_owns_table(relid);
	release_table(relid, name);
	PG_RETURN_VOID();
}

void
capture_forget_topic(const char *topic, bool release)
{
	ListCell *cell;

	foreach (cell, captured_tables(topic))
	{
		Oid	  relid = lfirst_oid(cell);
		char *table = quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
												 get_rel_name(relid));

		if (!release)
			ereport(ERROR, (errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
							errmsg("cannot drop topic \"%s\" because table %s is captured to it",
								   topic, table),
							errhint("Call topics.release(%s, %s) first.", quote_literal_cstr(table),
									quote_literal_cstr(topic))));
		ereport(NOTICE, (errmsg("drop cascades to the capture of table %s", table)));
		release_table(relid, topic);
	}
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
