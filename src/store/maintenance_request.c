/*
 * maintenance_request.c
 *	  Telling maintenance what a session does to topics.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "store/maintenance_request.h"
#include "store/reserve.h"
#include "store/shmem.h"
#include "store/topic_schedule.h"

/* A session may keep this many written bytes to itself before it notes them. */
#define BYTES_STEP 32768

#define ROW_OVERHEAD	  80
#define MANY_ABORTED_ROWS 64

/* What this transaction has done to a topic. */
typedef struct TopicUse
{
	TopicRef topic;
	int64	 rows;
	bool	 rolled_back; /* a savepoint may have undone many rows */
	bool	 changed;
} TopicUse;

static TopicUse *uses;
static int		 nuses;
static int		 uses_capacity;

static bool began_write;
static bool undid_write; /* in a subtransaction */

/* Attaching can fail, so it must not be left until the transaction ends. */
static inline void
attach_schedules(void)
{
	database_schedule_attach();
	topic_schedule_attach();
}

static inline void
wake_worker_if_needed(RequestResult result, TimestampTz now)
{
	if (result == REQUEST_LOST && schedule_allows_workers())
		schedule_note_lost_request(now);
	if (result != REQUEST_NOTED || now >= schedule_database_due_at(MyDatabaseId))
		schedule_wake_worker(MyDatabaseId, WORKER_RETENTION);
}

static TopicUse *
topic_use(TopicRef topic)
{
	/* A commit writes topic by topic, so it is nearly always the last. */
	for (int i = nuses - 1; i >= 0; i--)
	{
		if (uses[i].topic.id == topic.id)
			return &uses[i];
	}
	attach_schedules();
	if (nuses == uses_capacity)
	{
		int	   capacity = Max(8, uses_capacity * 2);
		size_t size = sizeof(TopicUse) * capacity;

		uses = uses == NULL ? MemoryContextAlloc(TopMemoryContext, size) : repalloc(uses, size);
		uses_capacity = capacity;
	}
	uses[nuses] = (TopicUse){.topic = topic};
	return &uses[nuses++];
}

void
maintenance_before_write(void)
{
	shared_state();
	attach_schedules();
	began_write = true;
	reserve_check_write();
}

/* The disk may be full, and then no successful write will come to wake the worker. */
static void
note_failed_write(void)
{
	reserve_make_room(ROOM_FOR_WORKER);
	wake_worker_if_needed(REQUEST_NOTED, GetCurrentTimestamp());
}

void
maintenance_note_write(const Topic *topic, int bytes)
{
	/* These are charged to whichever topic is noted next, which evens out. */
	static int64 uncounted;
	TopicRef	 ref = {topic->id, topic->relid};
	TimestampTz	 now = GetCurrentTimestamp();

	topic_use(ref)->rows++;
	uncounted += bytes + ROW_OVERHEAD;
	if (uncounted < BYTES_STEP && schedule_knows_of_write(ref, now))
		return;
	topic_schedule_attach();
	wake_worker_if_needed(schedule_note_write(ref, uncounted, now), now);
	uncounted = 0;
}

void
maintenance_note_read(const Topic *topic)
{
	TimestampTz now;

	dispatcher_start_if_due(MyDatabaseId);
	if (!schedule_allows_workers())
		return;
	attach_schedules();
	now = GetCurrentTimestamp();
	wake_worker_if_needed(schedule_note_read((TopicRef){topic->id, topic->relid}, now), now);
}

void
maintenance_note_version(void)
{
	if (schedule_count_version())
		schedule_wake_worker(MyDatabaseId, WORKER_RETENTION);
}

static void
request_vacuum(TopicRef topic, int64 segment_id)
{
	TimestampTz now = GetCurrentTimestamp();

	wake_worker_if_needed(schedule_request_vacuum(topic, segment_id, now), now);
}

void
maintenance_note_aborted(const Topic *topic, int64 segment_id, int64 rows)
{
	if (rows < MANY_ABORTED_ROWS || !schedule_allows_workers())
		return;
	attach_schedules();
	request_vacuum((TopicRef){topic->id, topic->relid}, segment_id);
}

void
maintenance_at_commit(int32 topic_id, Oid relid)
{
	topic_use((TopicRef){topic_id, relid})->changed = true;
}

void
maintenance_end_transaction(bool aborted)
{
	if (undid_write || (aborted && began_write))
		note_failed_write();
	began_write = undid_write = false;

	for (int i = 0; i < nuses; i++)
	{
		const TopicUse *use = &uses[i];

		if (use->rolled_back || (aborted && use->rows >= MANY_ABORTED_ROWS))
			request_vacuum(use->topic, 0);
		if (!aborted && use->changed)
		{
			TimestampTz now = GetCurrentTimestamp();

			wake_worker_if_needed(schedule_request_pass(use->topic, now), now);
		}
	}
	nuses = 0;
}

void
maintenance_abort_subtransaction(void)
{
	undid_write = began_write;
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
