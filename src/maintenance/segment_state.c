/*
 * segment_state.c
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

#include "maintenance/segment_state.h"
#include "meta/catalog_scan.h"
#include "store/segment_ddl.h"
#include "util/polite_lock.h"

enum
{
	SEGMENT_TOPIC_ID,
	SEGMENT_POSITION,
	SEGMENT_UNLINKED_AT,
	SEGMENT_BYTES,
	SEGMENT_MARKED_AT,
	SEGMENT_MARKED_OFFSETS,
	SEGMENT_COMPACTED_AT,
	SEGMENT_TOMBSTONES_SINCE,
	SEGMENT_PACKED
};

static const CatalogColumn segment_columns[] = {
	[SEGMENT_TOPIC_ID] = {"topic_id", INT4OID},
	[SEGMENT_POSITION] = {"position", INT8OID},
	[SEGMENT_UNLINKED_AT] = {"unlinked_at", TIMESTAMPTZOID},
	[SEGMENT_BYTES] = {"bytes", INT8OID},
	[SEGMENT_MARKED_AT] = {"marked_at", TIMESTAMPTZOID},
	[SEGMENT_MARKED_OFFSETS] = {"marked_offsets", INT8ARRAYOID},
	[SEGMENT_COMPACTED_AT] = {"compacted_at", TIMESTAMPTZOID},
	[SEGMENT_TOMBSTONES_SINCE] = {"tombstones_since", TIMESTAMPTZOID},
	[SEGMENT_PACKED] = {"packed", BOOLOID},
};

static CatalogTable segment_table = CATALOG_TABLE("segment", segment_columns);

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
load_states(SegmentStates *states, Snapshot snapshot)
{
	const Layout *layout = states->layout;
	CatalogScan	  scan;

	catalog_scan_begin(&scan, &segment_table, "segment_pkey", snapshot, SEGMENT_TOPIC_ID, 1,
					   &(Datum){Int32GetDatum(states->topic->id)});
	while (catalog_scan_next(&scan))
	{
		const Segment *segment;
		SegmentState  *state;
		int64		   position;

		position = DatumGetInt64(scan.values[SEGMENT_POSITION]);
		segment = bsearch(&position, layout->segments, layout->nsegments, sizeof(Segment),
						  compare_position);
		if (segment == NULL || !scan.nulls[SEGMENT_UNLINKED_AT])
			continue;

		state = &states->states[segment - layout->segments];
		state->settled = !scan.nulls[SEGMENT_BYTES];
		state->bytes = DatumGetInt64(scan.values[SEGMENT_BYTES]);
		state->compacted_at = DatumGetTimestampTz(scan.values[SEGMENT_COMPACTED_AT]);
		state->tombstones_since = DatumGetTimestampTz(scan.values[SEGMENT_TOMBSTONES_SINCE]);
		if (!scan.nulls[SEGMENT_PACKED])
			state->packing =
				DatumGetBool(scan.values[SEGMENT_PACKED]) ? PACKING_DONE : PACKING_USELESS;
		if (!scan.nulls[SEGMENT_MARKED_OFFSETS])
		{
			state->marked_at = DatumGetTimestampTz(scan.values[SEGMENT_MARKED_AT]);
			state->marked_offsets =
				int64_array_values(scan.values[SEGMENT_MARKED_OFFSETS], layout->width);
		}
	}
	catalog_scan_end(&scan);
}

SegmentStates
segment_states_open(const Topic *topic)
{
	Snapshot	  snapshot = register_latest_snapshot();
	SegmentStates states = {.topic = topic, .now = GetCurrentTimestamp()};

	states.reader = reader_open(topic, snapshot);
	states.layout = states.reader->layout;
	states.active = states.layout->nsegments - 1;
	states.states = palloc0(sizeof(SegmentState) * states.layout->nsegments);
	load_states(&states, snapshot);

	for (int i = 0; i <= states.active; i++)
	{
		if (!states.states[i].settled)
		{
			OpenSegment open = segment_open(topic, &states.layout->segments[i], AccessShareLock);

			states.states[i].bytes = segment_table_bytes(RelationGetRelid(open.heap));
			states.active_is_empty = RelationGetNumberOfBlocks(open.heap) == 0;
			segment_close(open, AccessShareLock);
		}
		states.bytes += states.states[i].bytes;
	}
	return states;
}

void
segment_states_close(SegmentStates *states)
{
	Snapshot snapshot = states->reader->snapshot;

	reader_close(states->reader);
	UnregisterSnapshot(snapshot);
}

static bool
has_open_batch(int64 segment_id)
{
	Snapshot snapshot = register_latest_snapshot();
	bool	 found = segment_has_batch(segment_id, BATCH_OPEN, snapshot);

	UnregisterSnapshot(snapshot);
	return found;
}

/*
 * A writer, prepared or not, keeps its lock on a segment until it is decided,
 * and none comes once the segment is sealed.  Kafka's transactions hold no lock,
 * so we look for those.  Then every snapshot that sees a segment as settled also
 * sees the fate of all its rows.
 */
void
segment_states_settle(Task *task, const SegmentStates *states)
{
	for (int i = 0; i < states->active; i++)
	{
		int64 id = states->layout->segments[i].id;
		Oid	  relid;

		if (states->states[i].settled)
			continue;
		relid = segment_table_oid(id);
		if (!lock_politely(relid, ShareLock, task_patience(task)))
		{
			task_postpone(task, "waiting for a transaction that is using %s",
						  segment_table_name(id));
			return;
		}
		if (has_open_batch(id))
		{
			UnlockRelationOid(relid, ShareLock);
			task_postpone(task, "waiting for a Kafka transaction that has written to %s",
						  segment_table_name(id));
			return;
		}
		catalog_execute("UPDATE topics_data.segment SET bytes = $3 WHERE topic_id = $1 AND id = $2",
						INT4_ARG(task->topic_id), INT8_ARG(id),
						INT8_ARG(segment_table_bytes(relid)));
		UnlockRelationOid(relid, ShareLock);
	}
}
