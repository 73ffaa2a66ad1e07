/*
 * runner_pool.c
 *	  What a database's dispatcher and runners share.
 *
 * Entries are searched without the mutex, and what is found is checked again under it.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "pipeline/runner_pool.h"
#include "util/millis.h"

/* A subscription that is blocked, or obstructed, is looked at less and less often. */
#define SHORTEST_RECHECK USECS_PER_MSEC
#define BLOCKED_RECHECK	 (USECS_PER_SEC / 4)
#define OBSTACLE_RECHECK (2 * USECS_PER_SEC)

int subscription_workers = 4;

void
runner_pool_init(void)
{
	DefineCustomIntVariable("pg_topics.subscription_workers",
							"How many background workers run a database's subscriptions.",
							"At 0, only CALL topics.run_subscriptions() does.",
							&subscription_workers, 4, 0, MAX_SUBSCRIPTION_WORKERS, PGC_SUSET, 0,
							NULL, NULL, NULL);
}

RunnerPool *
pool_create(dsm_handle *handle)
{
	dsm_segment *segment = dsm_create(sizeof(RunnerPool), 0);
	RunnerPool	*pool = dsm_segment_address(segment);

	dsm_pin_mapping(segment);
	memset(pool, 0, offsetof(RunnerPool, entries));
	SpinLockInit(&pool->mutex);
	pool->dispatcher = MyLatch;
	for (int slot = 0; slot < MAX_RUNNERS; slot++)
		pool->slots[slot].entry = NO_ENTRY;
	*handle = dsm_segment_handle(segment);
	return pool;
}

RunnerPool *
pool_attach(dsm_handle handle)
{
	dsm_segment *segment = dsm_attach(handle);

	if (segment == NULL)
		return NULL;
	dsm_pin_mapping(segment);
	return dsm_segment_address(segment);
}

static PoolEntry *
find_entry(RunnerPool *pool, int32 group_id)
{
	for (PoolEntry *entry = pool->entries; entry < pool->entries + pool->nentries; entry++)
	{
		if (entry->group_id == group_id && (group_id != 0 || entry->running == 0))
			return entry;
	}
	return NULL;
}

static void
put_entry(RunnerPool *pool, const ConsumerGroup *group)
{
	PoolEntry *entry = find_entry(pool, group->id);
	bool	   is_new = entry == NULL;

	if (entry == NULL && (entry = find_entry(pool, 0)) == NULL)
		entry = &pool->entries[pool->nentries];
	if (entry == pool->entries + MAX_SUBSCRIPTIONS)
		return;

	SpinLockAcquire(&pool->mutex);
	if (is_new)
		*entry = (PoolEntry){.group_id = group->id};
	entry->topic_id = group->topic_id;
	entry->workers = (int) group->config.workers;
	pg_write_barrier();
	pool->nentries += entry == pool->entries + pool->nentries;
	SpinLockRelease(&pool->mutex);
}

void
pool_set_subscriptions(RunnerPool *pool, List *groups)
{
	DispatcherState *state = schedule_dispatcher(MyDatabaseId);
	uint64			 watched[WATCHED_WORDS] = {0};
	Bitmapset		*kept = NULL;
	ListCell		*cell;

	foreach (cell, groups)
	{
		const ConsumerGroup *group = lfirst(cell);
		const PoolEntry		*entry = find_entry(pool, group->id);
		int					 channel = wakeup_channel(group->topic_id);

		watched[channel / 64] |= UINT64CONST(1) << (channel % 64);
		if (entry != NULL)
			kept = bms_add_member(kept, (int) (entry - pool->entries));
	}
	for (int i = 0; i < WATCHED_WORDS; i++)
		state->watched[i] = watched[i];
	for (int i = 0; i < pool->nentries; i++)
	{
		if (!bms_is_member(i, kept))
			pool->entries[i].group_id = 0;
	}
	foreach (cell, groups)
		put_entry(pool, lfirst(cell));
}

static bool
takes_runner(const PoolEntry *entry)
{
	return entry->group_id != 0 && entry->running < entry->workers && entry->evicted_at == 0;
}

bool
pool_entry_is_due(const PoolEntry *entry, TimestampTz now)
{
	return takes_runner(entry) &&
		   (entry->look_at <= now ||
			(entry->seen != wakeup_count(entry->topic_id) && entry->problem[0] == '\0'));
}

TimestampTz
pool_next_due(const RunnerPool *pool, TimestampTz now)
{
	TimestampTz next = NEVER;

	for (const PoolEntry *entry = pool->entries; entry < pool->entries + pool->nentries; entry++)
	{
		if (pool_entry_is_due(entry, now))
			return now;
		if (takes_runner(entry))
			next = Min(next, entry->look_at);
	}
	return next;
}

/* The first is preferred, so that the others stay idle and leave. */
static Latch *
first_idle_runner(const RunnerPool *pool, bool *any_runner)
{
	*any_runner = false;
	for (const RunnerSlot *slot = pool->slots; slot < pool->slots + MAX_RUNNERS; slot++)
	{
		*any_runner |= slot->in_use;
		if (slot->idle != NULL)
			return slot->idle;
	}
	return NULL;
}

void
pool_choose_listener(RunnerPool *pool)
{
	DispatcherState *state = schedule_dispatcher(MyDatabaseId);
	bool			 any_runner;
	Latch			*idle;

	SpinLockAcquire(&pool->mutex);
	idle = first_idle_runner(pool, &any_runner);
	if (!pool->closing)
		state->listener = any_runner ? idle : pool->dispatcher;
	SpinLockRelease(&pool->mutex);

	/* The counts must be read after this; see dispatcher_note_commit. */
	pg_memory_barrier();
}

