/*
 * cache.c
 *	  What this backend remembers of each group.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "group/cache.h"

/* Past this many, as when groups come and go, all are forgotten. */
#define MAX_CACHED_GROUPS 2000

static MemoryContext cache_context;
static HTAB			*caches;

/* We may have cached our own changes, so undoing any makes all of it stale. */
static bool	  uncommitted;
static uint64 rollbacks;

void
group_cache_end_transaction(bool commit)
{
	rollbacks += uncommitted && !commit;
	uncommitted = false;
	if (caches != NULL && hash_get_num_entries(caches) > MAX_CACHED_GROUPS)
	{
		caches = NULL;
		MemoryContextReset(cache_context);
	}
}

void
group_cache_abort_subtransaction(void)
{
	rollbacks += uncommitted;
}

void
group_cache_init(void)
{
	cache_context =
		AllocSetContextCreate(TopMemoryContext, "pg_topics groups", ALLOCSET_SMALL_SIZES);
}

void
group_state_changed(void)
{
	uncommitted = true;
}

bool
group_state_is_uncommitted(void)
{
	return uncommitted;
}

GroupCache *
group_cache(const ConsumerGroup *group)
{
	GroupCache *cache;
	bool		found;

	if (caches == NULL)
	{
		HASHCTL control = {
			.keysize = sizeof(int32), .entrysize = sizeof(GroupCache), .hcxt = cache_context};

		caches =
			hash_create("pg_topics groups", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}

	cache = hash_search(caches, &group->id, HASH_ENTER, &found);
	if (found && cache->context != NULL)
	{
		if (cache->secret == group->secret && cache->generation == group->generation &&
			cache->rollbacks == rollbacks)
			return cache;
		MemoryContextSetParent(cache->context, CurrentMemoryContext);
	}

	*cache = (GroupCache){.group_id = group->id,
						  .secret = group->secret,
						  .generation = group->generation,
						  .rollbacks = rollbacks};
	cache->context = AllocSetContextCreate(cache_context, "pg_topics group", ALLOCSET_SMALL_SIZES);
	return cache;
}

KnownLane *
known_lane(GroupCache *cache, int slot)
{
	if (unlikely(slot >= cache->nlanes))
	{
		int		   count = Max(slot + 1, cache->nlanes * 2);
		KnownLane *lanes = MemoryContextAllocZero(cache->context, sizeof(KnownLane) * count);

		if (cache->lanes != NULL)
		{
			memcpy(lanes, cache->lanes, sizeof(KnownLane) * cache->nlanes);
			pfree(cache->lanes);
		}
		cache->lanes = lanes;
		cache->nlanes = count;
	}
	return &cache->lanes[slot];
}
