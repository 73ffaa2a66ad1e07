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
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "meta/catalog_scan.h"
#include "meta/placement.h"

enum
{
	TOPIC_ID,
	TOPIC_NAME,
	TOPIC_RELATION,
	TOPIC_PARTITIONS,
	TOPIC_KEY_TYPE,
	TOPIC_VALUE_TYPE,
	TOPIC_CONFIG,
	TOPIC_START_OFFSETS,
	TOPIC_LOST_BELOW,
	TOPIC_CREATED_AT,
	TOPIC_ERASURES,
	TOPIC_ERASING_SINCE,
	TOPIC_OWNERS,
	TOPIC_EPOCH_BASES,
	TOPIC_RESTORING
};

enum
{
	SEGMENT_TOPIC_ID,
	SEGMENT_ID,
	SEGMENT_POSITION,
	SEGMENT_PARTITIONS,
	SEGMENT_START_OFFSETS,
	SEGMENT_CREATED_AT,
	SEGMENT_SEALED_AT,
	SEGMENT_MAX_TIMESTAMP,
	SEGMENT_KEYS_INDEXED,
	SEGMENT_LEFTOVERS_SINCE,
	SEGMENT_UNLINKED_AT
};

enum
{
	RESIZE_TOPIC_ID,
	RESIZE_FROM_PARTITIONS,
	RESIZE_TO_PARTITIONS,
	RESIZE_PRESERVE_ORDER,
	RESIZE_END_OFFSETS,
	RESIZE_RESIZED_AT
};

static const CatalogColumn topic_columns[] = {
	[TOPIC_ID] = {"id", INT4OID},
	[TOPIC_NAME] = {"name", TEXTOID},
	[TOPIC_RELATION] = {"relation", TEXTOID},
	[TOPIC_PARTITIONS] = {"partitions", INT4OID},
	[TOPIC_KEY_TYPE] = {"key_type", TEXTOID},
	[TOPIC_VALUE_TYPE] = {"value_type", TEXTOID},
	[TOPIC_CONFIG] = {"config", JSONBOID},
	[TOPIC_START_OFFSETS] = {"start_offsets", INT8ARRAYOID},
	[TOPIC_LOST_BELOW] = {"lost_below", INT8ARRAYOID},
	[TOPIC_CREATED_AT] = {"created_at", TIMESTAMPTZOID},
	[TOPIC_ERASURES] = {"erasures", INT8OID},
	[TOPIC_ERASING_SINCE] = {"erasing_since", TIMESTAMPTZOID},
	[TOPIC_OWNERS] = {"owners", INT8ARRAYOID},
	[TOPIC_EPOCH_BASES] = {"epoch_bases", INT8ARRAYOID},
	[TOPIC_RESTORING] = {"restoring", BOOLOID},
};

static CatalogTable topic_table = CATALOG_TABLE("topic", topic_columns);

static const CatalogColumn segment_columns[] = {
	[SEGMENT_TOPIC_ID] = {"topic_id", INT4OID},
	[SEGMENT_ID] = {"id", INT8OID},
	[SEGMENT_POSITION] = {"position", INT8OID},
	[SEGMENT_PARTITIONS] = {"partitions", INT4OID},
	[SEGMENT_START_OFFSETS] = {"start_offsets", INT8ARRAYOID},
	[SEGMENT_CREATED_AT] = {"created_at", TIMESTAMPTZOID},
	[SEGMENT_SEALED_AT] = {"sealed_at", TIMESTAMPTZOID},
	[SEGMENT_MAX_TIMESTAMP] = {"max_timestamp", INT8OID},
	[SEGMENT_KEYS_INDEXED] = {"keys_indexed", BOOLOID},
	[SEGMENT_LEFTOVERS_SINCE] = {"leftovers_since", TIMESTAMPTZOID},
	[SEGMENT_UNLINKED_AT] = {"unlinked_at", TIMESTAMPTZOID},
};

static CatalogTable segment_table = CATALOG_TABLE("segment", segment_columns);

