/*
 * maintenance_request.c
 *	  Asking for the maintenance worker.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "store/maintenance_request.h"
#include "store/shmem.h"

/* A request that nobody answers is made again after this long. */
#define ASK_AGAIN (2 * USECS_PER_SEC)

#define WRITE_TIME_STEP	  1000 /* microseconds */
#define BYTES_STEP		  32768
#define ROW_OVERHEAD	  80
#define MANY_ABORTED_ROWS 64
#define DATABASE_PROBES	  16

/* What this transaction has done to a topic. */
typedef struct TopicUse
{
	int32 topic_id;
	Oid	  relid;
	int64 rows;
	bool  rolled_back; /* perhaps many of them, with a savepoint */
	bool  changed;
} TopicUse;

bool maintenance_enabled = true;

static TopicUse *uses;
static int		 nuses;
static int		 uses_capacity;

static bool
can_have_worker(void)
{
	return maintenance_enabled && IsUnderPostmaster && !IsBinaryUpgrade && !RecoveryInProgress();
}

static bool
has_worker(const DatabaseSchedule *entry)
{
	return entry->workers[WORKER_RETENTION].latch != NULL ||
		   entry->workers[WORKER_COMPACTION].latch != NULL;
}

DatabaseSchedule *
schedule_of_database(Oid database)
{
	static DatabaseSchedule *last;
	MaintenanceState		*maintenance;
	DatabaseSchedule		*spare = NULL;
	uint32					 hash;

	if (last != NULL && last->database == database)
		return last;

	maintenance = &shared_state()->maintenance;
	hash = murmurhash32(database);
	SpinLockAcquire(&maintenance->mutex);
	for (uint32 i = 0; i < DATABASE_PROBES; i++)
	{
		last = &maintenance->databases[(hash + i) % MAINTENANCE_DATABASE_SLOTS];
		if (last->database == database)
			break;

		/* Unused entries come first in this order, then those of dropped databases. */
		if (!has_worker(last) && (spare == NULL || last->due_at < spare->due_at))
			spare = last;
	}
	if (last->database != database && spare != NULL)
	{
		last = spare;
		last->database = database;
		last->due_at = 1;
		last->sweep_at = last->trim_at = last->drop_late_since = 0;
		last->versions_due = MAINTENANCE_VERSIONS_DUE;
		memset(last->workers, 0, sizeof(last->workers));
	}
	SpinLockRelease(&maintenance->mutex);
	return last;
}

/* One database's topics take consecutive slots, so they seldom compete. */
static inline TopicSchedule *
topic_slot(int32 topic_id)
{
	return &shared_state()->maintenance.topics[(murmurhash32(MyDatabaseId) + topic_id) %
											   MAINTENANCE_TOPIC_SLOTS];
}

static inline bool
slot_is_for(const TopicSchedule *slot, Oid relid)
{
	return slot->relid == relid && slot->database == MyDatabaseId;
}

TopicSchedule *
schedule_lock_topic(int32 topic_id, Oid relid, bool claim)
{
	TopicSchedule *slot = topic_slot(topic_id);
	TimestampTz	   now = claim ? GetCurrentTimestamp() : 0;

	SpinLockAcquire(&slot->mutex);
	if (slot_is_for(slot, relid))
		return slot;
	if (!claim)
	{
		SpinLockRelease(&slot->mutex);
		return NULL;
	}
	memset(&slot->database, 0, sizeof(TopicSchedule) - offsetof(TopicSchedule, database));
	slot->database = MyDatabaseId;
	slot->relid = relid;
	slot->topic_id = topic_id;
	slot->claimed_at = now;
	slot->duties[WORKER_RETENTION].due_at = now;
	slot->duties[WORKER_COMPACTION].due_at = NEVER;
	return slot;
}

TopicSchedule
schedule_read_topic(int32 topic_id, Oid relid, bool claim)
{
	TopicSchedule *slot = schedule_lock_topic(topic_id, relid, claim);
	TopicSchedule  copy = {0};

	if (slot != NULL)
	{
		copy = *slot;
		SpinLockRelease(&slot->mutex);
	}
	return copy;
}

