/*
 * topic_schedule.c
 *	  When each topic of the current database next needs maintenance.
 *
 * Every topic of the cluster gets a slot of its own, which it keeps until it or
 * its database is dropped.  The slots lie in blocks of shared memory, each twice
 * as large as the last.  A topic may be in a few places of each block, so it is
 * found without a lock, and a slot never moves.
 *
 * Only maintenance adds a block.  That can fail, which must not happen to a
 * producer, least of all after its commit.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lwlock.h"
#include "storage/spin.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "store/topic_schedule.h"
#include "util/named_shmem.h"

#define FIRST_BLOCK_SLOTS 1024
#define MAX_BLOCKS		  21 /* enough for every id */
#define PLACES_PER_BLOCK  16
#define CACHED_SLOTS	  256

/* Writes within this many microseconds are noted only once. */
#define WRITE_TIME_STEP 1000

typedef struct Slot
{
	slock_t		  mutex;
	Oid			  database; /* with topic.id, 0 if the slot is free */
	TopicRef	  topic;
	int64		  bytes_due;	/* a write that reaches this asks for a pass */
	TimestampTz	  write_due_at; /* as does one from this time on */
	TopicSchedule schedule;
} pg_attribute_aligned(64) Slot;

typedef struct Block
{
	/* These two are used in the first block only. */
	LWLock claim_lock; /* keeps a topic from getting two slots; comes before any mutex */
	int	   nblocks;	   /* changes under that lock */

	Slot slots[FLEXIBLE_ARRAY_MEMBER];
} Block;

static Block *blocks[MAX_BLOCKS];
static int	  nattached;

static inline int64
block_slots(int block)
{
	return (int64) FIRST_BLOCK_SLOTS << block;
}

static void
init_block(void *address, size_t size)
{
	Block *block = address;

	for (size_t i = 0; i < (size - offsetof(Block, slots)) / sizeof(Slot); i++)
		SpinLockInit(&block->slots[i].mutex);
	if (nattached == 0)
	{
		LWLockInitialize(&block->claim_lock, LWLockNewTrancheId());
		block->nblocks = 1;
	}
}

/* Creates the block if no process has yet. */
static void
attach_next_block(void)
{
	char name[NAMEDATALEN];

	if (nattached == MAX_BLOCKS)
		elog(ERROR, "the schedule of topics is full");
	snprintf(name, sizeof(name), "pg_topics topics %d", nattached + 1);
	blocks[nattached] = dsm_segment_address(named_shmem_attach(
		name, offsetof(Block, slots) + sizeof(Slot) * block_slots(nattached), init_block));
	nattached++;
	LWLockRegisterTranche(blocks[0]->claim_lock.tranche, "TopicSchedule");
}

void
topic_schedule_attach(void)
{
	while (unlikely(nattached == 0 || nattached < blocks[0]->nblocks))
		attach_next_block();
}

/* Counts through the slots of all blocks.  Returns NULL past the last. */
static Slot *
slot_at(int64 position)
{
	for (int block = 0; block < nattached; block++)
	{
		if (position < block_slots(block))
			return &blocks[block]->slots[position];
		position -= block_slots(block);
	}
	return NULL;
}

static inline bool
slot_has_id(const Slot *slot, int32 topic_id)
{
	return slot->topic.id == topic_id && slot->database == MyDatabaseId;
}

/* Looks through a topic's places for its slot, or for a free one. */
static Slot *
search(int32 topic_id, bool for_free)
{
	uint32 hash = murmurhash32(murmurhash32(MyDatabaseId) + topic_id);
	uint32 stride = murmurhash32(hash) | 1;

	Assert(nattached > 0 && topic_id != 0);
	for (int block = 0; block < nattached; block++)
	{
		for (int i = 0; i < PLACES_PER_BLOCK; i++, hash += stride)
		{
			Slot *slot = &blocks[block]->slots[hash & (block_slots(block) - 1)];

			if (for_free ? !OidIsValid(slot->database) : slot_has_id(slot, topic_id))
				return slot;
		}
	}
	return NULL;
}

/* The answer holds only if it is checked again under the slot's mutex. */
static inline Slot *
find_slot(int32 topic_id)
{
	static Slot *cache[CACHED_SLOTS];
	Slot	   **cached = &cache[(uint32) topic_id % CACHED_SLOTS];

	if (unlikely(*cached == NULL || !slot_has_id(*cached, topic_id)))
		*cached = search(topic_id, false);
	return *cached;
}

static inline bool
slot_is_for(const Slot *slot, TopicRef topic)
{
	return slot != NULL && slot_has_id(slot, topic.id) && slot->topic.relid == topic.relid;
}

/* Returns the topic's slot with its mutex held, or NULL if it has none. */
static Slot *
lock_slot(TopicRef topic)
{
	Slot *slot = find_slot(topic.id);

	if (slot == NULL)
		return NULL;
	SpinLockAcquire(&slot->mutex);
	if (slot_is_for(slot, topic))
		return slot;
	SpinLockRelease(&slot->mutex);
	return NULL;
}