static const CatalogColumn resize_columns[] = {
	[RESIZE_TOPIC_ID] = {"topic_id", INT4OID},
	[RESIZE_FROM_PARTITIONS] = {"from_partitions", INT4OID},
	[RESIZE_TO_PARTITIONS] = {"to_partitions", INT4OID},
	[RESIZE_PRESERVE_ORDER] = {"preserve_order", BOOLOID},
	[RESIZE_END_OFFSETS] = {"end_offsets", INT8ARRAYOID},
	[RESIZE_RESIZED_AT] = {"resized_at", TIMESTAMPTZOID},
};

static CatalogTable resize_table = CATALOG_TABLE("resize", resize_columns);

static void
begin_scan_of_topic(CatalogScan *scan, CatalogTable *table, const char *index, int32 topic_id,
					Snapshot snapshot)
{
	/* Each of these tables lists topic_id first. */
	catalog_scan_begin(scan, table, index, snapshot, 0, 1, &(Datum){Int32GetDatum(topic_id)});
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
	CatalogScan scan;

	/* The width must be known before any array of offsets is read. */
	begin_scan_of_topic(&scan, &resize_table, "resize_pkey", topic_id, snapshot);
	while (catalog_scan_next(&scan))
		layout->width = Max(layout->width, DatumGetInt32(scan.values[RESIZE_FROM_PARTITIONS]));
	catalog_scan_end(&scan);

	begin_scan_of_topic(&scan, &resize_table, "resize_pkey", topic_id, snapshot);
	while (catalog_scan_next(&scan))
	{
		Resize *resize;

		layout->resizes = grow(layout->resizes, layout->nresizes, sizeof(Resize));
		resize = &layout->resizes[layout->nresizes++];
		resize->from_partitions = DatumGetInt32(scan.values[RESIZE_FROM_PARTITIONS]);
		resize->to_partitions = DatumGetInt32(scan.values[RESIZE_TO_PARTITIONS]);
		resize->preserve_order = DatumGetBool(scan.values[RESIZE_PRESERVE_ORDER]);
		resize->end_offsets = int64_array_values(scan.values[RESIZE_END_OFFSETS], layout->width);
		resize->resized_at = DatumGetTimestampTz(scan.values[RESIZE_RESIZED_AT]);
	}
	catalog_scan_end(&scan);
}

