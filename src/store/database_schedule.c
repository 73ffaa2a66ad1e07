/*
 * database_schedule.c
 *	  Each database's maintenance workers: whether they run, and when they are needed.
 *
 * A database that has no worker may lose its entry to another.  For it, that is
 * the same as a restart: its next use starts a worker, which looks at every topic.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "store/database_schedule.h"
#include "util/named_shmem.h"

#define DATABASE_SLOTS	1024
#define DATABASE_PROBES 16

/* This is in the past, and yet later than the time in an unused entry. */
#define LONG_AGO 1

typedef struct WorkerState
{
	Latch	   *latch; /* while it runs */
	bool		wanted;
	bool		refused; /* the last attempt found no free worker slot */
	TimestampTz start_after;
} WorkerState;

typedef struct DatabaseEntry
{
	Oid			database;
	TimestampTz due_at;
	WorkerState workers[WORKER_KINDS];
	TimestampTz complained_at;

	TimestampTz sweep_at;
	TimestampTz sweep_not_before;
	uint32		lost_requests;
	uint32		swept_requests; /* the value of lost_requests when the last sweep began */

	WorkerNotes		 notes;
	pg_atomic_uint32 versions;

	DispatcherState dispatcher; /* has a mutex of its own */
} DatabaseEntry;

/* The mutex covers every change but that of "versions".  Hints are read without it. */
typedef struct DatabaseSchedule
{
	slock_t		  mutex;
	int			  running; /* workers, in all databases */
	TimestampTz	  slot_needed_until;
	int			  slot_needed_by;	 /* a pid */
	TimestampTz	  others_need_until; /* the same for the last process before that one */
	DatabaseEntry entries[DATABASE_SLOTS];
} DatabaseSchedule;

bool maintenance_enabled = true;

static DatabaseSchedule *schedule;

bool
schedule_allows_workers(void)
{
	return maintenance_enabled && IsUnderPostmaster && !IsBinaryUpgrade && !RecoveryInProgress();
}

static void
init_schedule(void *address, size_t size)
{
	DatabaseSchedule *fresh = address;

	SpinLockInit(&fresh->mutex);
	for (int i = 0; i < DATABASE_SLOTS; i++)
	{
		pg_atomic_init_u32(&fresh->entries[i].versions, 0);
		SpinLockInit(&fresh->entries[i].dispatcher.mutex);
	}
}

void
database_schedule_attach(void)
{
	if (unlikely(schedule == NULL))
		schedule = dsm_segment_address(
			named_shmem_attach("pg_topics databases", sizeof(DatabaseSchedule), init_schedule));
}

static bool
has_worker(const DatabaseEntry *entry)
{
	return entry->workers[WORKER_RETENTION].latch != NULL ||
		   entry->workers[WORKER_COMPACTION].latch != NULL || entry->dispatcher.latch != NULL;
}

static void
reset_entry(DatabaseEntry *entry, Oid database)
{
	Assert(!has_worker(entry));
	entry->database = database;
	entry->due_at = LONG_AGO;
	memset(entry->workers, 0, sizeof(entry->workers));
	entry->sweep_at = entry->sweep_not_before = 0;
	entry->lost_requests = entry->swept_requests + 1;
	entry->notes = (WorkerNotes){.versions_due = MIN_VERSIONS_DUE};
	entry->dispatcher.start_at = entry->dispatcher.start_after = 0;
}

static DatabaseEntry *
entry_of(Oid database)
{
	static DatabaseEntry *last;
	DatabaseEntry		 *spare = NULL;
	uint32				  hash;

	if (last != NULL && last->database == database)
		return last;

	database_schedule_attach();
	hash = murmurhash32(database);
	SpinLockAcquire(&schedule->mutex);
	for (uint32 i = 0; i < DATABASE_PROBES; i++)
	{
		last = &schedule->entries[(hash + i) % DATABASE_SLOTS];
		if (last->database == database)
			break;

		/* Unused entries come first in this order, then those of dropped databases. */
		if (!has_worker(last) && (spare == NULL || last->due_at < spare->due_at))
			spare = last;
	}
	if (last->database != database && spare != NULL)
	{
		last = spare;
		reset_entry(last, database);
	}
	SpinLockRelease(&schedule->mutex);
	return last;
}