/* As lock_slot, but takes a free slot if need be. */
static Slot *
claim_slot(TopicRef topic, TimestampTz now)
{
	Slot *slot;

	while ((slot = lock_slot(topic)) == NULL)
	{
		if (find_slot(topic.id) == NULL && search(topic.id, true) == NULL)
			return NULL;
		LWLockAcquire(&blocks[0]->claim_lock, LW_EXCLUSIVE);

		/* The topic may have a slot in a block that we cannot see yet. */
		if (nattached == blocks[0]->nblocks && (slot = find_slot(topic.id)) == NULL)
			slot = search(topic.id, true);
		if (slot != NULL)
		{
			SpinLockAcquire(&slot->mutex);
			if (!slot_is_for(slot, topic))
			{
				slot->database = MyDatabaseId;
				slot->topic = topic;
				slot->bytes_due = slot->write_due_at = 0;
				slot->schedule =
					(TopicSchedule){.duties = {[WORKER_RETENTION] = {.due_at = now},
											   [WORKER_COMPACTION] = {.due_at = NEVER}},
									.span_first_write = now,
									.span_due_at = now};
			}
			SpinLockRelease(&slot->mutex);
		}
		LWLockRelease(&blocks[0]->claim_lock);
		if (slot == NULL)
			break;
	}
	return slot;
}

/* The caller holds the slot's mutex. */
static void
free_slot(Slot *slot)
{
	slot->database = InvalidOid;
	slot->topic = (TopicRef){0};
}

static void
free_slots_of_dropped_databases(void)
{
	Slot *slot;

	for (int64 position = 0; (slot = slot_at(position)) != NULL; position++)
	{
		Oid database = slot->database;

		if (!OidIsValid(database) || SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(database)))
			continue;
		SpinLockAcquire(&slot->mutex);
		if (slot->database == database)
			free_slot(slot);
		SpinLockRelease(&slot->mutex);
	}
}

void
schedule_add_topic(TopicRef topic)
{
	TimestampTz now = GetCurrentTimestamp();
	Slot	   *slot;

	Assert(IsTransactionState());
	topic_schedule_attach();
	while ((slot = claim_slot(topic, now)) == NULL)
	{
		free_slots_of_dropped_databases();
		if (search(topic.id, true) == NULL)
		{
			attach_next_block();
			LWLockAcquire(&blocks[0]->claim_lock, LW_EXCLUSIVE);
			blocks[0]->nblocks = Max(blocks[0]->nblocks, nattached);
			LWLockRelease(&blocks[0]->claim_lock);
		}
		topic_schedule_attach();
	}
	SpinLockRelease(&slot->mutex);
}

void
schedule_remove_topic(TopicRef topic, uint32 requests)
{
	Slot *slot = lock_slot(topic);

	if (slot == NULL)
		return;
	if (slot->schedule.requests == requests)
		free_slot(slot);
	SpinLockRelease(&slot->mutex);
}

/* The caller holds the slot's mutex. */
static void
make_pass_due(Slot *slot, TimestampTz now)
{
	Duty *duty = &slot->schedule.duties[WORKER_RETENTION];

	slot->schedule.requests++;
	duty->due_at = Min(duty->due_at, now);
}

/* Releases the slot's mutex.  Writers that follow need not ask again for a while. */
static RequestResult
finish_request(Slot *slot, bool wants_pass, TimestampTz now)
{
	if (wants_pass)
	{
		make_pass_due(slot, now);
		slot->write_due_at = now + ASK_AGAIN;
		slot->bytes_due = NEVER;
	}
	SpinLockRelease(&slot->mutex);
	return wants_pass ? REQUEST_PASS_DUE : REQUEST_NOTED;
}

/* The caller holds the slot's mutex. */
static void
open_span(Slot *slot, TimestampTz first_write, TimestampTz now)
{
	slot->schedule.span_first_write = first_write;
	slot->schedule.span_due_at = now + WRITE_SPAN_LENGTH;
}

bool
schedule_knows_of_write(TopicRef topic, TimestampTz now)
{
	const Slot *slot = find_slot(topic.id);

	return slot_is_for(slot, topic) && now <= slot->schedule.written_at &&
		   slot->schedule.span_first_write != 0;
}

RequestResult
schedule_note_write(TopicRef topic, int64 bytes, TimestampTz now)
{
	Slot		 *slot = claim_slot(topic, now);
	bool		  opens_span;
	RequestResult result;

	if (slot == NULL)
		return REQUEST_LOST;
	opens_span = slot->schedule.span_first_write == 0;
	if (opens_span)
		open_span(slot, now, now);
	slot->schedule.written_at = Max(slot->schedule.written_at, now + WRITE_TIME_STEP);
	slot->schedule.bytes += bytes;
	result = finish_request(
		slot, now >= slot->write_due_at || slot->schedule.bytes >= slot->bytes_due, now);
	if (opens_span)
		schedule_need_worker_by(now + WRITE_SPAN_LENGTH);
	return result;
}

