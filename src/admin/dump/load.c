/*
 * load.c
 *	  Putting the rows of a dump into the topics that its schema has made.
 *
 * Each topic comes as "begin", each "segment" with its "batches", each "group",
 * other catalog tables' rows, and "end".  A dump of INSERTs commits
 * after each, so all state is in the catalog, and a topic that is marked as
 * restoring cannot be used.  Ids are not in the dump: the topic keeps those of this database.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "admin/dump/packed_rows.h"
#include "maintenance/detach.h"
#include "meta/definition.h"
#include "meta/parts.h"
#include "pipeline/restore_hold.h"
#include "pipeline/scheduled_store.h"
#include "read/offset_search.h"
#include "read/wakeup.h"
#include "store/maintenance_request.h"
#include "store/segment_ddl.h"
#include "store/tail.h"
#include "write/buffer.h"

/* The position of an empty segment that the dump's first one will take over. */
#define SPARE_POSITION "-1"

enum
{
	DUMP_TOPIC,
	DUMP_KIND,
	DUMP_FIELDS,
	DUMP_BATCHES,
	DUMP_COLUMNS
};

static const CatalogColumn dump_columns[] = {
	[DUMP_TOPIC] = {"topic", TEXTOID},
	[DUMP_KIND] = {"kind", TEXTOID},
	[DUMP_FIELDS] = {"fields", JSONBOID},
	[DUMP_BATCHES] = {"batches", BYTEAOID},
};

/* The topic in this database that a row is for. */
typedef struct Target
{
	char *name;
	int32 id; /* 0 if there is none */
	Oid	  relid;
	bool  restoring;
	int64 last_segment;
} Target;

static void damaged_dump(const Target *target) __attribute__((noreturn));

static void
damaged_dump(const Target *target)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("the dump's rows for topic \"%s\" are damaged or out of order", target->name),
			 errhint("Restore all of table %s.dump, from an unchanged dump.", DATA_SCHEMA)));
}

static void
take_target(HeapTuple row, TupleDesc desc, void *context)
{
	Target *target = context;
	Datum	values[4];
	bool	nulls[4];

	heap_deform_tuple(row, desc, values, nulls);
	*target = (Target){target->name, DatumGetInt32(values[0]), DatumGetObjectId(values[1]),
					   DatumGetBool(values[2]), DatumGetInt64(values[3])};
}

static Target
find_target(char *name)
{
	Target target = {name};

	catalog_query(
		"SELECT t.id, c.oid, t.restoring, coalesce((SELECT s.id FROM topics_data.segment s"
		"  WHERE s.topic_id = t.id AND s.unlinked_at IS NULL ORDER BY s.id DESC LIMIT 1), 0)"
		" FROM topics_data.topic t JOIN pg_class c ON c.relname = t.relation::name"
		"  AND c.relnamespace = '" TOPIC_SCHEMA "'::regnamespace WHERE t.name = $1",
		SQL_ARGS(TEXT_ARG(name)), take_target, &target);
	return target;
}

static bool
was_written(const Topic *topic)
{
	Snapshot snapshot = register_latest_snapshot();
	Reader	*reader = reader_open(topic, snapshot);
	bool	 written = list_member_int(buffer_topic_ids(), topic->id);

	for (int partition = 0; !written && partition < reader->layout->width; partition++)
		written = end_offset(reader, partition) > 0;
	reader_close(reader);
	UnregisterSnapshot(snapshot);
	return written;
}

static void
check_can_take(const Target *target, Jsonb *fields)
{
	const char *problem = NULL;

	/* Another extension's script makes its topics again, with the records that they began with. */
	if (!target->restoring && was_written(topic_find_by_id(target->id)) &&
		!OidIsValid(getExtensionOfObject(RelationRelationId, target->relid)))
		problem =
			"It has taken records of its own, perhaps from a captured table that was restored first.";
	else if (catalog_execute(
				 "SELECT FROM topics_data.topic WHERE id = $1"
				 " AND key_type = $2 ->> 'key_type' AND value_type = $2 ->> 'value_type'"
				 " AND coalesce(config ->> 'partitioner', 'murmur2')"
				 "  = coalesce($2 -> 'config' ->> 'partitioner', 'murmur2')",
				 INT4_ARG(target->id), JSONB_ARG(fields)) == 0)
		problem = "Its types or its partitioner differ from the dump's.";
	if (problem != NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("topic \"%s\" cannot take the dump's records, so no topic's were restored",
					target->name),
			 errdetail_internal("%s", problem),
			 errhint("Restore into empty topics from the same schema. With --data-only, also pass "
					 "--disable-triggers.")));
}

/* Making a table costs more than all else for a small topic, so its empty one is used again. */
static void
clear_segments(const Target *target)
{
	const Topic *topic = topic_find_by_id(target->id);

	if (topic != NULL && topic->layout.nsegments == 1 &&
		catalog_execute("UPDATE topics_data.segment SET position = " SPARE_POSITION
						" WHERE topic_id = $1 AND id = $2 AND pg_relation_size($3) = 0",
						INT4_ARG(target->id), INT8_ARG(target->last_segment),
						OID_ARG(segment_table_oid(target->last_segment))) > 0)
		tail_forget(topic->id, topic->layout.width);
	else
		discard_segments(target->id);
}