DispatcherState *
schedule_dispatcher(Oid database)
{
	return &entry_of(database)->dispatcher;
}

void
schedule_note_slot_needed(void)
{
	TimestampTz until = GetCurrentTimestamp() + ASK_AGAIN * 3 / 2;

	SpinLockAcquire(&schedule->mutex);
	if (schedule->slot_needed_by != MyProcPid)
		schedule->others_need_until = schedule->slot_needed_until;
	schedule->slot_needed_until = until;
	schedule->slot_needed_by = MyProcPid;
	SpinLockRelease(&schedule->mutex);
}

bool
schedule_others_need_slot(void)
{
	return GetCurrentTimestamp() < (schedule->slot_needed_by != MyProcPid
										? schedule->slot_needed_until
										: schedule->others_need_until);
}

BackgroundWorker
schedule_describe_worker(Oid database, const char *type, const char *function)
{
	BackgroundWorker worker = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "pg_topics",
		.bgw_main_arg = ObjectIdGetDatum(database),
	};

	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	strlcpy(worker.bgw_type, type, BGW_MAXLEN);
	snprintf(worker.bgw_name, BGW_MAXLEN, "%s of database %u", type, database);
	return worker;
}

static bool
start_worker(Oid database, WorkerKind kind)
{
	BackgroundWorker worker = schedule_describe_worker(
		database, kind == WORKER_RETENTION ? "pg_topics maintenance" : "pg_topics compaction",
		"topics_worker_main");

	worker.bgw_extra[0] = (char) kind;
	return RegisterDynamicBackgroundWorker(&worker, NULL);
}

bool
schedule_wake_worker(Oid database, WorkerKind kind)
{
	DatabaseEntry *entry = entry_of(database);
	WorkerState	  *worker = &entry->workers[kind];
	TimestampTz	   now = GetCurrentTimestamp();
	WorkerState	   before;
	bool		   started;
	bool		   complain;

	if (!schedule_allows_workers())
		return false;

	SpinLockAcquire(&schedule->mutex);
	before = *worker;
	worker->wanted = true;
	if (before.latch == NULL && now >= before.start_after)
		worker->start_after = now + ASK_AGAIN;
	if (kind == WORKER_RETENTION)
		entry->due_at = now + ASK_AGAIN;
	SpinLockRelease(&schedule->mutex);

	if (before.latch != NULL)
	{
		SetLatch(before.latch);
		return true;
	}
	if (now < before.start_after)
		return !before.refused;

	started = start_worker(database, kind);
	if (!started && kind == WORKER_RETENTION)
		schedule_note_slot_needed();
	SpinLockAcquire(&schedule->mutex);
	worker->refused = !started;
	complain =
		!started && kind == WORKER_RETENTION && now >= entry->complained_at + USECS_PER_MINUTE;
	if (complain)
		entry->complained_at = now;
	SpinLockRelease(&schedule->mutex);

	if (complain)
		ereport(
			LOG_SERVER_ONLY,
			(errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			 errmsg(
				 "maintenance of topics in database %u is late: no background worker slot is free",
				 database),
			 errhint("Raise max_worker_processes, or run CALL topics.maintain()."),
			 errhidestmt(true), errhidecontext(true)));
	return started;
}

TimestampTz
schedule_database_due_at(Oid database)
{
	return entry_of(database)->due_at;
}

void
schedule_need_worker_by(TimestampTz time)
{
	DatabaseEntry *entry = entry_of(MyDatabaseId);

	SpinLockAcquire(&schedule->mutex);
	entry->due_at = Min(entry->due_at, time);

	/* A running worker sets due_at as it exits, so it must look at the topics once more. */
	entry->workers[WORKER_RETENTION].wanted = true;
	SpinLockRelease(&schedule->mutex);
}

bool
schedule_worker_was_refused(void)
{
	return entry_of(MyDatabaseId)->workers[WORKER_RETENTION].refused;
}

int
schedule_running_workers(void)
{
	database_schedule_attach();
	return schedule->running;
}

