/*
 * survey.c
 *	  What maintenance knows of a topic's segments.
 */
#include "postgres.h"

#include "access/table.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/tables.h"
#include "maintenance/survey.h"

enum
{
	SEGMENT_TOPIC_ID = 1,
	SEGMENT_POSITION = 3,
	SEGMENT_UNLINKED_AT = 9,
	SEGMENT_BYTES,
	SEGMENT_MARKED_AT,
	SEGMENT_MARKED_OFFSETS,
	SEGMENT_COMPACTED_AT,
	SEGMENT_TOMBSTONES_SINCE
};

static CatalogTable segment_table = {"segment", SEGMENT_TOMBSTONES_SINCE};

/* The caller has the table locked, so that it cannot vanish. */
int64
segment_table_bytes(Oid relid)
{
	return DatumGetInt64(DirectFunctionCall1(pg_total_relation_size, ObjectIdGetDatum(relid)));
}

static int
compare_position(const void *key, const void *segment)
{
	int64 position = *(const int64 *) key;
	int64 other = ((const Segment *) segment)->position;

	return (position > other) - (position < other);
}

static void
load_states(Survey *survey, Snapshot snapshot)
{
	const Layout *layout = survey->layout;
	Relation	  table = catalog_open(&segment_table, AccessShareLock);
	Datum		 *values = palloc(sizeof(Datum) * RelationGetNumberOfAttributes(table));
	bool		 *nulls = palloc(RelationGetNumberOfAttributes(table));
	ScanKeyData	  key;
	SysScanDesc	  scan;
	HeapTuple	  row;

	ScanKeyInit(&key, SEGMENT_TOPIC_ID, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(survey->topic->id));
	scan = systable_beginscan(table, catalog_relid("segment_pkey"), true, snapshot, 1, &key);
	while ((row = systable_getnext(scan)) != NULL)
	{
		const Segment *segment;
		SegmentState  *state;
		int64		   position;

		/* A null column comes out as 0. */
		heap_deform_tuple(row, RelationGetDescr(table), values, nulls);
		position = DatumGetInt64(values[SEGMENT_POSITION - 1]);
		segment = bsearch(&position, layout->segments, layout->nsegments, sizeof(Segment),
						  compare_position);
		if (segment == NULL || !nulls[SEGMENT_UNLINKED_AT - 1])
			continue;

		state = &survey->states[segment - layout->segments];
		state->settled = !nulls[SEGMENT_BYTES - 1];
		state->bytes = DatumGetInt64(values[SEGMENT_BYTES - 1]);
		state->compacted_at = DatumGetTimestampTz(values[SEGMENT_COMPACTED_AT - 1]);
		state->tombstones_since = DatumGetTimestampTz(values[SEGMENT_TOMBSTONES_SINCE - 1]);
		if (!nulls[SEGMENT_MARKED_OFFSETS - 1])
		{
			state->marked_at = DatumGetTimestampTz(values[SEGMENT_MARKED_AT - 1]);
			state->marked_offsets =
				int64_array_values(values[SEGMENT_MARKED_OFFSETS - 1], layout->width);
		}
	}
	systable_endscan(scan);
	table_close(table, AccessShareLock);
}

Survey
survey_open(const Topic *topic)
{
	Snapshot snapshot = register_latest_snapshot();
	Survey	 survey = {.topic = topic, .now = GetCurrentTimestamp()};

	survey.reader = reader_open(topic, snapshot);
	survey.layout = survey.reader->layout;
	survey.active = survey.layout->nsegments - 1;
	survey.states = palloc0(sizeof(SegmentState) * survey.layout->nsegments);
	load_states(&survey, snapshot);

	for (int i = 0; i <= survey.active; i++)
	{
		if (!survey.states[i].settled)
		{
			OpenSegment open = segment_open(topic, &survey.layout->segments[i], AccessShareLock);

			survey.states[i].bytes = segment_table_bytes(RelationGetRelid(open.heap));
			survey.active_is_empty = RelationGetNumberOfBlocks(open.heap) == 0;
			segment_close(open, AccessShareLock);
		}
		survey.bytes += survey.states[i].bytes;
	}
	return survey;
}

void
survey_close(Survey *survey)
{
	Snapshot snapshot = survey->reader->snapshot;

	reader_close(survey->reader);
	UnregisterSnapshot(snapshot);
}

/*
 * A writer, prepared or not, keeps its lock on a segment until it is decided,
 * and none comes once the segment is sealed.  So every snapshot that sees a
 * segment as settled also sees the fate of all its rows.
 */
void
survey_settle(Job *job, const Survey *survey)
{
	for (int i = 0; i < survey->active; i++)
	{
		int64 id = survey->layout->segments[i].id;
		Oid	  relid;

		if (survey->states[i].settled)
			continue;
		relid = segment_table_oid(id);
		if (!lock_without_queueing(relid, ShareLock, job_patience(job)))
		{
			job_postpone(job, "waiting for a transaction that is using %s", segment_table_name(id));
			return;
		}
		catalog_execute("UPDATE topics_data.segment SET bytes = $3 WHERE topic_id = $1 AND id = $2",
						INT4_ARG(job->topic_id), INT8_ARG(id),
						INT8_ARG(segment_table_bytes(relid)));
		UnlockRelationOid(relid, ShareLock);
	}
}
