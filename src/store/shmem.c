/*
 * shmem.c
 *	  Shared memory, made on first use so that no preload is needed.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/dsm.h"

#include "store/shmem.h"
#include "util/named_shmem.h"

static SharedState *state;

static void
init_channel(Channel *channel)
{
	pg_atomic_init_u64(&channel->commits, 0);
	pg_atomic_init_u32(&channel->has_waiters, 0);
	ConditionVariableInit(&channel->waiters);
}

static void
init_state(void *address, size_t size)
{
	SharedState *fresh = address;

	fresh->lock_tranche = LWLockNewTrancheId();
	pg_atomic_init_u64(&fresh->writes_paused_until, 0);
	init_channel(&fresh->any_topic);
	for (int i = 0; i < CHANNEL_SLOTS; i++)
		init_channel(&fresh->channels[i]);
	for (int i = 0; i < TAIL_SLOTS; i++)
	{
		LWLockInitialize(&fresh->tails[i].lock, fresh->lock_tranche);
		pg_atomic_init_u32(&fresh->tails[i].changes, 0);
		pg_atomic_init_u32(&fresh->tails[i].sticky_turn, 0);
	}
}

/* An exiting process leaves its condition variable, but only after it has detached from it. */
static void
leave_wait_list(dsm_segment *segment, Datum arg)
{
	ConditionVariableCancelSleep();
}

/*
 * glibc returns unused memory to the kernel above a threshold, which starts at
 * 128 kB and rises to twice the largest block ever freed.  At the lower value,
 * each transaction with a large record has to fault its buffers in again.  So
 * we free one large block, as any large query might.  Records of 100 kB are
 * then produced 1.3 to 1.5 times as fast.
 */
static void
keep_heap_warm(void)
{
	pfree(palloc((Size) 2 * 1024 * 1024));
}

static void
attach(void)
{
	dsm_segment *segment = named_shmem_attach("pg_topics log", sizeof(SharedState), init_state);

	on_dsm_detach(segment, leave_wait_list, 0);
	state = dsm_segment_address(segment);
	LWLockRegisterTranche(state->lock_tranche, "TopicPartition");
	keep_heap_warm();
}

SharedState *
shared_state(void)
{
	if (unlikely(state == NULL))
		attach();
	return state;
}

/* Fibonacci hashing keeps consecutive ids far apart, leaving room for partitions. */
uint32
topic_slot_hash(int32 topic_id)
{
	StaticAssertStmt(TAIL_SLOTS == 1 << 15, "the shift depends on the number of slots");

	return murmurhash32(MyDatabaseId) + (((uint32) topic_id * 0x9E3779B9U) >> 17);
}
