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

#include "maintenance/detach.h"
#include "maintenance/topic_pass.h"
#include "maintenance/vacuum.h"
#include "maintenance/worker.h"
#include "meta/tables.h"
#include "store/shmem.h"

/* Topics that have no slot, or that nobody uses, get a look this often. */
#define SWEEP_INTERVAL (5 * USECS_PER_MINUTE)
#define TRIM_INTERVAL  (30 * USECS_PER_SEC)

/* Rather than exit and start again, a worker waits for what is due this soon. */
#define LINGER (USECS_PER_SEC * 5 / 4)

/* After a change it waits this long for more, as a topic under load soon brings it. */
#define LINGER_AFTER_CHANGE (USECS_PER_SEC / 2)

static MaintenanceState *maintenance;
static DatabaseSchedule *database;
static WorkerKind		 my_kind;
static MemoryContext	 task_context;

static bool		   have_detached = true; /* for all we know */
static TimestampTz linger_until;

static void
detach(int code, Datum arg)
{
	SpinLockAcquire(&maintenance->mutex);
	if (database->workers[my_kind].latch == MyLatch)
		database->workers[my_kind].latch = NULL;
	maintenance->running--;
	SpinLockRelease(&maintenance->mutex);
}

/* Returns false if the database has such a worker already. */
static bool
attach(void)
{
	WorkerState *worker;
	bool		 vacant;

	maintenance = &shared_state()->maintenance;
	database = schedule_of_database(MyDatabaseId);
	worker = &database->workers[my_kind];

	SpinLockAcquire(&maintenance->mutex);
	maintenance->running++;
	vacant = worker->latch == NULL;
	if (vacant)
		*worker = (WorkerState){.latch = MyLatch};
	SpinLockRelease(&maintenance->mutex);
	before_shmem_exit(detach, 0);
	return vacant;
}

static void
pass(int32 topic_id, Oid relid, WorkerKind kind)
{
	MemoryContext caller = MemoryContextSwitchTo(task_context);
	Task		  task = task_begin(topic_id, relid, kind, false);

	if (topic_pass(&task))
	{
		have_detached = true;
		linger_until = GetCurrentTimestamp() + LINGER_AFTER_CHANGE;

		/* The change left dead rows in the catalog. */
		pg_atomic_fetch_add_u32(&database->versions, 1);
	}
	task_report(&task, WARNING);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(task_context);
}

/* Makes the visits that are due, if asked to, and returns when the next one is. */
static TimestampTz
scan_slots(WorkerKind kind, bool make_passes)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next = NEVER;

	for (int i = 0; i < MAINTENANCE_TOPIC_SLOTS; i++)
	{
		TopicSchedule *slot = &maintenance->topics[i];
		TimestampTz	   due_at;
		int32		   topic_id;
		Oid			   relid;

		if (slot->database != MyDatabaseId)
			continue;
		SpinLockAcquire(&slot->mutex);
		due_at = slot->database == MyDatabaseId ? slot->duties[kind].due_at : NEVER;
		topic_id = slot->topic_id;
		relid = slot->relid;
		SpinLockRelease(&slot->mutex);

		if (make_passes && due_at <= now)
			pass(topic_id, relid, kind);
		next = Min(next, due_at);
	}
	return next;
}

static void
list_topics(Task *task, void *arg)
{
	List	**topics = arg;
	ListCell *cell;

	foreach (cell, topic_list_ids())
	{
		MemoryContext caller = MemoryContextSwitchTo(task->context);

		*topics = lappend_int(*topics, lfirst_int(cell));
		MemoryContextSwitchTo(caller);
	}
}

/* A crash may have left aborted rows, and we cannot tell it from a clean restart. */
static void
claim_slot(Task *task, void *is_new)
{
	TopicSchedule *slot = schedule_lock_topic(task->topic_id, task->relid, true);

	*(bool *) is_new = slot->last_run == 0 || database->sweep_at == 0;
	slot->needs_vacuum |= database->sweep_at == 0;
	SpinLockRelease(&slot->mutex);
}

static void
sweep(void)
{
	Task	  listing = task_begin(NO_TOPIC, InvalidOid, WORKER_RETENTION, false);
	List	 *topics = NIL;
	ListCell *cell;

	if (!task_run(&listing, list_topics, &topics))
	{
		task_report(&listing, WARNING);
		return;
	}
	foreach (cell, topics)
	{
		Task task = task_begin(lfirst_int(cell), InvalidOid, WORKER_RETENTION, false);
		bool is_new = false;

		if (task_run(&task, claim_slot, &is_new) && is_new)
			pass(task.topic_id, task.relid, WORKER_RETENTION);
		task_report(&task, WARNING);
	}
	database->sweep_at = GetCurrentTimestamp() + SWEEP_INTERVAL;
}

/* These two return when they are next needed. */
static TimestampTz
drop_detached(void)
{
	static TimestampTz retry_at;
	Task			   task = task_begin(NO_TOPIC, InvalidOid, WORKER_RETENTION, false);
	TimestampTz		   now = GetCurrentTimestamp();

	if (!have_detached)
		return NEVER;
	if (now < retry_at)
		return retry_at;
	if (drop_detached_segments(&task) || database->drop_late_since == 0)
		database->drop_late_since = now;
	task_report(&task, WARNING);

	have_detached = task.problem[0] != '\0';
	if (have_detached)
		return retry_at = task_retry_at(&task, database->drop_late_since, GetCurrentTimestamp());
	database->drop_late_since = 0;
	return NEVER;
}

static TimestampTz
trim(void)
{
	Task		task = task_begin(NO_TOPIC, InvalidOid, WORKER_RETENTION, false);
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
	trim_catalog(&task, &trim);
	task_report(&task, WARNING);
	if (trim.unfinished)
		pg_atomic_fetch_add_u32(&database->versions, 1);

	/* A trim reads every row, so it waits for as many new ones. */
	if (trim.horizon != database->trim_horizon)
		database->versions_due =
			(uint32) Min(Max(trim.rows, MAINTENANCE_VERSIONS_DUE), PG_INT32_MAX);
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
	if (other <= GetCurrentTimestamp() && !maintenance_request(MyDatabaseId, WORKER_COMPACTION))
		scan_slots(WORKER_COMPACTION, true);

	next = drop_detached();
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
	maintenance_request(MyDatabaseId, WORKER_RETENTION);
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

		SpinLockAcquire(&maintenance->mutex);
		go = worker->wanted || next <= now;
		worker->wanted = false;

		/* Parallel queries and replication need worker slots too. */
		stay = until > now && maintenance->running <= Max(2, max_worker_processes / 4);
		if (!go && !stay)
			worker->latch = NULL;
		if (my_kind == WORKER_RETENTION)
			database->due_at = go || stay ? Max(until, now) + LINGER : next;
		SpinLockRelease(&maintenance->mutex);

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

	task_context = AllocSetContextCreate(TopMemoryContext, "pg_topics job", ALLOCSET_DEFAULT_SIZES);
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
