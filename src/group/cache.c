/*
 * cache.c
 *	  What this backend remembers of each group.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "group/cache.h"
#include "meta/tables.h"

/* A transaction that leaves more than this many cached empties the cache. */
#define MAX_CACHED_GROUPS 2000

/* Fewer than this many are not worth checking for dropped groups. */
#define MIN_CHECKED_GROUPS 16

static MemoryContext cache_context;
static HTAB			*caches;
static int64		 next_check_at = MIN_CHECKED_GROUPS;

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
		next_check_at = MIN_CHECKED_GROUPS;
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
			cache->rollbacks == rollbacks && cache->catalog == catalog_schema())
			return cache;
		MemoryContextSetParent(cache->context, CurrentMemoryContext);
	}

	*cache = (GroupCache){.group_id = group->id,
						  .secret = group->secret,
						  .generation = group->generation,
						  .rollbacks = rollbacks,
						  .catalog = catalog_schema()};
	cache->context = AllocSetContextCreate(cache_context, "pg_topics group", ALLOCSET_SMALL_SIZES);
	return cache;
}

GroupCache *
group_cache_copy(const ConsumerGroup *group)
{
	const GroupCache *original = group->id != 0 ? group_cache(group) : NULL;
	GroupCache		 *copy = palloc(sizeof(GroupCache));

	*copy = (GroupCache){.generation = group->generation,
						 .context = CurrentMemoryContext,
						 .is_copy = true,
						 .original = original};
	if (original != NULL && original->nlanes > 0)
	{
		known_lane(copy, original->nlanes - 1);
		memcpy(copy->lanes, original->lanes, sizeof(KnownLane) * original->nlanes);
	}
	return copy;
}

/*
 * Another backend's drop_group sends us no message.  Checking whenever the number
 * of caches has doubled costs two look-ups for each that was added.
 */
void
group_cache_forget_dropped(bool (*exists)(int32 group_id))
{
	HASH_SEQ_STATUS status;
	GroupCache	   *cache;

	if (likely(caches == NULL || hash_get_num_entries(caches) < next_check_at))
		return;
	hash_seq_init(&status, caches);
	while ((cache = hash_seq_search(&status)) != NULL)
	{
		if (exists(cache->group_id))
			continue;
		if (cache->context != NULL)
			MemoryContextSetParent(cache->context, CurrentMemoryContext);
		hash_search(caches, &cache->group_id, HASH_REMOVE, NULL);
	}
	next_check_at = Max(2 * hash_get_num_entries(caches), MIN_CHECKED_GROUPS);
}

KnownLane *
known_lane(GroupCache *cache, int slot)
{
	Assert(slot >= 0);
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
