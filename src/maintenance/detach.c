/*
 * detach.c
 *	  Taking segments out of the log, and dropping them once nobody can see them.
 *
 * A snapshot from before the detaching still reads the segment, or dumps it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lock.h"

#include "maintenance/detach.h"
#include "maintenance/segment_state.h"
#include "meta/tables.h"
#include "store/maintenance_request.h"
#include "store/segment_ddl.h"

/* Dropping a segment holds about this many locks until the transaction ends. */
#define LOCKS_PER_SEGMENT 8

#define SNAPSHOT_RETRY_MS 25

typedef struct Detached
{
	int32 topic_id;
	int64 id;
} Detached;

typedef struct Search
{
	List *invisible; /* the detached segments that no snapshot can see */
	bool  more;		 /* there are others */
} Search;

static void
detach_ids(int32 topic_id, const int64 *ids, int count)
{
	catalog_execute("UPDATE topics_data.segment SET unlinked_at = clock_timestamp()"
					" WHERE topic_id = $1 AND id = ANY ($2)",
					INT4_ARG(topic_id), INT8S_ARG(ids, count));
}

void
detach_segments(int32 topic_id, const Segment *segments, int count)
{
	int64 *ids = palloc(sizeof(int64) * count);

	for (int i = 0; i < count; i++)
		ids[i] = segments[i].id;
	detach_ids(topic_id, ids, count);
}

static void
drop_segment(const Detached *segment)
{
	segment_drop_table(segment->id);
	catalog_execute("DELETE FROM topics_data.segment WHERE topic_id = $1 AND id = $2",
					INT4_ARG(segment->topic_id), INT8_ARG(segment->id));
}

static void
collect_segment(HeapTuple row, TupleDesc desc, void *context)
{
	List	**segments = context;
	Detached *segment = palloc(sizeof(Detached));
	bool	  isnull;

	segment->topic_id = DatumGetInt32(heap_getattr(row, 1, desc, &isnull));
	segment->id = DatumGetInt64(heap_getattr(row, 2, desc, &isnull));
	*segments = lappend(*segments, segment);
}

void
discard_segments(int32 topic_id)
{
	/* DROP OWNED may drop many topics; together they take an eighth of the lock table. */
	static TransactionId transaction;
	static int64		 allowance;
	List				*segments = NIL;
	ListCell			*cell;
	int64				*rest;
	int					 nrest = 0;

	if (transaction != GetTopTransactionId())
	{
		transaction = GetTopTransactionId();
		allowance = (int64) max_locks_per_xact * MaxBackends / LOCKS_PER_SEGMENT / 8;
	}

	/* A dump locks a segment only while it reads it, and any snapshot may be a dump's. */
	if (catalog_query("SELECT FROM pg_stat_activity WHERE datname = current_database()"
					  " AND backend_type = 'client backend' AND backend_xmin IS NOT NULL"
					  " AND pid <> pg_backend_pid()",
					  NULL, 0, NULL, NULL) > 0)
		allowance = 0;
	catalog_query("SELECT topic_id, id FROM topics_data.segment"
				  " WHERE topic_id = $1 AND unlinked_at IS NULL",
				  SQL_ARGS(INT4_ARG(topic_id)), collect_segment, &segments);
	rest = palloc(sizeof(int64) * list_length(segments));
	foreach (cell, segments)
	{
		const Detached *segment = lfirst(cell);

		if (allowance-- > 0)
			drop_segment(segment);
		else
			rest[nrest++] = segment->id;
	}
	if (nrest == 0)
		return;
	detach_ids(topic_id, rest, nrest);
	maintenance_at_commit(topic_id, InvalidOid);
}

/*
 * A snapshot whose xmin is past the detaching cannot see the segment.  But one
 * open transaction, in any database, holds back the xmin of every snapshot.
 * So we also note a time by which the detaching had committed, and disregard
 * the transactions that began later.
 */
static void
find_invisible(Task *task, void *arg)
{
	Search *search = arg;

	MemoryContextSwitchTo(task->context);
	catalog_query(
		"WITH holder AS MATERIALIZED ("
		"  SELECT age(backend_xmin) AS xmin_age, xact_start FROM pg_stat_activity"
		"  WHERE datname = current_database() AND backend_xmin IS NOT NULL"
		"  AND pid <> pg_backend_pid() AND backend_type IS DISTINCT FROM 'autovacuum worker'"
		"  AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum))"
		" SELECT topic_id, id FROM topics_data.segment s"
		" WHERE unlinked_at IS NOT NULL AND NOT EXISTS ("
		"  SELECT FROM holder WHERE xmin_age >= age(s.xmin)"
		"  AND (xact_start > s.invisible_since) IS NOT TRUE)",
		NULL, 0, collect_segment, &search->invisible);
}

static void
note_visible(Task *task, void *arg)
{
	Search *search = arg;

	search->more =
		catalog_query("WITH noted AS ("
					  "  UPDATE topics_data.segment SET invisible_since = clock_timestamp()"
					  "  WHERE unlinked_at IS NOT NULL AND invisible_since IS NULL)"
					  " SELECT FROM topics_data.segment WHERE unlinked_at IS NOT NULL LIMIT 1",
					  NULL, 0, NULL, NULL) > 0;
}

static void
drop_step(Task *task, void *segment)
{
	drop_segment(segment);
}

bool
drop_detached_segments(Task *task)
{
	bool dropped = false;

	for (int patience = task_patience(task);; patience -= SNAPSHOT_RETRY_MS)
	{
		Search	  search = {0};
		ListCell *cell;

		task_run(task, find_invisible, &search);
		foreach (cell, search.invisible)
			dropped |= task_run(task, drop_step, lfirst(cell));
		task_run(task, note_visible, &search);

		if (search.more && patience <= 0)
			task_postpone(task, "waiting for an old snapshot");
		if (!search.more || task->problem[0] != '\0')
			return dropped;
		pg_usleep(SNAPSHOT_RETRY_MS * 1000L);
	}
}