/* Two busy topics that compete for a slot take turns, not one each per write. */
static TopicSchedule *
lock_topic_in_turn(const Topic *topic, TimestampTz now)
{
	TimestampTz claimed_at = topic_slot(topic->id)->claimed_at;

	return schedule_lock_topic(topic->id, topic->relid,
							   now >= claimed_at + ASK_AGAIN || now < claimed_at - ASK_AGAIN);
}

static bool
start_worker(Oid database, WorkerKind kind)
{
	BackgroundWorker worker = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "pg_topics",
		.bgw_function_name = "topics_worker_main",
		.bgw_main_arg = ObjectIdGetDatum(database),
	};

	strlcpy(worker.bgw_type,
			kind == WORKER_RETENTION ? "pg_topics maintenance" : "pg_topics compaction",
			BGW_MAXLEN);
	snprintf(worker.bgw_name, BGW_MAXLEN, "%s of database %u", worker.bgw_type, database);
	worker.bgw_extra[0] = (char) kind;
	return RegisterDynamicBackgroundWorker(&worker, NULL);
}

bool
maintenance_request(Oid database, WorkerKind kind)
{
	MaintenanceState *maintenance = &shared_state()->maintenance;
	DatabaseSchedule *entry = schedule_of_database(database);
	WorkerState		 *worker = &entry->workers[kind];
	TimestampTz		  now = GetCurrentTimestamp();
	WorkerState		  before;
	bool			  started;
	bool			  complain;

	if (!can_have_worker())
		return false;

	SpinLockAcquire(&maintenance->mutex);
	before = *worker;
	worker->wanted = true;
	if (before.latch == NULL && now >= before.start_after)
		worker->start_after = now + ASK_AGAIN;
	if (kind == WORKER_RETENTION)
		entry->due_at = now + ASK_AGAIN;
	SpinLockRelease(&maintenance->mutex);

	if (before.latch != NULL)
	{
		SetLatch(before.latch);
		return true;
	}
	if (now < before.start_after)
		return !before.refused;

	started = start_worker(database, kind);
	SpinLockAcquire(&maintenance->mutex);
	worker->refused = !started;
	complain =
		!started && kind == WORKER_RETENTION && now >= entry->complained_at + USECS_PER_MINUTE;
	if (complain)
		entry->complained_at = now;
	SpinLockRelease(&maintenance->mutex);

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

/* Releases the slot's mutex. */
static void
ask_for_pass(TopicSchedule *slot, TimestampTz now)
{
	Duty *duty = &slot->duties[WORKER_RETENTION];

	slot->requests++;
	slot->write_due_at = now + ASK_AGAIN;
	slot->bytes_due = NEVER;
	duty->due_at = Min(duty->due_at, now);
	SpinLockRelease(&slot->mutex);
	maintenance_request(MyDatabaseId, WORKER_RETENTION);
}

static TopicUse *
topic_use(int32 topic_id, Oid relid)
{
	/* A commit writes topic by topic, so it is nearly always the last. */
	if (nuses > 0 && uses[nuses - 1].topic_id == topic_id)
		return &uses[nuses - 1];
	for (int i = 0; i < nuses; i++)
	{
		if (uses[i].topic_id == topic_id)
			return &uses[i];
	}
	if (nuses == uses_capacity)
	{
		int	   capacity = Max(8, uses_capacity * 2);
		size_t size = sizeof(TopicUse) * capacity;

		uses = uses == NULL ? MemoryContextAlloc(TopMemoryContext, size) : repalloc(uses, size);
		uses_capacity = capacity;
	}
	uses[nuses] = (TopicUse){.topic_id = topic_id, .relid = relid};
	return &uses[nuses++];
}

static inline void
note_activity(TimestampTz now)
{
	if (now >= schedule_of_database(MyDatabaseId)->due_at)
		maintenance_request(MyDatabaseId, WORKER_RETENTION);
}

void
maintenance_note_write(const Topic *topic, int bytes)
{
	/* These go to whichever topic is written next, which evens out. */
	static int64   uncounted;
	TopicSchedule *slot = topic_slot(topic->id);
	TimestampTz	   now = GetCurrentTimestamp();

	topic_use(topic->id, topic->relid)->rows++;
	uncounted += bytes + ROW_OVERHEAD;
	if (slot_is_for(slot, topic->relid) && now <= slot->written_at && uncounted < BYTES_STEP)
		return;

	slot = lock_topic_in_turn(topic, now);
	if (slot == NULL)
		return;
	slot->written_at = Max(slot->written_at, now + WRITE_TIME_STEP);
	slot->bytes += uncounted;
	uncounted = 0;
	if (now >= slot->write_due_at || slot->bytes >= slot->bytes_due)
		ask_for_pass(slot, now);
	else
	{
		SpinLockRelease(&slot->mutex);
		note_activity(now);
	}
}

void
maintenance_note_read(const Topic *topic)
{
	TimestampTz	   now;
	TopicSchedule *slot;

	if (!can_have_worker())
		return;
	now = GetCurrentTimestamp();
	if (slot_is_for(topic_slot(topic->id), topic->relid))
		note_activity(now);
	else if ((slot = lock_topic_in_turn(topic, now)) != NULL)
		ask_for_pass(slot, now);
}

void
maintenance_note_version(void)
{
	DatabaseSchedule *entry = schedule_of_database(MyDatabaseId);
	uint32			  versions = pg_atomic_add_fetch_u32(&entry->versions, 1);

	/* The first tells the worker that there will be something to trim. */
	if (versions == 1 || versions % entry->versions_due == 0)
		maintenance_request(MyDatabaseId, WORKER_RETENTION);
}

static void
ask_for_vacuum(int32 topic_id, Oid relid, int64 segment_id)
{
	TimestampTz	   now = GetCurrentTimestamp();
	TopicSchedule *slot = schedule_lock_topic(topic_id, relid, true);
	bool		   known = slot->needs_vacuum;

	slot->needs_vacuum = true;
	if (segment_id != 0)
		slot->vacuum_segment = segment_id;
	if (known)
		SpinLockRelease(&slot->mutex);
	else
		ask_for_pass(slot, now);
}

void
maintenance_note_aborted(const Topic *topic, int64 segment_id, int64 rows)
{
	if (rows >= MANY_ABORTED_ROWS && can_have_worker())
		ask_for_vacuum(topic->id, topic->relid, segment_id);
}

void
maintenance_at_commit(int32 topic_id, Oid relid)
{
	/* Attaching can fail, so it must not be left until after the commit. */
	shared_state();
	topic_use(topic_id, relid)->changed = true;
}

void
maintenance_end_transaction(bool aborted)
{
	for (int i = 0; i < nuses; i++)
	{
		const TopicUse *use = &uses[i];

		if (use->rolled_back || (aborted && use->rows >= MANY_ABORTED_ROWS))
			ask_for_vacuum(use->topic_id, use->relid, 0);
		if (!aborted && use->changed)
		{
			TimestampTz now = GetCurrentTimestamp();

			ask_for_pass(schedule_lock_topic(use->topic_id, use->relid, true), now);
		}
	}
	nuses = 0;
}

void
maintenance_abort_subtransaction(void)
{
	if (!TransactionIdIsValid(GetCurrentTransactionIdIfAny()))
		return;
	for (int i = 0; i < nuses; i++)
		uses[i].rolled_back = uses[i].rows >= MANY_ABORTED_ROWS;
}

void
maintenance_request_init(void)
{
	DefineCustomBoolVariable("pg_topics.maintenance",
							 "Has background workers roll, expire and compact topics.",
							 "When off, only CALL topics.maintain() does.", &maintenance_enabled,
							 true, PGC_SUSET, 0, NULL, NULL, NULL);
}
