/*
 * restore_hold.c
 *	  Keeping handlers off a database that is only half restored.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "storage/lock.h"

#include "meta/object_lock.h"
#include "meta/query.h"
#include "pipeline/restore_hold.h"
#include "store/dispatcher_request.h"

void
restore_hold_begin(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, 0, LOCK_RESTORE);
	if (!lock_held_by_me_compat(&tag, ShareLock))
		(void) LockAcquire(&tag, ShareLock, true, false);
	dispatcher_reload_at_commit();
}

/* A parallel restore has several sessions, and ends with another than it began with. */
static bool
restore_is_connected(void)
{
	return catalog_execute(
			   "SELECT FROM pg_locks l JOIN pg_database d ON d.oid = l.database"
			   " WHERE d.datname = current_database() AND l.locktype = 'advisory' AND l.objsubid = $1"
			   " AND l.pid <> pg_backend_pid() UNION ALL SELECT FROM pg_stat_activity"
			   " WHERE datname = current_database() AND application_name = 'pg_restore'",
			   INT4_ARG(LOCK_RESTORE)) > 0;
}

static void
take_number(HeapTuple row, TupleDesc desc, void *number)
{
	bool isnull;

	*(int64 *) number = DatumGetInt64(heap_getattr(row, 1, desc, &isnull));
}

static const char *
find_reason(const ConsumerGroup *group, bool *is_held)
{
	int64 missing = 0;

	*is_held = catalog_query("SELECT objects - topics_data.count_late_objects()"
							 " FROM topics_data.restore_hold WHERE group_id = $1",
							 SQL_ARGS(INT4_ARG(group->id)), take_number, &missing) > 0;
	if (!*is_held)
		return NULL;
	if (restore_is_connected())
		return "the session that restores the database is still connected";
	if (missing > 0)
		return psprintf("the restore has yet to make " INT64_FORMAT
						" of the dump's indexes, constraints, triggers and policies;"
						" topics.subscribe() runs the handler without them",
						missing);
	return NULL;
}

const char *
restore_hold_reason(const ConsumerGroup *group)
{
	bool is_held;

	return find_reason(group, &is_held);
}

bool
restore_hold_try_release(const ConsumerGroup *group)
{
	bool is_held;

	if (find_reason(group, &is_held) != NULL)
		return false;
	if (is_held)
		restore_hold_release(group);
	return true;
}

void
restore_hold_release(const ConsumerGroup *group)
{
	catalog_execute("DELETE FROM topics_data.restore_hold WHERE group_id = $1",
					INT4_ARG(group->id));
}
