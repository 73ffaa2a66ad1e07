/*
 * capture_calls.c
 *	  Beginning and ending a capture, and who may do so.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_index.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "cluster/shards.h"
#include "meta/placement.h"
#include "meta/tables.h"
#include "table/capture.h"
#include "table/capture_snapshot.h"
#include "util/args.h"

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

static List *
checked_column_names(Relation table, ArrayType *array)
{
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	List		 *names = NIL;
	Datum		  element;
	bool		  isnull;

	while (array_iterate(iterator, &element, &isnull))
		names =
			lappend(names, capture_column_name(table, isnull ? "" : TextDatumGetCString(element),
											   "key_columns"));
	if (names == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("key_columns must not be empty"),
				 errhint("Leave it out to use the primary key.")));
	return names;
}

static void
check_spread(Relation table, const Topic *topic)
{
	CitusTable citus = citus_table(RelationGetRelid(table));

	if (citus.relid != RelationGetRelid(table) || citus.spread == SPREAD_REPLICATED)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot capture \"%s\", which is a shard or has replicated shards",
							   RelationGetRelationName(table)),
						errhint("Capture a distributed table whose replication factor is 1.")));
	if (citus.spread == SPREAD_SHARDED && !topic_is_distributed(topic))
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg(
				 "cannot capture distributed table \"%s\" to topic \"%s\", which is on this node only",
				 RelationGetRelationName(table), topic->name),
			 errhint("Call topics.distribute_topic() first.")));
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

	check_spread(table, topic);

	/* The trigger will write with the owner's privilege. */
	topic_check_access(topic, table->rd_rel->relowner, TOPIC_WRITE);
}

/* The table must be locked before the settings can be checked. */
static bool
may_want_snapshot(Jsonb *config)
{
	JsonbValue value;

	return config != NULL && JB_ROOT_IS_OBJECT(config) &&
		   getKeyJsonValueFromContainer(&config->root, "snapshot", strlen("snapshot"), &value) !=
			   NULL;
}

PG_FUNCTION_INFO_V1(topics_capture);
Datum
topics_capture(PG_FUNCTION_ARGS)
{
	Oid			   relid = DatumGetObjectId(required_arg(fcinfo, 0, "source"));
	Jsonb		  *config = PG_ARGISNULL(3) ? NULL : PG_GETARG_JSONB_P(3);
	Topic		  *topic;
	Relation	   table;
	List		  *keys;
	CaptureOptions options;

	prevent_if_read_only("topics.capture()");
	check_owns_table(relid);
	topic = topic_open_arg(fcinfo, 1, TOPIC_WRITE);
	table = relation_open(relid, may_want_snapshot(config) ? SNAPSHOT_LOCK : ShareRowExclusiveLock);
	check_owns_table(relid);
	check_capturable(table, topic);
	keys = PG_ARGISNULL(2) ? primary_key_names(table)
						   : checked_column_names(table, PG_GETARG_ARRAYTYPE_P(2));
	options = capture_options_from_config(table, topic->name, keys, config);
	relation_close(table, NoLock);

	if (options.snapshot)
		capture_add_with_snapshot(relid, topic->id, &options);
	else
		capture_add(relid, topic->id, &options);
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
	capture_remove(relid, trigger);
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
		char *table = capture_table_name(relid);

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
