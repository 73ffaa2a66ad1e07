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
#include "maintenance/trim_versions.h"
#include "maintenance/worker.h"
#include "meta/tables.h"
#include "write/transactional_id.h"

/* A sweep finds the topics that nobody has used since the server started. */
#define SWEEP_INTERVAL (5 * USECS_PER_MINUTE)

/* A sweep that is asked for comes no sooner than this after the last. */
#define SWEEP_PAUSE			 USECS_PER_SEC
#define SWEEP_PAUSE_ON_ERROR USECS_PER_MINUTE

#define TRIM_INTERVAL (30 * USECS_PER_SEC)

/* Rather than exit and start again, a worker waits for what is due this soon. */
#define LINGER (USECS_PER_SEC * 5 / 4)

/* After changing a topic it waits this long, as a topic under load soon needs more. */
#define LINGER_AFTER_CHANGE (USECS_PER_SEC / 2)

/* A look for segments to drop that finds none is followed by this many times as long without. */
#define REST_PER_LOOK 10

static WorkerKind	 my_kind;
static MemoryContext task_context;

static TimestampTz changed_at; /* when a pass last changed a topic */
static TimestampTz linger_until;

static void
make_pass(TopicRef topic, WorkerKind kind)
{
	MemoryContext caller = MemoryContextSwitchTo(task_context);
	Task		  task = task_begin(topic.id, topic.relid, kind, false);

	if (topic_pass(&task))
	{
		changed_at = GetCurrentTimestamp();
		linger_until = changed_at + LINGER_AFTER_CHANGE;

		/* The change left dead rows in the catalog. */
		schedule_count_version();
	}
	task_report(&task, WARNING);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(task_context);
}

static void
make_due_passes(WorkerKind kind)
{
	TimestampTz now = GetCurrentTimestamp();
	int64		position = 0;
	TopicRef	topic;
	TimestampTz due_at;

	while (schedule_next_topic(&position, kind, &topic, &due_at))
	{
		if (due_at <= now)
			make_pass(topic, kind);
	}
}