RequestResult
schedule_note_read(TopicRef topic, TimestampTz now)
{
	if (slot_is_for(find_slot(topic.id), topic))
		return REQUEST_NOTED;
	return schedule_request_pass(topic, now);
}

RequestResult
schedule_request_pass(TopicRef topic, TimestampTz now)
{
	Slot *slot = claim_slot(topic, now);

	return slot != NULL ? finish_request(slot, true, now) : REQUEST_LOST;
}

RequestResult
schedule_request_vacuum(TopicRef topic, int64 segment_id, TimestampTz now)
{
	Slot *slot = claim_slot(topic, now);
	bool  known;

	if (slot == NULL)
		return REQUEST_LOST;
	known = slot->schedule.needs_vacuum;
	slot->schedule.needs_vacuum = true;
	if (segment_id != 0)
		slot->schedule.vacuum_segment = segment_id;
	return finish_request(slot, !known, now);
}

bool
schedule_read_topic(TopicRef topic, TopicSchedule *copy)
{
	Slot *slot;

	topic_schedule_attach();
	*copy = (TopicSchedule){0};
	if ((slot = lock_slot(topic)) == NULL)
		return false;
	*copy = slot->schedule;
	SpinLockRelease(&slot->mutex);
	return true;
}

bool
schedule_next_topic(int64 *position, WorkerKind kind, TopicRef *topic, TimestampTz *due_at)
{
	Slot *slot;
	bool  found = false;

	topic_schedule_attach();
	while (!found && (slot = slot_at((*position)++)) != NULL)
	{
		if (slot->database != MyDatabaseId)
			continue;
		SpinLockAcquire(&slot->mutex);
		found = slot->database == MyDatabaseId;
		*topic = slot->topic;
		*due_at = slot->schedule.duties[kind].due_at;
		if (kind == WORKER_RETENTION)
			*due_at = Min(*due_at, slot->schedule.span_due_at);
		SpinLockRelease(&slot->mutex);
	}
	return found;
}

void
schedule_end_retention_pass(TopicRef topic, const TopicSchedule *before, const PassOutcome *outcome,
							TimestampTz now)
{
	Slot		  *slot = lock_slot(topic);
	bool		   postponed = outcome->duty.problem[0] != '\0';
	TopicSchedule *schedule;
	Duty		  *retention;
	Duty		  *compaction;

	if (slot == NULL)
		return;
	schedule = &slot->schedule;
	retention = &schedule->duties[WORKER_RETENTION];
	compaction = &schedule->duties[WORKER_COMPACTION];

	/* The pass may have missed what came in while it ran. */
	*retention = outcome->duty;
	if (schedule->written_at != before->written_at)
		retention->due_at = Min(retention->due_at, outcome->due_if_written);
	if (schedule->requests != before->requests && !postponed)
		retention->due_at = now;

	schedule->loaded |= outcome->loaded;
	schedule->last_run = now;
	slot->write_due_at = postponed ? retention->due_at : outcome->write_due_at;
	slot->bytes_due =
		outcome->due_after_bytes == NEVER ? NEVER : before->bytes + outcome->due_after_bytes;

	/* After a failure, the compaction worker keeps to its own times for trying again. */
	if (schedule->loaded && (schedule->needs_vacuum || outcome->needs_compaction) &&
		compaction->late_since == 0)
		compaction->due_at = Min(compaction->due_at, now);
	SpinLockRelease(&slot->mutex);
}

bool
schedule_close_span(TopicRef topic, bool early, TimestampTz now, TopicSchedule *before)
{
	Slot *slot = lock_slot(topic);
	bool  due;

	if (slot == NULL)
		return false;
	*before = slot->schedule;
	due = before->span_first_write != 0 && (early || before->span_due_at <= now);
	if (due)
	{
		slot->schedule.span_first_write = 0;
		slot->schedule.span_due_at = NEVER;
		slot->schedule.span_complete = false;
	}
	SpinLockRelease(&slot->mutex);
	return due;
}

void
schedule_end_span(TopicRef topic, bool complete, TimestampTz reopen_from, TimestampTz now)
{
	Slot *slot = lock_slot(topic);

	if (slot == NULL)
		return;
	slot->schedule.span_complete = complete;
	if (reopen_from != 0)
		open_span(slot, reopen_from, now);
	SpinLockRelease(&slot->mutex);
}

bool
schedule_begin_compaction_pass(TopicRef topic, TopicSchedule *before)
{
	Slot *slot = lock_slot(topic);

	if (slot == NULL)
		return false;
	*before = slot->schedule;
	slot->schedule.needs_vacuum &= !before->loaded;
	SpinLockRelease(&slot->mutex);
	return true;
}

void
schedule_end_compaction_pass(TopicRef topic, const Duty *duty, bool vacuum_left, TimestampTz now)
{
	Slot *slot = lock_slot(topic);

	if (slot == NULL)
		return;
	slot->schedule.needs_vacuum |= vacuum_left;
	slot->schedule.duties[WORKER_COMPACTION] = *duty;

	/* The retention worker drops what was detached, and says when compaction is next due. */
	make_pass_due(slot, now);
	SpinLockRelease(&slot->mutex);
}
