/*
 * job.c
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

#include "catalog/tables.h"
#include "maintenance/job.h"

#define LOCK_RETRY_MS	   5
#define FORCED_PATIENCE_MS 250

#define SHORTEST_WAIT		   (USECS_PER_SEC / 50)
#define LONGEST_WAIT		   (10 * USECS_PER_SEC)
#define SHORTEST_WAIT_ON_ERROR (5 * USECS_PER_SEC)
#define LONGEST_WAIT_ON_ERROR  (5 * USECS_PER_MINUTE)

Job
job_begin(int32 topic_id, Oid handle, WorkerKind kind, bool forced)
{
	return (Job){.topic_id = topic_id,
				 .handle = handle,
				 .kind = kind,
				 .forced = forced,
				 .context = CurrentMemoryContext};
}

void
job_postpone(Job *job, const char *format, ...)
{
	char	text[2 * UPKEEP_PROBLEM_BYTES];
	va_list args;

	if (job->problem[0] != '\0')
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	strlcpy(job->problem, text,
			pg_mbcliplen(text, (int) strlen(text), UPKEEP_PROBLEM_BYTES - 1) + 1);
}

static void
set_local(const char *name, const char *value)
{
	set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

static bool
find_topic(Job *job)
{
	Topic *topic = topic_find_by_id(job->topic_id);

	job->topic = topic != NULL ? topic_lock(topic, AccessShareLock, true) : NULL;
	job->gone = job->topic == NULL;
	if (job->gone)
		return false;
	job->handle = job->topic->handle;
	if (job->topic_name == NULL)
		job->topic_name = MemoryContextStrdup(job->context, job->topic->name);
	return true;
}

static bool
run_locked(Job *job, Step step, void *arg)
{
	if (!object_lock(LOCK_MAINTENANCE, job->topic_id, job->kind, ExclusiveLock, job->forced))
	{
		job_postpone(job, "waiting for a call of topics.maintain()");
		return false;
	}

	/* A roll keeps producers out until it commits, which must not wait for a standby. */
	set_local("synchronous_commit", "local");

	/* Where we do queue, it is for a moment: just long enough to make autovacuum yield. */
	set_local("lock_timeout", "50ms");
	set_local("deadlock_timeout", "20ms");

	PushActiveSnapshot(GetTransactionSnapshot());
	if (job->topic_id == NO_TOPIC || find_topic(job))
		step(job, arg);
	PopActiveSnapshot();

	/* The timeout can fire just as a lock is granted. */
	CHECK_FOR_INTERRUPTS();
	return !job->gone;
}

static void
note_error(Job *job, ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED && job->forced)
		ReThrowError(error);
	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED ||
		error->sqlerrcode == ERRCODE_QUERY_CANCELED)
	{
		job_postpone(job, "waiting for a lock");
		return;
	}
	job->error = error;
	job->problem[0] = '\0';
	job_postpone(job, "%s", error->message);
}

bool
job_run(Job *job, Step step, void *arg)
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
		bool ran = run_locked(job, step, arg);

		ReleaseCurrentSubTransaction();
		MemoryContextSwitchTo(caller);
		SPI_commit();
		done = ran;
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(job->context);
		error = CopyErrorData();
		FlushErrorState();
		if (IsSubTransaction())
			RollbackAndReleaseCurrentSubTransaction();
		MemoryContextSwitchTo(caller);
		SPI_rollback();
		note_error(job, error);
	}
	PG_END_TRY();
	job->topic = NULL;
	return done;
}

void
job_report(const Job *job, int level)
{
	const ErrorData *error = job->error;

	if (error == NULL)
		return;
	ereport(level,
			(errcode(error->sqlerrcode),
			 job->topic_name != NULL
				 ? errmsg("could not maintain topic \"%s\": %s", job->topic_name, error->message)
				 : errmsg("could not maintain topics: %s", error->message),
			 error->detail != NULL ? errdetail_internal("%s", error->detail) : 0,
			 error->hint != NULL ? errhint("%s", error->hint) : 0));
}

int
job_patience(const Job *job)
{
	return job->forced ? FORCED_PATIENCE_MS : 0;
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
job_lock_topic(Job *job, int patience)
{
	if (lock_without_queueing(job->handle, ShareUpdateExclusiveLock, patience))
		return topic_lock(job->topic, ShareUpdateExclusiveLock, true);
	job_postpone(job, "waiting for a transaction that is changing the topic");
	return NULL;
}

TimestampTz
job_retry_at(const Job *job, TimestampTz late_since, TimestampTz now)
{
	int64 wait = (now - late_since) / 2;

	if (job->error != NULL)
		return now + Max(SHORTEST_WAIT_ON_ERROR, Min(wait, LONGEST_WAIT_ON_ERROR));
	return now + Max(SHORTEST_WAIT, Min(wait, LONGEST_WAIT));
}