static TimestampTz
next_pass_at(WorkerKind kind)
{
	TimestampTz next = NEVER;
	int64		position = 0;
	TopicRef	topic;
	TimestampTz due_at;

	while (schedule_next_topic(&position, kind, &topic, &due_at))
		next = Min(next, due_at);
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

static void
sweep_topic(Task *task, void *arg)
{
	const Sweep *sweep = arg;
	TopicRef	 topic = {task->topic_id, task->relid};

	schedule_add_topic(topic);

	/* A crash may have left aborted rows, and we cannot tell it from a clean restart. */
	if (sweep->thorough)
	{
		schedule_request_vacuum(topic, 0, GetCurrentTimestamp());
		schedule_request_pass(topic, GetCurrentTimestamp());
	}
}

static void
sweep_topics(void)
{
	MemoryContext caller = MemoryContextSwitchTo(task_context);
	Sweep		  sweep = schedule_begin_sweep();
	Task		  listing = task_begin(NO_TOPIC, InvalidOid, WORKER_RETENTION, false);
	List		 *topics = NIL;
	bool		  listed = task_run(&listing, list_topics, &topics);
	bool		  failed = false;
	ListCell	 *cell;

	task_report(&listing, WARNING);
	foreach (cell, topics)
	{
		Task task = task_begin(lfirst_int(cell), InvalidOid, WORKER_RETENTION, false);

		task_run(&task, sweep_topic, &sweep);

		/* If the schedule cannot grow, one warning does for all topics. */
		if (!failed)
			task_report(&task, WARNING);
		failed |= task.error != NULL;
	}
	if (listed)
	{
		TimestampTz now = GetCurrentTimestamp();

		schedule_end_sweep(sweep, now + (failed ? SWEEP_PAUSE_ON_ERROR : SWEEP_PAUSE),
						   now + SWEEP_INTERVAL);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(task_context);
}

/* Any cycle may follow a compaction that has detached segments.  Returns when it is next needed. */
static TimestampTz
drop_if_due(WorkerNotes *notes)
{
	static TimestampTz rest_until;
	Task			   task = task_begin(NO_TOPIC, InvalidOid, WORKER_RETENTION, false);
	TimestampTz		   began = GetCurrentTimestamp();
	TimestampTz		   now;
	TimestampTz		   retry_at;
	bool			   dropped;

	if (began < rest_until)
		return rest_until;
	dropped = drop_detached_segments(&task);
	task_report(&task, WARNING);
	now = GetCurrentTimestamp();
	rest_until = dropped ? 0 : now + Min((now - began) * REST_PER_LOOK, LINGER_AFTER_CHANGE);

	if (task.problem[0] == '\0')
	{
		notes->drop_late_since = 0;
		return NEVER;
	}
	if (dropped || notes->drop_late_since == 0)
		notes->drop_late_since = began;
	retry_at = task_retry_at(&task, Max(notes->drop_late_since, changed_at), now);
	if (task.error != NULL)
		rest_until = retry_at;
	return Max(retry_at, rest_until);
}

/* Returns when it is next needed. */
static TimestampTz
trim_if_due(WorkerNotes *notes)
{
	Task		task = task_begin(NO_TOPIC, InvalidOid, WORKER_RETENTION, false);
	Trim		trim = {.horizon = notes->trim_horizon};
	uint32		versions = schedule_versions();
	TimestampTz now = GetCurrentTimestamp();

	if (versions == 0)
		return NEVER;
	if (notes->trim_at == 0)
		notes->trim_at = now + TRIM_INTERVAL;
	if (versions < notes->versions_due && now < notes->trim_at)
		return notes->trim_at;

	schedule_reset_versions();
	trim_catalog(&task, &trim);
	task_report(&task, WARNING);
	if (trim.unfinished)
		schedule_count_version();

	/* A trim reads every row, so the next one waits for as many new versions. */
	if (trim.horizon != notes->trim_horizon)
		notes->versions_due = (uint32) Min(Max(trim.rows, MIN_VERSIONS_DUE), PG_INT32_MAX);
	notes->trim_horizon = trim.horizon;
	notes->trim_at = trim.unfinished ? now + TRIM_INTERVAL : 0;
	return trim.unfinished ? notes->trim_at : NEVER;
}

static void
time_out_step(Task *task, void *next_deadline)
{
	*(TimestampTz *) next_deadline = transactional_ids_time_out();
}

/* The listener does this sooner, but SQL readers must not wait for ever if it is off. */
static TimestampTz
time_out_if_due(WorkerNotes *notes)
{
	Task		task = task_begin(NO_TOPIC, InvalidOid, WORKER_RETENTION, false);
	TimestampTz deadline = 0;
	TimestampTz now = GetCurrentTimestamp();

	if (now < notes->timeouts_at)
		return notes->timeouts_at;
	task_run(&task, time_out_step, &deadline);
	task_report(&task, WARNING);
	notes->timeouts_at = now + SWEEP_INTERVAL;
	if (deadline != 0)
		notes->timeouts_at = Min(notes->timeouts_at, Max(deadline, now + SWEEP_PAUSE));
	return notes->timeouts_at;
}

static inline TimestampTz
earlier(TimestampTz a, TimestampTz b)
{
	return Min(a, b);
}

static TimestampTz
retention_cycle(void)
{
	WorkerNotes notes = schedule_read_notes();
	TimestampTz next;
	TimestampTz compaction_at;
	TimestampTz sweep_at;
	TimestampTz now;

	if (GetCurrentTimestamp() >= schedule_sweep_due_at())
		sweep_topics();
	make_due_passes(WORKER_RETENTION);

	/* Snapshots that are found before a compaction do not hold its copies. */
	next = drop_if_due(&notes);

	/* If no second worker can be started, we compact, though it delays our own work. */
	compaction_at = next_pass_at(WORKER_COMPACTION);
	if (compaction_at <= GetCurrentTimestamp() &&
		!schedule_wake_worker(MyDatabaseId, WORKER_COMPACTION))
	{
		make_due_passes(WORKER_COMPACTION);
		next = drop_if_due(&notes);
	}

	next = earlier(next, time_out_if_due(&notes));
	next = earlier(next, trim_if_due(&notes));
	schedule_write_notes(notes);
	next = earlier(next, next_pass_at(WORKER_RETENTION));

	/* A compaction worker wakes us when it is done, but it may die first. */
	compaction_at = next_pass_at(WORKER_COMPACTION);
	now = GetCurrentTimestamp();
	next = earlier(next, compaction_at > now ? compaction_at : now + 4 * LINGER);

	/* A sweep that failed is still due, and must not be tried again at once. */
	sweep_at = schedule_sweep_due_at();
	return earlier(next, Max(sweep_at, now + LINGER));
}

static TimestampTz
compaction_cycle(void)
{
	make_due_passes(WORKER_COMPACTION);
	schedule_wake_worker(MyDatabaseId, WORKER_RETENTION);
	linger_until = 0;
	return NEVER;
}

/* Does all that is due, and returns when there will be more. */
static TimestampTz
run_cycle(void)
{
	TimestampTz next = GetCurrentTimestamp() + SWEEP_INTERVAL;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	SPI_connect_ext(SPI_OPT_NONATOMIC);
	pgstat_report_activity(STATE_RUNNING, "maintaining topics");

	if (maintenance_enabled && OidIsValid(get_extension_oid("pg_topics", true)))
	{
		SPI_commit();
		next = my_kind == WORKER_RETENTION ? retention_cycle() : compaction_cycle();
	}

	SPI_finish();
	CommitTransactionCommand();
	pgstat_report_activity(STATE_IDLE, NULL);
	pgstat_report_stat(false);
	return next;
}

/* Returns false if there is nothing to stay for. */
static bool
await_cycle(TimestampTz next)
{
	for (;;)
	{
		TimestampTz now = GetCurrentTimestamp();
		TimestampTz until = next <= now + LINGER ? next : linger_until;
		WorkerOrder order;

		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		order = schedule_order_for_worker(my_kind, now, next, until, LINGER);
		if (order != WORKER_WAIT)
			return order == WORKER_WORK;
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
worker_connect(Oid database, bool yields)
{
	pqsignal(SIGTERM, die);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, BGWORKER_BYPASS_ALLOWCONN);
	if (!yields)
		return;
	yield_like_autovacuum();

	/* Where the server has this setting, it would end a long compaction again and again. */
	if (GetConfigOption("transaction_timeout", true, false) != NULL)
		SetConfigOption("transaction_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE);
}

void
worker_reload_config(void)
{
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
}

void
topics_worker_main(Datum database_oid)
{
	my_kind = (WorkerKind) MyBgworkerEntry->bgw_extra[0];
	worker_connect(DatumGetObjectId(database_oid), true);
	if (!schedule_register_worker(my_kind))
		proc_exit(0);

	task_context =
		AllocSetContextCreate(TopMemoryContext, "pg_topics task", ALLOCSET_DEFAULT_SIZES);
	do
		worker_reload_config();
	while (await_cycle(run_cycle()));
	proc_exit(0);
}
