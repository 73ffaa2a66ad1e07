/*
 * eviction.c
 *	  Taking a runner away from a handler that does not return.
 *
 * A loop cannot be told from slow work, so an eviction counts as no attempt, and
 * the subscription gets ever longer to finish.  The README has the rules.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "pipeline/eviction.h"

/* No shorter turn is ended. */
#define LONG_TURN (5 * USECS_PER_SEC)

/* How long a subscription waits for a runner before one is taken for it. */
#define PATIENCE USECS_PER_SEC

/* The time that it takes for the last eviction to have its effect. */
#define PAUSE (USECS_PER_SEC / 2)

/* Whoever needs the worker slot asks again within this time. */
#define SHORTEST_ABSENCE (ASK_AGAIN * 3 / 2)

/* The longest that long turns keep a database's last runners while others wait. */
#define LONGEST_CLAIM USECS_PER_MINUTE

/* A turn's snapshot holds back vacuum, retention and erasure, even if nobody needs its runner. */
#define OLD_TURN (10 * USECS_PER_MINUTE)

typedef struct Census
{
	int			runners;
	int			long_turns;	   /* with those of evicted subscriptions that are about to begin */
	RunnerSlot *victim;		   /* the long turn whose subscription has had the most time */
	TimestampTz turn_began;	   /* the victim's */
	int64		victim_had;	   /* that time */
	bool		victim_is_old; /* it is an old turn, which comes before any other */
	PoolEntry  *next;		   /* of those that are set aside, the one that has had the least */
	TimestampTz wanted_since;  /* when the longest wait for a runner began, or NEVER */
} Census;

static void
count_turns(RunnerPool *pool, TimestampTz now, Census *census)
{
	for (RunnerSlot *slot = pool->slots; slot < pool->slots + MAX_RUNNERS; slot++)
	{
		RunnerSlot seen = *slot;
		int64	   lasted = now - seen.turn_began;
		int64	   lost;
		bool	   is_old;

		census->runners += seen.in_use && !seen.evicted;
		if (seen.entry == NO_ENTRY || seen.evicted)
			continue;
		lost = pool->entries[seen.entry].time_lost;
		is_old = lasted >= Max(OLD_TURN, lost);
		census->long_turns += lasted >= LONG_TURN || lost > 0;
		if (lasted >= LONG_TURN && !census->victim_is_old &&
			(is_old || lost + lasted > census->victim_had))
		{
			census->victim_is_old = is_old;
			census->victim = slot;
			census->turn_began = seen.turn_began;
			census->victim_had = lost + lasted;
		}
	}
}

static Census
take_census(RunnerPool *pool, TimestampTz now)
{
	Census census = {.wanted_since = NEVER};

	count_turns(pool, now, &census);
	for (PoolEntry *entry = pool->entries; entry < pool->entries + pool->nentries; entry++)
	{
		if (entry->group_id == 0)
			continue;
		if (entry->evicted_at != 0 && now >= entry->evicted_at + SHORTEST_ABSENCE &&
			(census.next == NULL || entry->time_lost < census.next->time_lost))
			census.next = entry;
		if (entry->running == 0 && entry->due_since != 0)
		{
			census.long_turns += entry->time_lost > 0;
			census.wanted_since = Min(census.wanted_since, entry->due_since);
		}
	}
	return census;
}

static bool
calls_for_eviction(const Census *census, int allowed, TimestampTz slot_wanted_since,
				   TimestampTz now)
{
	int64 lasted = now - census->turn_began;
	int64 lost = census->victim_had - lasted;

	if (census->victim_is_old)
		return true;
	if (census->long_turns > allowed &&
		(slot_wanted_since != NEVER || census->wanted_since <= now - PATIENCE))
		return true;

	/* Worker slots are so scarce that even the allowed turns are too many. */
	if (census->long_turns >= census->runners &&
		Min(slot_wanted_since, census->wanted_since) <= now - LONG_TURN &&
		lasted >= Min(lost, LONGEST_CLAIM))
		return true;
	return census->next != NULL && census->victim_had >= 2 * census->next->time_lost;
}

/* Returns false if the turn has ended meanwhile. */
static bool
set_aside(RunnerPool *pool, const Census *census, TimestampTz now)
{
	RunnerSlot *slot = census->victim;

	SpinLockAcquire(&pool->mutex);
	slot->evicted = slot->entry != NO_ENTRY && slot->turn_began == census->turn_began;
	if (slot->evicted)
	{
		PoolEntry *entry = &pool->entries[slot->entry];

		entry->evicted_at = now;
		entry->time_lost = census->victim_had;
		entry->pace.limit = 1;
	}
	SpinLockRelease(&pool->mutex);
	return slot->evicted;
}

int
eviction_check(RunnerPool *pool, TimestampTz now)
{
	static TimestampTz slot_wanted_since = NEVER;
	static TimestampTz paused_until;
	Census			   census = take_census(pool, now);
	int				   allowed = Max(subscription_workers / 2, 1);

	slot_wanted_since = schedule_others_need_slot() ? Min(slot_wanted_since, now) : NEVER;
	if (census.next != NULL && census.long_turns < allowed)
	{
		census.next->evicted_at = 0;
		return NO_RUNNER;
	}
	if (census.victim == NULL || now < paused_until ||
		!calls_for_eviction(&census, allowed, slot_wanted_since, now) ||
		!set_aside(pool, &census, now))
		return NO_RUNNER;
	paused_until = now + PAUSE;
	return (int) (census.victim - pool->slots);
}

bool
eviction_has_set_aside(const RunnerPool *pool)
{
	for (const PoolEntry *entry = pool->entries; entry < pool->entries + pool->nentries; entry++)
	{
		if (entry->group_id != 0 && entry->evicted_at != 0)
			return true;
	}
	return false;
}
