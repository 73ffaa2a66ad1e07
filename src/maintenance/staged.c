/*
 * staged.c
 *	  Segments that a move is filling with a partition from another node.
 */
#include "postgres.h"

#include "maintenance/staged.h"
#include "meta/object_lock.h"
#include "meta/tables.h"
#include "store/reserve.h"

/* The placement lock itself has 0 in place of the move's number. */
bool
staged_lock(int32 topic_id, int32 move, bool wait)
{
	Assert(move != ANY_MOVE);
	return object_lock(LOCK_PLACEMENT, topic_id, move, ExclusiveLock, wait);
}

void
staged_abandon(int32 topic_id, int32 move)
{
	catalog_execute("UPDATE topics_data.segment SET staged_by = NULL"
					" WHERE topic_id = $1 AND staged_by IS NOT NULL AND $2 IN (0, staged_by)",
					INT4_ARG(topic_id), INT4_ARG(move));
}

void
staged_abandon_all(int32 topic_id)
{
	ListCell *cell;

	foreach (cell, catalog_query_ids("SELECT DISTINCT staged_by FROM topics_data.segment"
									 " WHERE topic_id = $1 AND staged_by IS NOT NULL ORDER BY 1",
									 SQL_ARGS(INT4_ARG(topic_id))))
	{
		staged_lock(topic_id, lfirst_int(cell), true);
		staged_abandon(topic_id, lfirst_int(cell));
	}
}

/* A move that was only slow finds its segments gone, and starts again. */
static void
abandon_if_stale(HeapTuple row, TupleDesc desc, void *some_remain)
{
	bool  isnull;
	int32 topic_id = DatumGetInt32(heap_getattr(row, 1, desc, &isnull));
	int32 move = DatumGetInt32(heap_getattr(row, 2, desc, &isnull));

	if (DatumGetBool(heap_getattr(row, 3, desc, &isnull)) && staged_lock(topic_id, move, false))
	{
		reserve_make_room(ROOM_TO_FREE);
		staged_abandon(topic_id, move);
	}
	else
		*(bool *) some_remain = true;
}

void
staged_abandon_stale(Task *task, void *some_remain)
{
	catalog_query("SELECT topic_id, staged_by, max(unlinked_at) < now() - interval '1 minute'"
				  " FROM topics_data.segment WHERE staged_by IS NOT NULL GROUP BY 1, 2",
				  NULL, 0, abandon_if_stale, some_remain);
}
