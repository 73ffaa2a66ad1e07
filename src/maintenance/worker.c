/*
 * worker.c
 *	  A database's maintenance workers, which start on demand and exit when done.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/tables.h"
#include "log/shared.h"
#include "maintenance/tidy.h"
#include "maintenance/unlink.h"
#include "maintenance/visit.h"
#include "maintenance/worker.h"

/* Topics that have no slot, or that nobody uses, get a look this often. */
#define SWEEP_INTERVAL (5 * USECS_PER_MINUTE)
#define TRIM_INTERVAL  (30 * USECS_PER_SEC)

/* Rather than exit and start again, a worker waits for what is due this soon. */
#define LINGER (USECS_PER_SEC * 5 / 4)

/* After a change it waits this long for more, as a topic under load soon brings it. */
#define LINGER_AFTER_CHANGE (USECS_PER_SEC / 2)

static Upkeep		  *upkeep;
static DatabaseUpkeep *database;
static WorkerKind	   my_kind;
static MemoryContext   job_context;

static bool		   have_unlinked = true; /* for all we know */
static TimestampTz linger_until;

static void
detach(int code, Datum arg)
{
	SpinLockAcquire(&upkeep->mutex);
	if (database->workers[my_kind].latch == MyLatch)
		database->workers[my_kind].latch = NULL;
	upkeep->running--;
	SpinLockRelease(&upkeep->mutex);
}

/* Returns false if the database has such a worker already. */
static bool
attach(void)
{
	WorkerState *worker;
	bool		 vacant;

	upkeep = &shared_state()->upkeep;
	database = upkeep_database(MyDatabaseId);
	worker = &database->workers[my_kind];

	SpinLockAcquire(&upkeep->mutex);
	upkeep->running++;
	vacant = worker->latch == NULL;
	if (vacant)
		*worker = (WorkerState){.latch = MyLatch};
	SpinLockRelease(&upkeep->mutex);
	before_shmem_exit(detach, 0);
	return vacant;
}

static void
visit(int32 topic_id, Oid handle, WorkerKind kind)
{
	MemoryContext caller = MemoryContextSwitchTo(job_context);
	Job			  job = job_begin(topic_id, handle, kind, false);

	if (visit_topic(&job))
	{
		have_unlinked = true;
		linger_until = GetCurrentTimestamp() + LINGER_AFTER_CHANGE;

		/* The change left dead rows in the catalog. */
		pg_atomic_fetch_add_u32(&database->versions, 1);
	}
	job_report(&job, WARNING);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(job_context);
}

/* Makes the visits that are due, if asked to, and returns when the next one is. */
static TimestampTz
scan_slots(WorkerKind kind, bool make_visits)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next = NEVER;

	for (int i = 0; i < UPKEEP_TOPIC_SLOTS; i++)
	{
		TopicUpkeep *slot = &upkeep->topics[i];
		TimestampTz	 due_at;
		int32		 topic_id;
		Oid			 handle;

		if (slot->database != MyDatabaseId)
			continue;
		SpinLockAcquire(&slot->mutex);
		due_at = slot->database == MyDatabaseId ? slot->duties[kind].due_at : NEVER;
		topic_id = slot->topic_id;
		handle = slot->handle;
		SpinLockRelease(&slot->mutex);

		if (make_visits && due_at <= now)
			visit(topic_id, handle, kind);
		next = Min(next, due_at);
	}
	return next;
}

static void
list_topics(Job *job, void *arg)
{
	List	**topics = arg;
	ListCell *cell;

	foreach (cell, topic_list_ids())
	{
		MemoryContext caller = MemoryContextSwitchTo(job->context);

		*topics = lappend_int(*topics, lfirst_int(cell));
		MemoryContextSwitchTo(caller);
	}
}

/* A crash may have left aborted rows, and we cannot tell it from a clean restart. */
static void
claim_slot(Job *job, void *is_new)
{
	TopicUpkeep *slot = upkeep_lock_topic(job->topic_id, job->handle, true);

	*(bool *) is_new = slot->last_run == 0 || database->sweep_at == 0;
	slot->needs_vacuum |= database->sweep_at == 0;
	SpinLockRelease(&slot->mutex);
}

static void
sweep(void)
{
	Job		  listing = job_begin(NO_TOPIC, InvalidOid, WORKER_RETENTION, false);
	List	 *topics = NIL;
	ListCell *cell;

	if (!job_run(&listing, list_topics, &topics))
	{
		job_report(&listing, WARNING);
		return;
	}
	foreach (cell, topics)
	{
		Job	 job = job_begin(lfirst_int(cell), InvalidOid, WORKER_RETENTION, false);
		bool is_new = false;

		if (job_run(&job, claim_slot, &is_new) && is_new)
			visit(job.topic_id, job.handle, WORKER_RETENTION);
		job_report(&job, WARNING);
	}
	database->sweep_at = GetCurrentTimestamp() + SWEEP_INTERVAL;
}

/* These two return when they are next needed. */
static TimestampTz
drop_unlinked(void)
{
	static TimestampTz retry_at;
	Job				   job = job_begin(NO_TOPIC, InvalidOid, WORKER_RETENTION, false);
	TimestampTz		   now = GetCurrentTimestamp();

	if (!have_unlinked)
		return NEVER;
	if (now < retry_at)
		return retry_at;
	if (drop_unlinked_segments(&job) || database->drop_late_since == 0)
		database->drop_late_since = now;
	job_report(&job, WARNING);

	have_unlinked = job.problem[0] != '\0';
	if (have_unlinked)
		return retry_at = job_retry_at(&job, database->drop_late_since, GetCurrentTimestamp());
	database->drop_late_since = 0;
	return NEVER;
}