/* The settings are part of the schema, and stay as they are. */
static void
begin_topic(Target *target, Jsonb *fields)
{
	LockRelationOid(target->relid, AccessExclusiveLock);
	*target = find_target(target->name);
	if (target->id == 0)
		topic_not_found(target->name);
	check_can_take(target, fields);
	clear_segments(target);
	parts_delete(PART_OF_TOPIC, target->id);
	catalog_execute(
		"UPDATE topics_data.topic t SET restoring = true, partitions = d.partitions,"
		" start_offsets = d.start_offsets, lost_below = d.lost_below, created_at = d.created_at,"
		" erasures = d.erasures, erasing_since = d.erasing_since"
		" FROM jsonb_populate_record(NULL::topics_data.stored_topic, $2) d WHERE t.id = $1",
		INT4_ARG(target->id), JSONB_ARG(fields));
	CacheInvalidateRelcacheByRelid(target->relid);
}

static void
end_topic(const Target *target)
{
	catalog_execute("UPDATE topics_data.topic SET restoring = false WHERE id = $1",
					INT4_ARG(target->id));

	/* The ids of these rows came with them, and must not be given out again. */
	catalog_execute(
		"SELECT setval('topics_data.timeline_ids', greatest(max(id), nextval('topics_data.timeline_ids')))"
		" FROM topics_data.timeline WHERE topic_id = $1 HAVING count(*) > 0",
		INT4_ARG(target->id));
	restore_hold_begin();
	CacheInvalidateRelcacheByRelid(target->relid);
	definition_store(target->id);
	scheduled_were_loaded(&(Topic){.id = target->id, .relid = target->relid});
	wakeup_at_end(target->id);
	maintenance_at_commit(target->id, target->relid);
}

static void
load_segment(const Target *target, Jsonb *fields)
{
	bool has_spare =
		catalog_execute(
			"DELETE FROM topics_data.segment WHERE topic_id = $1 AND id = $2 AND position = " SPARE_POSITION,
			INT4_ARG(target->id), INT8_ARG(target->last_segment)) > 0;
	int64 id = has_spare ? target->last_segment : segment_create_table(InvalidOid);

	CommandCounterIncrement();
	catalog_execute(
		"INSERT INTO topics_data.segment SELECT * FROM jsonb_populate_record("
		" NULL::topics_data.stored_segment, $3 || jsonb_build_object('topic_id', $1, 'id', $2))",
		INT4_ARG(target->id), INT8_ARG(id), JSONB_ARG(fields));
}

/* A topic with erased records is dumped without chunks, so its large batches must be cut again. */
static void
load_large_batch(const Target *target, OpenSegment open, const Datum *values, const bool *nulls,
				 Bytes stored)
{
	SegmentRow row = segment_row_from_values(values, nulls);
	Batch	   batch;

	if (row.partition < 0 || batch_unpack(stored, &batch) != NULL || batch_lacks_records(&batch) ||
		row.last_offset < batch.last_offset_delta)
		damaged_dump(target);
	segment_insert(open, &row, &batch);
}

static void
load_batches(const Target *target, Bytes packed)
{
	OpenSegment open;
	bytea	   *column = palloc(VARHDRSZ + packed.len);

	if (target->last_segment == 0)
		damaged_dump(target);
	open = segment_open(&(Topic){.name = target->name}, &(Segment){.id = target->last_segment},
						RowExclusiveLock);
	while (packed.len > 0)
	{
		Datum	  values[SEGMENT_COLUMNS];
		bool	  nulls[SEGMENT_COLUMNS];
		Bytes	  batch;
		HeapTuple tuple;

		if (!unpack_row(&packed, values, nulls, &batch))
			damaged_dump(target);
		SET_VARSIZE(column, VARHDRSZ + batch.len);
		memcpy(VARDATA(column), batch.data, batch.len);
		values[SEGMENT_COLUMN_BATCH] = PointerGetDatum(column);
		nulls[SEGMENT_COLUMN_BATCH] = false;
		tuple = heap_form_tuple(RelationGetDescr(open.heap), values, nulls);
		if (tuple->t_len > MaxHeapTupleSize)
			load_large_batch(target, open, values, nulls, batch);
		else
			indexed_insert(open, tuple, values);
		heap_freetuple(tuple);
	}
	segment_close(open, NoLock);
}

/*
 * Takes the place of the group of that name.  The topic's owner stands in for a missing one,
 * but does not run the handler that it chose.
 */
