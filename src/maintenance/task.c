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
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "maintenance/task.h"
#include "meta/tables.h"
#include "util/polite_lock.h"
#include "util/transact.h"

#define FORCED_PATIENCE_MS 250

#define SHORTEST_WAIT			   (USECS_PER_SEC / 50)
#define LONGEST_WAIT			   (10 * USECS_PER_SEC)
#define SHORTEST_WAIT_ON_FULL_DISK USECS_PER_SEC
#define SHORTEST_WAIT_ON_ERROR	   (5 * USECS_PER_SEC)
#define LONGEST_WAIT_ON_ERROR	   (5 * USECS_PER_MINUTE)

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

typedef struct StepCall
{
	Task *task;
	Step  step;
	void *arg;
	bool  ran;
} StepCall;

static bool
call_step(void *argument)
{
	StepCall *call = argument;
	Task	 *task = call->task;

	/* What a step allocates goes with its transaction. */
	MemoryContextSwitchTo(CurTransactionContext);
	if (!object_lock(LOCK_MAINTENANCE, task->topic_id, task->kind, ExclusiveLock, task->forced))
	{
		task_postpone(task, "waiting for a call of topics.maintain()");
		return true;
	}

	/* A roll keeps producers out until it commits, which must not wait for a standby. */
	set_local("synchronous_commit", "local");

	/* If a step does queue for a lock, it is just long enough to make autovacuum yield. */
	set_local("lock_timeout", "50ms");
	set_local("deadlock_timeout", "20ms");

	PushActiveSnapshot(GetTransactionSnapshot());
	if (task->topic_id == NO_TOPIC || find_topic(task))
		call->step(task, call->arg);
	PopActiveSnapshot();

	/* The timeout can fire just as a lock is granted. */
	CHECK_FOR_INTERRUPTS();
	call->ran = !task->gone;
	return true;
}

static void
note_error(Task *task, ErrorData *error)
{
	ErrorClass cause = error_class(error);

	if (cause == ERROR_CLASS_CANCEL && task->forced)
		ReThrowError(error);

	/* A worker is cancelled by whoever waits for one of its locks. */
	if (cause == ERROR_CLASS_LOCK || cause == ERROR_CLASS_CANCEL)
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
	StepCall	  call = {task, step, arg};
	MemoryContext caller;
	ErrorData	 *error;

	Assert(task->topic == NULL); /* steps do not nest */
	CHECK_FOR_INTERRUPTS();
	XactIsoLevel = XACT_READ_COMMITTED;
	XactReadOnly = false;

	caller = MemoryContextSwitchTo(task->context);
	error = try_spi_transaction(call_step, &call);
	MemoryContextSwitchTo(caller);
	task->topic = NULL;
	if (error != NULL)
		note_error(task, error);
	return error == NULL && call.ran;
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

static bool
lock_or_postpone(Task *task, int patience)
{
	if (lock_politely(task->relid, ShareUpdateExclusiveLock, patience))
		return true;
	task_postpone(task, "waiting for a transaction that is changing the topic");
	return false;
}

Topic *
task_lock_topic(Task *task, int patience)
{
	return lock_or_postpone(task, patience)
			   ? topic_lock(task->topic, ShareUpdateExclusiveLock, true)
			   : NULL;
}

bool
task_could_lock_topic(Task *task, int patience)
{
	if (!lock_or_postpone(task, patience))
		return false;
	UnlockRelationOid(task->relid, ShareUpdateExclusiveLock);
	return true;
}

TimestampTz
task_retry_at(const Task *task, TimestampTz late_since, TimestampTz now)
{
	int64 wait = (now - late_since) / 2;

	/* Producers are waiting for a full disk to be dealt with, so that is tried as often as a lock. */
	if (task->error != NULL && task->error->sqlerrcode == ERRCODE_DISK_FULL)
		return now + Max(SHORTEST_WAIT_ON_FULL_DISK, Min(wait, LONGEST_WAIT));
	if (task->error != NULL)
		return now + Max(SHORTEST_WAIT_ON_ERROR, Min(wait, LONGEST_WAIT_ON_ERROR));
	return now + Max(SHORTEST_WAIT, Min(wait, LONGEST_WAIT));
}