static void
unregister_worker(int code, Datum state)
{
	WorkerState *worker = (WorkerState *) DatumGetPointer(state);

	SpinLockAcquire(&schedule->mutex);
	if (worker->latch == MyLatch)
		worker->latch = NULL;
	schedule->running--;
	SpinLockRelease(&schedule->mutex);
}

bool
schedule_register_worker(WorkerKind kind)
{
	WorkerState *worker = &entry_of(MyDatabaseId)->workers[kind];
	bool		 vacant;

	SpinLockAcquire(&schedule->mutex);
	schedule->running++;
	vacant = worker->latch == NULL;
	if (vacant)
		*worker = (WorkerState){.latch = MyLatch};
	SpinLockRelease(&schedule->mutex);
	before_shmem_exit(unregister_worker, PointerGetDatum(worker));
	return vacant;
}

WorkerOrder
schedule_order_for_worker(WorkerKind kind, TimestampTz now, TimestampTz due_at,
						  TimestampTz wait_until, int64 grace)
{
	DatabaseEntry *entry = entry_of(MyDatabaseId);
	WorkerState	  *worker = &entry->workers[kind];
	WorkerOrder	   order = WORKER_EXIT;

	/* Parallel queries and replication need worker slots too. */
	int most_waiting = Max(2, max_worker_processes / 4);

	SpinLockAcquire(&schedule->mutex);
	if (worker->wanted || due_at <= now)
		order = WORKER_WORK;
	else if (wait_until > now && schedule->running <= most_waiting)
		order = WORKER_WAIT;
	else
		worker->latch = NULL;
	worker->wanted = false;
	if (kind == WORKER_RETENTION)
		entry->due_at = order == WORKER_EXIT ? due_at : Max(wait_until, now) + grace;
	SpinLockRelease(&schedule->mutex);
	return order;
}

void
schedule_note_lost_request(TimestampTz now)
{
	DatabaseEntry *entry = entry_of(MyDatabaseId);

	SpinLockAcquire(&schedule->mutex);
	entry->lost_requests++;
	entry->sweep_at = Min(entry->sweep_at, Max(now, entry->sweep_not_before));
	SpinLockRelease(&schedule->mutex);
}

TimestampTz
schedule_sweep_due_at(void)
{
	return entry_of(MyDatabaseId)->sweep_at;
}

Sweep
schedule_begin_sweep(void)
{
	DatabaseEntry *entry = entry_of(MyDatabaseId);
	Sweep		   sweep;

	SpinLockAcquire(&schedule->mutex);
	sweep = (Sweep){entry->lost_requests != entry->swept_requests, entry->lost_requests};
	SpinLockRelease(&schedule->mutex);
	return sweep;
}

void
schedule_end_sweep(Sweep sweep, TimestampTz earliest, TimestampTz latest)
{
	DatabaseEntry *entry = entry_of(MyDatabaseId);

	SpinLockAcquire(&schedule->mutex);
	entry->swept_requests = sweep.lost_requests;
	entry->sweep_not_before = earliest;
	entry->sweep_at = entry->lost_requests != sweep.lost_requests ? earliest : latest;
	SpinLockRelease(&schedule->mutex);
}

bool
schedule_count_version(void)
{
	DatabaseEntry *entry = entry_of(MyDatabaseId);
	uint32		   versions = pg_atomic_add_fetch_u32(&entry->versions, 1);

	/* The first tells the worker that there will be something to trim. */
	return versions == 1 || versions % entry->notes.versions_due == 0;
}

uint32
schedule_versions(void)
{
	return pg_atomic_read_u32(&entry_of(MyDatabaseId)->versions);
}

void
schedule_reset_versions(void)
{
	pg_atomic_write_u32(&entry_of(MyDatabaseId)->versions, 0);
}

WorkerNotes
schedule_read_notes(void)
{
	return entry_of(MyDatabaseId)->notes;
}

void
schedule_write_notes(WorkerNotes notes)
{
	DatabaseEntry *entry = entry_of(MyDatabaseId);

	Assert(notes.versions_due >= MIN_VERSIONS_DUE);
	SpinLockAcquire(&schedule->mutex);
	entry->notes = notes;
	SpinLockRelease(&schedule->mutex);
}