static void
load_group(const Target *target, Jsonb *fields)
{
	ListCell *cell;

	foreach (cell, catalog_query_ids("DELETE FROM topics_data.consumer_group"
									 " WHERE topic_id = $1 AND name = $2 ->> 'name' RETURNING id",
									 SQL_ARGS(INT4_ARG(target->id), JSONB_ARG(fields))))
		parts_delete(PART_OF_GROUP, lfirst_int(cell));
	catalog_execute(
		"INSERT INTO topics_data.consumer_group SELECT * FROM jsonb_populate_record("
		" NULL::topics_data.stored_consumer_group, $3 || jsonb_build_object('topic_id', $1, 'id', $2,"
		"  'owner', coalesce((SELECT oid FROM pg_roles WHERE rolname = ($3 ->> 'owner')::name),"
		"   (SELECT relowner FROM pg_class WHERE oid = $4)))"
		"  || CASE WHEN $3 -> 'config' ? 'handler'"
		"   AND NOT EXISTS (SELECT FROM pg_roles WHERE rolname = ($3 ->> 'owner')::name)"
		"   THEN jsonb_build_object('config', $3 -> 'config' || '{\"suspended\": \"owner\"}')"
		"   ELSE '{}' END)",
		INT4_ARG(target->id), INT4_ARG((int32) catalog_next_id("group_ids")), JSONB_ARG(fields),
		OID_ARG(target->relid));
}

static void
load_parts(const Target *target, const char *table, Jsonb *fields)
{
	char *storage = quote_qualified_identifier(DATA_SCHEMA, psprintf(STORAGE_PREFIX "%s", table));

	if (catalog_execute(
			"SELECT FROM topics_data.catalog_tables() WHERE name = $1 AND belongs_to IS NOT NULL",
			TEXT_ARG(table)) == 0)
		damaged_dump(target);
	catalog_execute(
		psprintf(
			"INSERT INTO %s SELECT * FROM jsonb_populate_recordset(jsonb_populate_record(NULL::%s,"
			" jsonb_build_object('topic_id', $1, 'group_id', (SELECT id FROM topics_data.consumer_group"
			"  WHERE topic_id = $1 AND name = $2 ->> 'group'))), $2 -> 'rows')",
			quote_qualified_identifier(DATA_SCHEMA, table), storage),
		INT4_ARG(target->id), JSONB_ARG(fields));
}

static void
load_row(const Datum *values, const bool *nulls)
{
	Target target = find_target(nulls[DUMP_TOPIC] ? "" : TextDatumGetCString(values[DUMP_TOPIC]));
	char  *kind = nulls[DUMP_KIND] ? "" : TextDatumGetCString(values[DUMP_KIND]);
	bool   begins = strcmp(kind, "begin") == 0;

	if (target.id == 0)
	{
		if (begins)
			ereport(
				WARNING,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("topic \"%s\" does not exist, so its records and groups are not restored",
						target.name),
				 errhint("Restore its table in schema \"%s\" first.", TOPIC_SCHEMA)));
	}
	else if (!begins && !target.restoring)
		damaged_dump(&target);
	else if (strcmp(kind, "batches") == 0 && !nulls[DUMP_BATCHES])
		load_batches(&target, bytes_from_bytea(values[DUMP_BATCHES]));
	else if (strcmp(kind, "end") == 0)
		end_topic(&target);
	else if (nulls[DUMP_FIELDS])
		damaged_dump(&target);
	else if (begins)
		begin_topic(&target, DatumGetJsonbP(values[DUMP_FIELDS]));
	else if (strcmp(kind, "segment") == 0)
		load_segment(&target, DatumGetJsonbP(values[DUMP_FIELDS]));
	else if (strcmp(kind, "group") == 0)
		load_group(&target, DatumGetJsonbP(values[DUMP_FIELDS]));
	else
		load_parts(&target, kind, DatumGetJsonbP(values[DUMP_FIELDS]));
	CommandCounterIncrement();
}

static void
explain_locks(void *argument)
{
	if (geterrcode() == ERRCODE_OUT_OF_MEMORY)
		errcontext("restoring all topics in one transaction, with about 3 locks for each segment");
}

PG_FUNCTION_INFO_V1(topics_load_dump);
Datum
topics_load_dump(PG_FUNCTION_ARGS)
{
	TriggerData			*trigger = catalog_trigger(fcinfo);
	CatalogTable		 table = CATALOG_TABLE("dump", dump_columns);
	Datum				 values[DUMP_COLUMNS];
	bool				 nulls[DUMP_COLUMNS];
	ErrorContextCallback context = {.previous = error_context_stack, .callback = explain_locks};

	/* The rows become catalog entries as they are. */
	if (!superuser())
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied to restore the records of topics"),
				 errhint("Restore data as a superuser, or dump with --exclude-table-data=%s.dump.",
						 DATA_SCHEMA)));
	catalog_find_columns(&table, RelationGetDescr(trigger->tg_relation));
	catalog_read_row(&table, trigger->tg_trigslot, values, nulls);
	error_context_stack = &context;
	load_row(values, nulls);
	error_context_stack = context.previous;
	return PointerGetDatum(NULL);
}
