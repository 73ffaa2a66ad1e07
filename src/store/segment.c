/*
 * segment.c
 *	  Finding and opening a segment.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "common/int.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/rel.h"

#include "meta/tables.h"
#include "store/maintenance_request.h"
#include "store/segment.h"
#include "store/segment_ddl.h"

typedef enum OpenResult
{
	OPENED,
	BUSY_OR_LOADING,
	GONE
} OpenResult;

void
summary_add(RunningSummary *summary, int64 min_timestamp, int64 max_timestamp, bool strays)
{
	int64 lateness;

	summary->max_timestamp = Max(summary->max_timestamp, max_timestamp);
	if (pg_sub_s64_overflow(summary->max_timestamp, min_timestamp, &lateness) ||
		lateness > UNBOUNDED_LATENESS)
		lateness = UNBOUNDED_LATENESS;
	summary->lateness = (int32) Max(summary->lateness, lateness);
	summary->strays |= strays;
}

int
layout_find_segment(const Layout *layout, int partition, int64 offset)
{
	int low = 0;
	int high = layout->nsegments - 1;

	Assert(partition >= 0 && partition < layout->width);
	while (low < high)
	{
		int middle = (low + high + 1) / 2;

		if (layout->segments[middle].start_offsets[partition] <= offset)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}

int
layout_epoch(const Layout *layout, int partition, int64 offset)
{
	int epoch = layout->nresizes;

	while (epoch > 0 && offset < layout->resizes[epoch - 1].end_offsets[partition])
		epoch--;
	return epoch;
}

void
segment_check_shape(Relation heap)
{
	static const int16 lengths[SEGMENT_COLUMNS] = {4, 8, 8, 8, 4, 1, -1};
	TupleDesc		   desc = RelationGetDescr(heap);
	bool matches = heap->rd_tableam == GetHeapamTableAmRoutine() && desc->natts == SEGMENT_COLUMNS;

	for (int i = 0; matches && i < SEGMENT_COLUMNS; i++)
		matches = TupleDescAttr(desc, i)->attlen == lengths[i];
	if (!matches)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("segment table \"%s\" has been altered", RelationGetRelationName(heap)),
				 errhint("Only pg_topics may change the tables in schema %s.", DATA_SCHEMA)));
}

/* Locks the heap before its index, as VACUUM FULL does, so that the two cannot deadlock. */
static OpenResult
open_table(Segment *segment, LOCKMODE mode, bool wait, OpenSegment *open)
{
	if (mode == RowExclusiveLock)
		maintenance_before_write();
	if (!OidIsValid(segment->relid))
		segment->relid = segment_table_oid(segment->id);
	if (!OidIsValid(segment->relid))
		return GONE;

	if (wait)
		LockRelationOid(segment->relid, mode);
	else if (!ConditionalLockRelationOid(segment->relid, mode))
		return BUSY_OR_LOADING;
	open->heap = RelationIdGetRelation(segment->relid);
	if (open->heap == NULL)
	{
		UnlockRelationOid(segment->relid, mode);
		return GONE;
	}
	pgstat_init_relation(open->heap);
	segment_check_shape(open->heap);

	/* A restore builds the index after it has loaded the rows. */
	if (indexed_open(open, mode, wait))
		return OPENED;
	table_close(open->heap, mode);
	return BUSY_OR_LOADING;
}

bool
segment_try_open(Segment *segment, LOCKMODE mode, OpenSegment *open)
{
	return open_table(segment, mode, false, open) == OPENED;
}

OpenSegment
segment_open(const Topic *topic, Segment *segment, LOCKMODE mode)
{
	OpenSegment open = {0};
	OpenResult	result = open_table(segment, mode, true, &open);

	if (result == GONE)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("segment " INT64_FORMAT " of topic \"%s\" has been removed",
							   segment->id, topic->name),
						errhint("Retry the transaction.")));
	if (result == BUSY_OR_LOADING)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("topic \"%s\" is not fully restored", topic->name),
				 errdetail("Segment " INT64_FORMAT " has no index.", segment->id),
				 errhint("Wait for the restore to finish, including its post-data section.")));
	return open;
}

void
segment_close(OpenSegment open, LOCKMODE mode)
{
	indexed_close(open, mode);
}
