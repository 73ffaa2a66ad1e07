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
#include "utils/memutils.h"

#include "maintenance/detach.h"
#include "maintenance/holders.h"
#include "maintenance/sealed_tablespace.h"
#include "maintenance/segment_state.h"
#include "maintenance/staged.h"
#include "meta/tables.h"
#include "store/maintenance_request.h"
#include "store/reserve.h"
#include "store/segment_ddl.h"

/* Dropping a segment holds about this many locks until the transaction ends. */
#define LOCKS_PER_SEGMENT 8

#define SNAPSHOT_RETRY_MS 25

typedef struct Search
{
	List *invisible; /* the detached segments that no snapshot can see */
	List *unnoted;	 /* those of the others that have no invisible_since */
	bool  more;		 /* there are others */

	MemoryContext context; /* of the lists */
} Search;

#define SELECT_SEGMENTS "SELECT topic_id, id, xmin, invisible_since FROM topics_data.segment"

/* What repacking has replaced stays a while for some standbys, if $1 says there is room. */
#define IS_KEPT "kept_until > now() AND $1"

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
drop_segment(const DetachedSegment *segment)
{
	segment_drop_table(segment->id);
	catalog_execute("DELETE FROM topics_data.segment WHERE topic_id = $1 AND id = $2",
					INT4_ARG(segment->topic_id), INT8_ARG(segment->id));
}

static void
collect_segment(HeapTuple row, TupleDesc desc, void *context)
{
	List		   **segments = context;
	DetachedSegment *segment = palloc(sizeof(DetachedSegment));
	bool			 isnull;

	segment->topic_id = DatumGetInt32(heap_getattr(row, 1, desc, &isnull));
	segment->id = DatumGetInt64(heap_getattr(row, 2, desc, &isnull));
	segment->detached_by = DatumGetTransactionId(heap_getattr(row, 3, desc, &isnull));
	segment->invisible_since = DatumGetTimestampTz(heap_getattr(row, 4, desc, &isnull));
	if (isnull)
		segment->invisible_since = 0;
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

	reserve_make_room(ROOM_TO_FREE);
	staged_abandon(topic_id, ANY_MOVE);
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
	catalog_query(SELECT_SEGMENTS " WHERE topic_id = $1 AND unlinked_at IS NULL",
				  SQL_ARGS(INT4_ARG(topic_id)), collect_segment, &segments);
	rest = palloc(sizeof(int64) * list_length(segments));
	foreach (cell, segments)
	{
		const DetachedSegment *segment = lfirst(cell);

		if (allowance-- > 0)
			drop_segment(segment);
		else
			rest[nrest++] = segment->id;
	}
	if (nrest > 0)
		detach_ids(topic_id, rest, nrest);

	/* The worker drops the rest, and the reserve with the database's last segment. */
	maintenance_at_commit(topic_id, InvalidOid);
}

/* It looks for holders even if nothing is detached, as an earlier look bounds them better. */
static void
find_invisible(Task *task, void *arg)
{
	Search	 *search = arg;
	List	 *detached = NIL;
	List	 *holders;
	bool	  has_room = tablespace_has_room(InvalidOid, 0);
	ListCell *cell;

	catalog_query(SELECT_SEGMENTS " WHERE unlinked_at IS NOT NULL AND staged_by IS NULL"
								  " AND (" IS_KEPT ") IS NOT TRUE",
				  SQL_ARGS(BOOL_ARG(has_room)), collect_segment, &detached);
	search->more =
		catalog_execute(SELECT_SEGMENTS " WHERE " IS_KEPT " LIMIT 1", BOOL_ARG(has_room)) > 0;
	holders = holders_find();

	MemoryContextSwitchTo(search->context);
	foreach (cell, detached)
	{
		DetachedSegment *segment = lfirst(cell);
		bool			 is_held = holders_may_see(holders, segment);
		List		   **list = is_held ? &search->unnoted : &search->invisible;

		search->more |= is_held;
		if (!is_held || segment->invisible_since == 0)
			*list = lappend(*list, memcpy(palloc(sizeof(*segment)), segment, sizeof(*segment)));
	}
}

/* The time follows a look for holders, so whoever imports later has an exporter that was seen. */
static void
note_invisible_since(Task *task, void *segments)
{
	int64	 *ids = palloc(sizeof(int64) * list_length(segments));
	ListCell *cell;

	foreach (cell, (List *) segments)
		ids[foreach_current_index(cell)] = ((DetachedSegment *) lfirst(cell))->id;
	reserve_make_room(ROOM_TO_PREPARE);
	catalog_execute("UPDATE topics_data.segment SET invisible_since = clock_timestamp()"
					" WHERE id = ANY ($1) AND invisible_since IS NULL",
					INT8S_ARG(ids, list_length(segments)));
}

static void
drop_step(Task *task, void *segment)
{
	drop_segment(segment);
}

/* A database has a reserve for as long as it has a segment. */
static void
keep_reserve(Task *task, void *arg)
{
	if (catalog_query("SELECT FROM topics_data.segment LIMIT 1", NULL, 0, NULL, NULL) > 0)
		reserve_refill();
	else
		reserve_remove();
}

bool
drop_detached_segments(Task *task)
{
	MemoryContext context =
		AllocSetContextCreate(task->context, "pg_topics detached", ALLOCSET_DEFAULT_SIZES);
	bool dropped = false;
	bool some_are_staged = false;

	task_run(task, staged_abandon_stale, &some_are_staged);
	for (int patience = task_patience(task);; patience -= SNAPSHOT_RETRY_MS)
	{
		Search	  search = {.context = context};
		ListCell *cell;

		MemoryContextReset(context);
		task_run(task, find_invisible, &search);
		foreach (cell, search.invisible)
			dropped |= task_run(task, drop_step, lfirst(cell));
		if (search.unnoted != NIL)
			task_run(task, note_invisible_since, search.unnoted);

		if (search.more && patience <= 0)
			task_postpone(task, "waiting for an old snapshot");
		if (!search.more || task->problem[0] != '\0')
			break;
		pg_usleep(SNAPSHOT_RETRY_MS * 1000L);
	}
	MemoryContextDelete(context);
	if (some_are_staged)
		task_postpone(task, "waiting for the move of a partition");
	task_run(task, keep_reserve, NULL);
	return dropped;
}
