/*
 * due_cursor.c
 *	  Where to look for a topic's next scheduled record, so that no dead row is read twice.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "pipeline/due_cursor.h"
#include "store/shmem.h"
#include "util/named_shmem.h"

/* A topic can have any of a few neighbouring slots, so that two rarely take turns at one. */
#define CURSOR_SETS	 512
#define SLOTS_IN_SET 4

#define LAST_DUE_KEY ((DueKey){DT_NOEND, DT_NOEND, PG_INT64_MAX})

typedef struct CursorSlot
{
	Oid		  database;
	Oid		  relid;
	DueCursor cursor;
	DueKey	  lowered_to; /* since the cursor was last read */
} CursorSlot;

typedef struct CursorSet
{
	slock_t	   mutex;
	uint64	   turns;
	CursorSlot slots[SLOTS_IN_SET];
} CursorSet;

typedef struct SharedCursors
{
	pg_atomic_uint64 sequence;
	CursorSet		 sets[CURSOR_SETS];
} SharedCursors;

static void
init_cursors(void *address, size_t size)
{
	SharedCursors *fresh = address;

	pg_atomic_init_u64(&fresh->sequence, 0);
	for (int i = 0; i < CURSOR_SETS; i++)
		SpinLockInit(&fresh->sets[i].mutex);
}

static SharedCursors *
shared_cursors(void)
{
	static SharedCursors *shared;

	if (unlikely(shared == NULL))
		shared = dsm_segment_address(
			named_shmem_attach("scheduled records", sizeof(SharedCursors), init_cursors));
	return shared;
}

int
due_key_compare(const DueKey *left, const DueKey *right)
{
	if (left->due_at != right->due_at)
		return left->due_at < right->due_at ? -1 : 1;
	if (left->deliver_at != right->deliver_at)
		return left->deliver_at < right->deliver_at ? -1 : 1;
	return (left->sequence > right->sequence) - (left->sequence < right->sequence);
}

/* A sequence would do, but it would change what lastval() returns to the application. */
int64
due_next_sequence(int64 above)
{
	pg_atomic_uint64 *sequence = &shared_cursors()->sequence;
	TimestampTz		  now = GetCurrentTimestamp();
	uint64			  least = (uint64) Max(above + 1, now);
	uint64			  last = pg_atomic_read_u64(sequence);
	uint64			  next;

	do
		next = Max(last + 1, least);
	while (!pg_atomic_compare_exchange_u64(sequence, &last, next));
	return (int64) next;
}

static CursorSet *
lock_set(const Topic *topic)
{
	CursorSet *set = &shared_cursors()->sets[topic_slot_hash(topic->id) % CURSOR_SETS];

	SpinLockAcquire(&set->mutex);
	return set;
}

static CursorSlot *
find_slot(CursorSet *set, const Topic *topic)
{
	for (CursorSlot *slot = set->slots; slot < set->slots + SLOTS_IN_SET; slot++)
	{
		if (slot->relid == topic->relid && slot->database == MyDatabaseId)
			return slot;
	}
	return NULL;
}

static void
lower_key(DueKey *key, const DueKey *bound)
{
	if (due_key_compare(bound, key) < 0)
		*key = *bound;
}

void
due_cursor_lower(const Topic *topic, const DueKey *key)
{
	CursorSet  *set = lock_set(topic);
	CursorSlot *slot = find_slot(set, topic);

	if (slot != NULL)
	{
		lower_key(&slot->cursor.next, key);
		lower_key(&slot->lowered_to, key);
	}
	SpinLockRelease(&set->mutex);
}

DueCursor
due_cursor_read(const Topic *topic)
{
	CursorSet  *set = lock_set(topic);
	CursorSlot *slot = find_slot(set, topic);
	DueCursor	cursor;

	if (slot == NULL)
	{
		slot = set->slots;
		for (int i = 1; i < SLOTS_IN_SET; i++)
		{
			if (set->slots[i].cursor.turn < slot->cursor.turn)
				slot = &set->slots[i];
		}
		*slot = (CursorSlot){MyDatabaseId, topic->relid, {.next = FIRST_DUE_KEY}};
	}
	slot->lowered_to = LAST_DUE_KEY;
	slot->cursor.turn = ++set->turns;
	cursor = slot->cursor;
	SpinLockRelease(&set->mutex);
	return cursor;
}

void
due_cursor_save(const Topic *topic, const DueCursor *cursor)
{
	CursorSet  *set = lock_set(topic);
	CursorSlot *slot = find_slot(set, topic);

	if (slot != NULL && slot->cursor.turn == cursor->turn)
	{
		slot->cursor = *cursor;
		lower_key(&slot->cursor.next, &slot->lowered_to);
	}
	SpinLockRelease(&set->mutex);
}
