/*
 * topic_load.c
 *	  Reading a topic's settings and layout from the catalog.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "meta/tables.h"
#include "meta/topic.h"

enum
{
	TOPIC_ID = 1,
	TOPIC_NAME,
	TOPIC_RELATION,
	TOPIC_PARTITIONS,
	TOPIC_KEY_TYPE,
	TOPIC_VALUE_TYPE,
	TOPIC_CONFIG,
	TOPIC_START_OFFSETS,
	TOPIC_LOST_BELOW
};

enum
{
	SEGMENT_ID = 2,
	SEGMENT_POSITION,
	SEGMENT_PARTITIONS,
	SEGMENT_START_OFFSETS,
	SEGMENT_CREATED_AT,
	SEGMENT_SEALED_AT,
	SEGMENT_MAX_TIMESTAMP,
	SEGMENT_UNLINKED_AT
};

enum
{
	RESIZE_FROM = 3,
	RESIZE_TO,
	RESIZE_PRESERVE_ORDER,
	RESIZE_END_OFFSETS
};

static CatalogTable topic_table = {"topic", TOPIC_LOST_BELOW};
static CatalogTable segment_table = {"segment", SEGMENT_UNLINKED_AT};
static CatalogTable resize_table = {"resize", RESIZE_END_OFFSETS};

/* A null column reads as 0. */
static Datum
column(SysScanDesc scan, HeapTuple row, int attnum)
{
	bool  isnull;
	Datum value = heap_getattr(row, attnum, RelationGetDescr(scan->heap_rel), &isnull);

	return isnull ? 0 : value;
}

static SysScanDesc
begin_scan(CatalogTable *table, const char *index, int attnum, Datum value, Snapshot snapshot)
{
	Relation	relation = catalog_open(table, AccessShareLock);
	ScanKeyData key;

	ScanKeyInit(&key, attnum, BTEqualStrategyNumber, attnum == 1 ? F_INT4EQ : F_TEXTEQ, value);
	return systable_beginscan(relation, catalog_relid(index), true, snapshot, 1, &key);
}

static void
end_scan(SysScanDesc scan)
{
	Relation relation = scan->heap_rel;

	systable_endscan(scan);
	table_close(relation, AccessShareLock);
}

/* Makes room for one more element; capacities are powers of two. */
static void *
grow(void *items, int count, size_t size)
{
	if (count == 0)
		return palloc(size);
	return (count & (count - 1)) == 0 ? repalloc(items, size * count * 2) : items;
}

static int
compare_positions(const void *a, const void *b)
{
	int64 left = ((const Segment *) a)->position;
	int64 right = ((const Segment *) b)->position;

	return (left > right) - (left < right);
}

int
resize_residues(const Resize *resize)
{
	return DatumGetInt32(DirectFunctionCall2(int4gcd, Int32GetDatum(resize->from_partitions),
											 Int32GetDatum(resize->to_partitions)));
}

static void
load_resizes(Layout *layout, int32 topic_id, Snapshot snapshot)
{
	SysScanDesc scan = begin_scan(&resize_table, "resize_pkey", 1, topic_id, snapshot);
	List	   *rows = NIL;
	ListCell   *cell;
	HeapTuple	row;

	while ((row = systable_getnext(scan)) != NULL)
	{
		layout->width = Max(layout->width, DatumGetInt32(column(scan, row, RESIZE_FROM)));
		rows = lappend(rows, heap_copytuple(row));
	}

	layout->resizes = palloc(sizeof(Resize) * list_length(rows));
	foreach (cell, rows)
	{
		Resize *resize = &layout->resizes[layout->nresizes++];

		row = lfirst(cell);
		resize->from_partitions = DatumGetInt32(column(scan, row, RESIZE_FROM));
		resize->to_partitions = DatumGetInt32(column(scan, row, RESIZE_TO));
		resize->preserve_order = DatumGetBool(column(scan, row, RESIZE_PRESERVE_ORDER));
		resize->end_offsets =
			int64_array_values(column(scan, row, RESIZE_END_OFFSETS), layout->width);
	}
	list_free_deep(rows);
	end_scan(scan);
}