bool
pool_wake_runner(RunnerPool *pool)
{
	bool   any_runner;
	Latch *idle;

	SpinLockAcquire(&pool->mutex);
	idle = first_idle_runner(pool, &any_runner);
	SpinLockRelease(&pool->mutex);
	if (idle != NULL)
		SetLatch(idle);
	return idle != NULL;
}

static void
set_idle(RunnerPool *pool, int slot, Latch *latch)
{
	if (pool->slots[slot].idle == latch)
		return;
	SpinLockAcquire(&pool->mutex);
	pool->slots[slot].idle = latch;
	SpinLockRelease(&pool->mutex);
	pool_choose_listener(pool);
}

static bool
claim_entry(RunnerPool *pool, int slot, int index, Turn *turn, TimestampTz now)
{
	PoolEntry *entry = &pool->entries[index];
	bool	   claimed;

	SpinLockAcquire(&pool->mutex);
	claimed = pool_entry_is_due(entry, now);
	if (claimed)
	{
		entry->running++;
		entry->seen = wakeup_count(entry->topic_id);
		entry->look_at = NEVER;
		entry->due_since = 0;
		turn->group_id = entry->group_id;
		turn->pace = entry->pace;
		pool->slots[slot].entry = index;
		pool->slots[slot].turn_began = now;
		pool->next_entry = index + 1;
	}
	SpinLockRelease(&pool->mutex);
	return claimed;
}

bool
pool_claim(RunnerPool *pool, int slot, Turn *turn)
{
	TimestampTz now = GetCurrentTimestamp();
	int			count = pool->nentries;
	int			first = pool->next_entry;

	for (int i = 0; i < count; i++)
	{
		int index = (first + i) % count;

		if (pool_entry_is_due(&pool->entries[index], now) &&
			claim_entry(pool, slot, index, turn, now))
		{
			set_idle(pool, slot, NULL);
			if (pool_next_due(pool, now) <= now)
				pool_wake_runner(pool);
			return true;
		}
	}
	set_idle(pool, slot, MyLatch);
	return false;
}

void
pool_share(RunnerPool *pool, int slot)
{
	PoolEntry *entry = &pool->entries[pool->slots[slot].entry];
	bool	   has_room;

	SpinLockAcquire(&pool->mutex);
	has_room = entry->running < entry->workers;
	if (has_room)
		entry->look_at = 0;
	SpinLockRelease(&pool->mutex);
	if (has_room)
		pool_wake_runner(pool);
}

static TimestampTz
next_look(const PoolEntry *entry, const Turn *turn, TimestampTz now)
{
	int64 longest = turn->obstacle != NULL ? OBSTACLE_RECHECK : BLOCKED_RECHECK;
	int64 shortest = turn->obstacle != NULL ? BLOCKED_RECHECK : SHORTEST_RECHECK;

	if (turn->more)
		return now;
	if (entry->stalled_since == 0)
		return turn->ready_at;
	return Min(turn->ready_at, now + Max(shortest, Min((now - entry->stalled_since) / 8, longest)));
}

void
pool_release(RunnerPool *pool, int slot, const Turn *turn)
{
	TimestampTz now = GetCurrentTimestamp();
	char		problem[MAX_PROBLEM_BYTES] = "";
	PoolEntry  *entry;

	set_idle(pool, slot, NULL);
	if (pool->slots[slot].entry == NO_ENTRY)
		return;
	if (turn != NULL && turn->obstacle != NULL)
		memcpy(problem, turn->obstacle,
			   pg_mbcliplen(turn->obstacle, (int) strlen(turn->obstacle), sizeof(problem) - 1));

	SpinLockAcquire(&pool->mutex);
	entry = &pool->entries[pool->slots[slot].entry];
	pool->slots[slot].entry = NO_ENTRY;
	entry->running--;
	if (turn == NULL)
		entry->look_at = now;
	else
	{
		if (!turn->blocked && turn->obstacle == NULL)
			entry->stalled_since = 0;
		else if (entry->stalled_since == 0 || turn->taken.count > 0)
			entry->stalled_since = now;
		entry->look_at = Min(entry->look_at, next_look(entry, turn, now));
		if (entry->evicted_at == 0)
		{
			entry->pace = turn->pace;
			entry->time_lost = 0;
		}
		memcpy(entry->problem, problem, sizeof(problem));
	}
	SpinLockRelease(&pool->mutex);
}

bool
pool_report(int32 group_id, PoolReport *report)
{
	dsm_handle	 handle = schedule_dispatcher(MyDatabaseId)->pool;
	dsm_segment *mapped = dsm_find_mapping(handle);
	dsm_segment *segment = mapped;
	RunnerPool	*pool;
	PoolEntry	*entry;

	*report = (PoolReport){0};
	if (handle == DSM_HANDLE_INVALID || (segment == NULL && (segment = dsm_attach(handle)) == NULL))
		return false;
	pool = dsm_segment_address(segment);
	entry = find_entry(pool, group_id);
	if (entry != NULL)
	{
		SpinLockAcquire(&pool->mutex);
		report->entry = *entry;
		SpinLockRelease(&pool->mutex);
		report->refused = pool->refused;
		for (int slot = 0; slot < MAX_RUNNERS; slot++)
		{
			int pid = pool->slots[slot].pid;

			if (pool->slots[slot].entry == entry - pool->entries && pid != 0)
				report->pids = lappend_int(report->pids, pid);
		}
	}
	if (mapped == NULL)
		dsm_detach(segment);
	return entry != NULL;
}