static void
load_segments(Layout *layout, int32 topic_id, Snapshot snapshot)
{
	CatalogScan scan;

	begin_scan_of_topic(&scan, &segment_table, "segment_pkey", topic_id, snapshot);
	while (catalog_scan_next(&scan))
	{
		Segment *segment;

		if (!scan.nulls[SEGMENT_UNLINKED_AT])
			continue;
		layout->segments = grow(layout->segments, layout->nsegments, sizeof(Segment));
		segment = &layout->segments[layout->nsegments++];
		segment->id = DatumGetInt64(scan.values[SEGMENT_ID]);
		segment->position = DatumGetInt64(scan.values[SEGMENT_POSITION]);
		segment->partitions = DatumGetInt32(scan.values[SEGMENT_PARTITIONS]);
		segment->start_offsets =
			int64_array_values(scan.values[SEGMENT_START_OFFSETS], layout->width);
		segment->created_at = DatumGetTimestampTz(scan.values[SEGMENT_CREATED_AT]);
		segment->sealed_at = DatumGetTimestampTz(scan.values[SEGMENT_SEALED_AT]);
		segment->max_timestamp = scan.nulls[SEGMENT_MAX_TIMESTAMP]
									 ? PG_INT64_MAX
									 : DatumGetInt64(scan.values[SEGMENT_MAX_TIMESTAMP]);
		segment->keys_indexed = DatumGetBool(scan.values[SEGMENT_KEYS_INDEXED]);
		segment->leftovers_since = DatumGetTimestampTz(scan.values[SEGMENT_LEFTOVERS_SINCE]);
		segment->relid = InvalidOid;
	}
	catalog_scan_end(&scan);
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
	static const struct
	{
		const char *index;
		int			column;
	} keys[] = {[TOPIC_BY_ID] = {"topic_pkey", TOPIC_ID},
				[TOPIC_BY_NAME] = {"topic_name_key", TOPIC_NAME},
				[TOPIC_BY_RELATION] = {"topic_relation_key", TOPIC_RELATION}};
	CatalogScan scan;
	Oid			relid = InvalidOid;
	Topic	   *topic;
	Layout	   *layout;

	catalog_scan_begin(&scan, &topic_table, keys[key].index, snapshot, keys[key].column, 1, &value);
	if (catalog_scan_next(&scan) && !DatumGetBool(scan.values[TOPIC_RESTORING]))
		relid = get_relname_relid(TextDatumGetCString(scan.values[TOPIC_RELATION]),
								  get_namespace_oid(TOPIC_SCHEMA, false));
	if (!OidIsValid(relid) || get_rel_relkind(relid) != RELKIND_FOREIGN_TABLE)
	{
		catalog_scan_end(&scan);
		return NULL;
	}

	topic = palloc0(sizeof(Topic));
	topic->id = DatumGetInt32(scan.values[TOPIC_ID]);
	topic->name = TextDatumGetCString(scan.values[TOPIC_NAME]);
	topic->relid = relid;
	topic->write_gate = get_rel_type_id(relid);
	topic->key_type = type_from_name(scan.values[TOPIC_KEY_TYPE]);
	topic->value_type = type_from_name(scan.values[TOPIC_VALUE_TYPE]);
	topic->created_at = DatumGetTimestampTz(scan.values[TOPIC_CREATED_AT]);
	topic->stored_config = DatumGetJsonbPCopy(scan.values[TOPIC_CONFIG]);
	options_parse(topic_options, topic->stored_config, &topic->config);
	topic->layout_xmin = HeapTupleHeaderGetXmin(scan.row->t_data);

	layout = &topic->layout;
	layout->partitions = DatumGetInt32(scan.values[TOPIC_PARTITIONS]);
	layout->width = layout->partitions;
	load_resizes(layout, topic->id, snapshot);
	load_segments(layout, topic->id, snapshot);
	layout->start_offsets = int64_array_values(scan.values[TOPIC_START_OFFSETS], layout->width);
	layout->lost_below = int64_array_values(scan.values[TOPIC_LOST_BELOW], layout->width);
	if (!scan.nulls[TOPIC_OWNERS])
	{
		layout->owners = int64_array_values(scan.values[TOPIC_OWNERS], layout->width);
		layout->local_node = local_node_hook();
		layout->epoch_bases =
			scan.nulls[TOPIC_EPOCH_BASES]
				? palloc0(layout->width * sizeof(int64))
				: int64_array_values(scan.values[TOPIC_EPOCH_BASES], layout->width);
	}
	layout->erasures = DatumGetInt64(scan.values[TOPIC_ERASURES]);
	layout->erasing_since = DatumGetTimestampTz(scan.values[TOPIC_ERASING_SINCE]);
	catalog_scan_end(&scan);

	if (layout->nsegments == 0 || layout->partitions < 1)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("topic \"%s\" has no segment or no partition", topic->name),
						errhint("Restore all tables of schema %s together.", DATA_SCHEMA)));
	return topic;
}

static bool
is_restoring(const char *name)
{
	Snapshot	snapshot = register_latest_snapshot();
	CatalogScan scan;
	bool		restoring;

	catalog_scan_begin(&scan, &topic_table, "topic_name_key", snapshot, TOPIC_NAME, 1,
					   &(Datum){CStringGetTextDatum(name)});
	restoring = catalog_scan_next(&scan) && DatumGetBool(scan.values[TOPIC_RESTORING]);
	catalog_scan_end(&scan);
	UnregisterSnapshot(snapshot);
	return restoring;
}

void
topic_not_found(const char *name)
{
	if (is_restoring(name))
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("topic \"%s\" is not fully restored", name),
			 errhint("Wait for the restore to finish. If it has failed, restore the data again.")));
	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("topic \"%s\" does not exist", name),
			 errhint("Names are case-sensitive. See topics.list, or call topics.create_topic().")));
}

List *
topic_list_ids(void)
{
	return catalog_query_ids("SELECT id FROM topics_data.topic ORDER BY name", NULL, 0);
}