static void
load_segments(Layout *layout, int32 topic_id, Snapshot snapshot)
{
	SysScanDesc scan = begin_scan(&segment_table, "segment_pkey", 1, topic_id, snapshot);
	HeapTuple	row;

	while ((row = systable_getnext(scan)) != NULL)
	{
		Segment *segment;

		if (!heap_attisnull(row, SEGMENT_UNLINKED_AT, NULL))
			continue;
		layout->segments = grow(layout->segments, layout->nsegments, sizeof(Segment));
		segment = &layout->segments[layout->nsegments++];
		segment->id = DatumGetInt64(column(scan, row, SEGMENT_ID));
		segment->position = DatumGetInt64(column(scan, row, SEGMENT_POSITION));
		segment->partitions = DatumGetInt32(column(scan, row, SEGMENT_PARTITIONS));
		segment->start_offsets =
			int64_array_values(column(scan, row, SEGMENT_START_OFFSETS), layout->width);
		segment->created_at = DatumGetTimestampTz(column(scan, row, SEGMENT_CREATED_AT));
		segment->sealed_at = DatumGetTimestampTz(column(scan, row, SEGMENT_SEALED_AT));
		segment->max_timestamp = heap_attisnull(row, SEGMENT_MAX_TIMESTAMP, NULL)
									 ? PG_INT64_MAX
									 : DatumGetInt64(column(scan, row, SEGMENT_MAX_TIMESTAMP));
		segment->relid = InvalidOid;
	}
	end_scan(scan);
	if (layout->nsegments > 1)
		qsort(layout->segments, layout->nsegments, sizeof(Segment), compare_positions);
}

static Oid
type_from_name(Datum name)
{
	return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid,
						   CStringGetDatum(TextDatumGetCString(name)),
						   ObjectIdGetDatum(PG_CATALOG_NAMESPACE));
}

/* Allocates in the current memory context.  NULL if there is no such topic. */
Topic *
topic_load(TopicKey key, Datum value, Snapshot snapshot)
{
	static const char *const indexes[] = {NULL, "topic_pkey", "topic_name_key",
										  "topic_relation_key"};
	SysScanDesc				 scan = begin_scan(&topic_table, indexes[key], key, value, snapshot);
	HeapTuple				 row = systable_getnext(scan);
	Oid						 relid = InvalidOid;
	Topic					*topic;
	Layout					*layout;

	if (row != NULL)
		relid = get_relname_relid(TextDatumGetCString(column(scan, row, TOPIC_RELATION)),
								  get_namespace_oid(TOPIC_SCHEMA, false));
	if (!OidIsValid(relid) || get_rel_relkind(relid) != RELKIND_FOREIGN_TABLE)
	{
		end_scan(scan);
		return NULL;
	}

	topic = palloc0(sizeof(Topic));
	topic->id = DatumGetInt32(column(scan, row, TOPIC_ID));
	topic->name = TextDatumGetCString(column(scan, row, TOPIC_NAME));
	topic->relid = relid;
	topic->write_gate = get_rel_type_id(relid);
	topic->key_type = type_from_name(column(scan, row, TOPIC_KEY_TYPE));
	topic->value_type = type_from_name(column(scan, row, TOPIC_VALUE_TYPE));
	topic->stored_config = DatumGetJsonbPCopy(column(scan, row, TOPIC_CONFIG));
	options_parse(topic_options, topic->stored_config, &topic->config);
	topic->layout_xmin = HeapTupleHeaderGetXmin(row->t_data);

	layout = &topic->layout;
	layout->partitions = DatumGetInt32(column(scan, row, TOPIC_PARTITIONS));
	layout->width = layout->partitions;
	load_resizes(layout, topic->id, snapshot);
	load_segments(layout, topic->id, snapshot);
	layout->start_offsets =
		int64_array_values(column(scan, row, TOPIC_START_OFFSETS), layout->width);
	layout->lost_below = int64_array_values(column(scan, row, TOPIC_LOST_BELOW), layout->width);
	end_scan(scan);

	if (layout->nsegments == 0 || layout->partitions < 1)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("topic \"%s\" has no segment or no partition", topic->name),
						errhint("Restore all tables of schema %s together.", DATA_SCHEMA)));
	return topic;
}

List *
topic_list_ids(void)
{
	return catalog_query_ids("SELECT id FROM topics_data.topic ORDER BY name", NULL, 0);
}
