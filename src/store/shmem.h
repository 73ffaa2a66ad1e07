/*
 * shmem.h
 *	  Shared memory, made on first use so that no preload is needed.
 *
 * Slots are picked by hash and may be shared.  They hold locks, caches and
 * hints only: losing all of it, as a restart does, costs nothing but time.
 */
#ifndef TOPICS_SHMEM_H
#define TOPICS_SHMEM_H

#include "port/atomics.h"
#include "storage/condition_variable.h"
#include "storage/lwlock.h"

#include "store/segment.h"

#define TAIL_SLOTS	  32768
#define CHANNEL_SLOTS 1024

typedef struct Tail
{
	LWLock lock;

	/* Odd while the fields below change, for those who read without the lock. */
	pg_atomic_uint32 changes;
	Oid				 database;
	Oid				 segment; /* InvalidOid if nothing is cached */
	int16			 partition;
	uint16			 since_watermark; /* rows since the last one with a saved watermark */
	int64			 next_offset;
	RunningSummary	 summary;
	uint32			 watermark_distance; /* offsets from that row to the tail; only a hint */

	/* The slot of a topic's partition 0 counts which partition gets keyless records next. */
	pg_atomic_uint32 sticky_turn;
} pg_attribute_aligned(64) Tail;

typedef struct Channel
{
	pg_atomic_uint64  commits;
	pg_atomic_uint32  has_waiters;
	ConditionVariable waiters;
} pg_attribute_aligned(64) Channel;

typedef struct SharedState
{
	Channel any_topic;
	Channel channels[CHANNEL_SLOTS];
	Tail	tails[TAIL_SLOTS];
	int		lock_tranche;

	pg_atomic_uint64 writes_paused_until; /* or 0; see reserve.c */
} SharedState;

extern SharedState *shared_state(void);

/* Spreads this database's topics over the slots. */
extern uint32 topic_slot_hash(int32 topic_id);

#endif
