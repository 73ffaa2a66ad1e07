/*
 * vacuum.c
 *	  Freeing segments of aborted rows, and the catalog of old ones.
 *
 * That is not left to autovacuum, which may be off and comes once a minute.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/rel.h"

#include "maintenance/segment_state.h"
#include "maintenance/vacuum.h"
#include "store/reserve.h"
#include "store/segment_ddl.h"
#include "util/polite_lock.h"

/* A smaller table is not worth the exclusive lock that shrinking it takes. */
#define SHRINK_MIN_BLOCKS 32

/* VACUUM tries for five seconds to lock a busy table before it gives up shrinking it. */
static bool
may_shrink(Relation table)
{
	if (RelationGetNumberOfBlocks(table) < SHRINK_MIN_BLOCKS ||
		!ConditionalLockRelation(table, AccessExclusiveLock))
		return false;
	UnlockRelation(table, AccessExclusiveLock);
	return true;
}

void
vacuum_table(Task *task, Oid relid, int options)
{
	VacuumParams params = {
		.options = VACOPT_VACUUM,
		.freeze_min_age = -1,
		.freeze_table_age = -1,
		.multixact_freeze_min_age = -1,
		.multixact_freeze_table_age = -1,
		.log_min_duration = -1,
		.index_cleanup = (options & VACUUM_IF_WORTHWHILE) ? VACOPTVALUE_AUTO : VACOPTVALUE_ENABLED,
		.nworkers = -1,
	};
	Relation table;
	Oid		 toast;

	if (!lock_politely(relid, ShareUpdateExclusiveLock, task_patience(task)))
	{
		task_postpone(task, "waiting for a lock to vacuum a table");
		return;
	}
	table = try_table_open(relid, NoLock);
	if (table == NULL)
		return;
	params.truncate =
		(options & VACUUM_SHRINK) && may_shrink(table) ? VACOPTVALUE_ENABLED : VACOPTVALUE_DISABLED;
	table_relation_vacuum(table, &params, GetAccessStrategy(BAS_VACUUM));
	toast = table->rd_rel->reltoastrelid;
	table_close(table, NoLock);
	if (OidIsValid(toast))
		vacuum_table(task, toast, options);
}

typedef struct SegmentsStep
{
	int64 also;
	List *tables;
} SegmentsStep;

static void
list_segments(Task *task, void *arg)
{
	SegmentsStep *step = arg;
	SegmentStates states = segment_states_open(task->topic);

	for (int i = 0; i <= states.active; i++)
	{
		int64		  id = states.layout->segments[i].id;
		Oid			  relid;
		MemoryContext caller;

		if (states.states[i].settled && id != step->also)
			continue;
		relid = segment_table_oid(id);
		caller = MemoryContextSwitchTo(task->context);
		step->tables = lappend_oid(step->tables, relid);
		MemoryContextSwitchTo(caller);
	}
	segment_states_close(&states);
}

static void
vacuum_segment(Task *task, void *relid)
{
	/* A transaction that filled the disk and failed has left its rows at the end. */
	bool shrink = disk_is_short();

	reserve_make_room(ROOM_TO_PREPARE);
	vacuum_table(task, *(Oid *) relid, shrink ? VACUUM_SHRINK : 0);
}

void
vacuum_segments(Task *task, int64 segment_id)
{
	SegmentsStep step = {.also = segment_id};
	ListCell	*cell;

	if (!task_run(task, list_segments, &step))
		return;
	foreach (cell, step.tables)
		task_run(task, vacuum_segment, &lfirst_oid(cell));
}