static TimestampTz
trim(void)
{
	Job			job = job_begin(NO_TOPIC, InvalidOid, WORKER_RETENTION, false);
	Trim		trim = {.horizon = database->trim_horizon};
	uint32		versions = pg_atomic_read_u32(&database->versions);
	TimestampTz now = GetCurrentTimestamp();

	if (versions == 0)
		return NEVER;
	if (database->trim_at == 0)
		database->trim_at = now + TRIM_INTERVAL;
	if (versions < database->versions_due && now < database->trim_at)
		return database->trim_at;

	pg_atomic_write_u32(&database->versions, 0);
	trim_catalog(&job, &trim);
	job_report(&job, WARNING);
	if (trim.unfinished)
		pg_atomic_fetch_add_u32(&database->versions, 1);

	/* A trim reads every row, so it waits for as many new ones. */
	if (trim.horizon != database->trim_horizon)
		database->versions_due = (uint32) Min(Max(trim.rows, UPKEEP_VERSIONS_DUE), PG_INT32_MAX);
	database->trim_horizon = trim.horizon;
	database->trim_at = trim.unfinished ? now + TRIM_INTERVAL : 0;
	return trim.unfinished ? database->trim_at : NEVER;
}

static TimestampTz
retention_round(void)
{
	TimestampTz next;
	TimestampTz other;

	if (GetCurrentTimestamp() >= database->sweep_at)
		sweep();
	scan_slots(WORKER_RETENTION, true);

	/* With no slot for a second worker, late is better than never. */
	other = scan_slots(WORKER_COMPACTION, false);
	if (other <= GetCurrentTimestamp() && !upkeep_request(MyDatabaseId, WORKER_COMPACTION))
		scan_slots(WORKER_COMPACTION, true);

	next = drop_unlinked();
	other = trim();
	next = Min(next, other);
	other = scan_slots(WORKER_RETENTION, false);
	next = Min(next, other);

	/* A compaction worker calls us when it is done, but it may die first. */
	other = scan_slots(WORKER_COMPACTION, false);
	if (other <= GetCurrentTimestamp())
		other = GetCurrentTimestamp() + 4 * LINGER;
	next = Min(next, other);
	other = Max(database->sweep_at, GetCurrentTimestamp() + LINGER);
	return Min(next, other);
}

static TimestampTz
compaction_round(void)
{
	scan_slots(WORKER_COMPACTION, true);
	upkeep_request(MyDatabaseId, WORKER_RETENTION);
	linger_until = 0;
	return NEVER;
}

/* Returns when the next round is due. */
static TimestampTz
run_round(void)
{
	TimestampTz next = GetCurrentTimestamp() + SWEEP_INTERVAL;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	SPI_connect_ext(SPI_OPT_NONATOMIC);
	pgstat_report_activity(STATE_RUNNING, "maintaining topics");

	if (maintenance_enabled && OidIsValid(get_extension_oid("pg_topics", true)))
	{
		SPI_commit();
		next = my_kind == WORKER_RETENTION ? retention_round() : compaction_round();
	}

	SPI_finish();
	CommitTransactionCommand();
	pgstat_report_activity(STATE_IDLE, NULL);
	pgstat_report_stat(false);
	return next;
}

/* Returns false if there is nothing to stay for. */
static bool
await_round(TimestampTz next)
{
	WorkerState *worker = &database->workers[my_kind];

	for (;;)
	{
		TimestampTz now = GetCurrentTimestamp();
		TimestampTz until = next <= now + LINGER ? next : linger_until;
		bool		go;
		bool		stay;

		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();

		SpinLockAcquire(&upkeep->mutex);
		go = worker->wanted || next <= now;
		worker->wanted = false;

		/* Parallel queries and replication need worker slots too. */
		stay = until > now && upkeep->running <= Max(2, max_worker_processes / 4);
		if (!go && !stay)
			worker->latch = NULL;
		if (my_kind == WORKER_RETENTION)
			database->due_at = go || stay ? Max(until, now) + LINGER : next;
		SpinLockRelease(&upkeep->mutex);

		if (go || !stay)
			return go;
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
				  TimestampDifferenceMilliseconds(now, until), PG_WAIT_EXTENSION);
	}
}

/*
 * DROP DATABASE and CREATE DATABASE ... TEMPLATE end a process so flagged
 * instead of failing, and whoever waits for one of its locks cancels it.
 */
static void
yield_like_autovacuum(void)
{
	LWLockAcquire(ProcArrayLock, LW_EXCLUSIVE);
	MyProc->statusFlags |= PROC_IS_AUTOVACUUM;
	ProcGlobal->statusFlags[MyProc->pgxactoff] = MyProc->statusFlags;
	LWLockRelease(ProcArrayLock);
}

void
topics_worker_main(Datum database_oid)
{
	my_kind = (WorkerKind) MyBgworkerEntry->bgw_extra[0];
	pqsignal(SIGTERM, die);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database_oid), InvalidOid,
											  BGWORKER_BYPASS_ALLOWCONN);
	yield_like_autovacuum();

	/* Where the server has this setting, it would end a long compaction again and again. */
	if (GetConfigOption("transaction_timeout", true, false) != NULL)
		SetConfigOption("transaction_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE);
	if (!attach())
		proc_exit(0);

	job_context = AllocSetContextCreate(TopMemoryContext, "pg_topics job", ALLOCSET_DEFAULT_SIZES);
	do
	{
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
	} while (await_round(run_round()));
	proc_exit(0);
}
