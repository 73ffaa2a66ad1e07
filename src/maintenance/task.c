/*
 * task.c
 *	  Maintenance as a series of short transactions, any of which may fail.
 */
#include "postgres.h"

#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "maintenance/task.h"
#include "meta/tables.h"

#define LOCK_RETRY_MS	   5
#define FORCED_PATIENCE_MS 250

#define SHORTEST_WAIT		   (USECS_PER_SEC / 50)
#define LONGEST_WAIT		   (10 * USECS_PER_SEC)
#define SHORTEST_WAIT_ON_ERROR (5 * USECS_PER_SEC)
#define LONGEST_WAIT_ON_ERROR  (5 * USECS_PER_MINUTE)

Task
task_begin(int32 topic_id, Oid relid, WorkerKind kind, bool forced)
{
	return (Task){.topic_id = topic_id,
				  .relid = relid,
				  .kind = kind,
				  .forced = forced,
				  .context = CurrentMemoryContext};
}

void
task_postpone(Task *task, const char *format, ...)
{
	char	text[2 * MAINTENANCE_PROBLEM_BYTES];
	va_list args;

	if (task->problem[0] != '\0')
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	strlcpy(task->problem, text,
			pg_mbcliplen(text, (int) strlen(text), MAINTENANCE_PROBLEM_BYTES - 1) + 1);
}

static void
set_local(const char *name, const char *value)
{
	set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

static bool
find_topic(Task *task)
{
	Topic *topic = topic_find_by_id(task->topic_id);

	task->topic = topic != NULL ? topic_lock(topic, AccessShareLock, true) : NULL;
	task->gone = task->topic == NULL;
	if (task->gone)
		return false;
	task->relid = task->topic->relid;
	if (task->topic_name == NULL)
		task->topic_name = MemoryContextStrdup(task->context, task->topic->name);
	return true;
}

static bool
run_locked(Task *task, Step step, void *arg)
{
	if (!object_lock(LOCK_MAINTENANCE, task->topic_id, task->kind, ExclusiveLock, task->forced))
	{
		task_postpone(task, "waiting for a call of topics.maintain()");
		return false;
	}

	/* A roll keeps producers out until it commits, which must not wait for a standby. */
	set_local("synchronous_commit", "local");

	/* Where we do queue, it is for a moment: just long enough to make autovacuum yield. */
	set_local("lock_timeout", "50ms");
	set_local("deadlock_timeout", "20ms");

	PushActiveSnapshot(GetTransactionSnapshot());
	if (task->topic_id == NO_TOPIC || find_topic(task))
		step(task, arg);
	PopActiveSnapshot();

	/* The timeout can fire just as a lock is granted. */
	CHECK_FOR_INTERRUPTS();
	return !task->gone;
}

static void
note_error(Task *task, ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED && task->forced)
		ReThrowError(error);
	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED ||
		error->sqlerrcode == ERRCODE_QUERY_CANCELED)
	{
		task_postpone(task, "waiting for a lock");
		return;
	}
	task->error = error;
	task->problem[0] = '\0';
	task_postpone(task, "%s", error->message);
}

bool
task_run(Task *task, Step step, void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile bool done = false;

	CHECK_FOR_INTERRUPTS();
	XactIsoLevel = XACT_READ_COMMITTED;
	XactReadOnly = false;

	/* Only a subtransaction can be rolled back from inside a procedure. */
	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		bool ran = run_locked(task, step, arg);

		ReleaseCurrentSubTransaction();
		MemoryContextSwitchTo(caller);
		SPI_commit();
		done = ran;
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(task->context);
		error = CopyErrorData();
		FlushErrorState();
		if (IsSubTransaction())
			RollbackAndReleaseCurrentSubTransaction();
		MemoryContextSwitchTo(caller);
		SPI_rollback();
		note_error(task, error);
	}
	PG_END_TRY();
	task->topic = NULL;
	return done;
}

void
task_report(const Task *task, int level)
{
	const ErrorData *error = task->error;

	if (error == NULL)
		return;
	ereport(level,
			(errcode(error->sqlerrcode),
			 task->topic_name != NULL
				 ? errmsg("could not maintain topic \"%s\": %s", task->topic_name, error->message)
				 : errmsg("could not maintain topics: %s", error->message),
			 error->detail != NULL ? errdetail_internal("%s", error->detail) : 0,
			 error->hint != NULL ? errhint("%s", error->hint) : 0));
}

int
task_patience(const Task *task)
{
	return task->forced ? FORCED_PATIENCE_MS : 0;
}

bool
lock_without_queueing(Oid relid, LOCKMODE mode, int patience)
{
	while (!ConditionalLockRelationOid(relid, mode))
	{
		if (patience <= 0)
			return false;
		pg_usleep(LOCK_RETRY_MS * 1000L);
		patience -= LOCK_RETRY_MS;
		CHECK_FOR_INTERRUPTS();
	}
	return true;
}

Topic *
task_lock_topic(Task *task, int patience)
{
	if (lock_without_queueing(task->relid, ShareUpdateExclusiveLock, patience))
		return topic_lock(task->topic, ShareUpdateExclusiveLock, true);
	task_postpone(task, "waiting for a transaction that is changing the topic");
	return NULL;
}

TimestampTz
task_retry_at(const Task *task, TimestampTz late_since, TimestampTz now)
{
	int64 wait = (now - late_since) / 2;

	if (task->error != NULL)
		return now + Max(SHORTEST_WAIT_ON_ERROR, Min(wait, LONGEST_WAIT_ON_ERROR));
	return now + Max(SHORTEST_WAIT, Min(wait, LONGEST_WAIT));
}
