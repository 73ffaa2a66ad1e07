/*
 * keymap.c
 *	  Finding the records that a later one of the same key supersedes.
 *
 * Once the map is full it takes no new key, so all the records of a key meet
 * either here or, in their order, in one file.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "storage/buffile.h"
#include "utils/memutils.h"

#include "maintenance/keymap.h"

#define SPILL_FILES	  16
#define QUEUE_LENGTH  64
#define FIRST_BUCKETS 1024
#define FIRST_ARENA	  16384

/* Entries lie in one array and are found by their index, in these units. */
#define ARENA_UNIT sizeof(uint64)

/* What the 32-bit indexes can reach. */
#define MAX_MEMORY ((uint64) 16 * 1024 * 1024 * 1024)

/* In memory and in files, this is followed by the key. */
typedef struct Entry
{
	uint64 place;
	int32  scope;
	uint32 length : 31;
	uint32 is_probe : 1;
} Entry;

typedef struct Bucket
{
	uint32 hash;
	uint32 entry; /* 0 if the bucket is free */
} Bucket;

/* Look-ups wait in a queue, so that their cache misses overlap. */
typedef struct Lookup
{
	Entry		entry;
	const char *key;
	uint64		hash; /* the low half picks a bucket, the high half a file */
} Lookup;

struct KeyMap
{
	size_t			   memory;
	SupersededCallback superseded;
	void			  *context;
	uint64			   seed;

	Lookup queue[QUEUE_LENGTH];
	int	   queued;

	Bucket *buckets;
	size_t	nbuckets;
	size_t	nkeys;
	char   *arena;
	size_t	arena_size;
	size_t	arena_used;

	bool	 full;
	BufFile *files[SPILL_FILES];
};

static Bucket *
new_buckets(size_t count)
{
	return palloc_extended(sizeof(Bucket) * count, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

KeyMap *
keymap_create(size_t memory, SupersededCallback superseded, void *context)
{
	KeyMap *map = palloc(sizeof(KeyMap));

	*map = (KeyMap){
		.memory = Min(memory, MAX_MEMORY),
		.superseded = superseded,
		.context = context,
		.seed = pg_prng_uint64(&pg_global_prng_state),
		.buckets = new_buckets(FIRST_BUCKETS),
		.nbuckets = FIRST_BUCKETS,
		.arena = palloc(FIRST_ARENA),
		.arena_size = FIRST_ARENA,
		.arena_used = ARENA_UNIT,
	};
	return map;
}

static inline Entry *
entry_at(const KeyMap *map, const Bucket *bucket)
{
	return (Entry *) (map->arena + bucket->entry * ARENA_UNIT);
}

/* The key's bucket, or the free one where it belongs. */
static inline Bucket *
find_bucket(const KeyMap *map, uint32 hash, const Entry *wanted, const char *key)
{
	for (size_t i = hash;; i++)
	{
		Bucket		*bucket = &map->buckets[i & (map->nbuckets - 1)];
		const Entry *entry;

		if (bucket->entry == 0)
			return bucket;
		if (bucket->hash != hash)
			continue;
		entry = entry_at(map, bucket);
		if (entry->scope == wanted->scope && entry->length == wanted->length &&
			memcmp(entry + 1, key, wanted->length) == 0)
			return bucket;
	}
}

static void
double_buckets(KeyMap *map)
{
	size_t	count = map->nbuckets * 2;
	Bucket *buckets = new_buckets(count);

	for (size_t i = 0; i < map->nbuckets; i++)
	{
		size_t to = map->buckets[i].hash;

		if (map->buckets[i].entry == 0)
			continue;
		while (buckets[to & (count - 1)].entry != 0)
			to++;
		buckets[to & (count - 1)] = map->buckets[i];
	}
	pfree(map->buckets);
	map->buckets = buckets;
	map->nbuckets = count;
}

/* One key always fits. */
static bool
make_room(KeyMap *map, size_t size)
{
	size_t needed = map->arena_used + size;
	size_t bucket_bytes = sizeof(Bucket) * map->nbuckets;
	bool   crowded = map->nkeys >= map->nbuckets / 4 * 3;

	/* While the buckets double, we have the old ones too. */
	if (needed + bucket_bytes * (crowded ? 3 : 1) > map->memory && map->nkeys > 0)
		return false;
	if (crowded)
		double_buckets(map);
	if (needed > map->arena_size)
	{
		map->arena_size = Max(needed, Min(map->arena_size * 2, map->memory - bucket_bytes));
		map->arena = repalloc_huge(map->arena, map->arena_size);
	}
	return true;
}

static void
spill(KeyMap *map, const Lookup *lookup)
{
	BufFile **file = &map->files[(lookup->hash >> 32) % SPILL_FILES];

	if (*file == NULL)
		*file = BufFileCreateTemp(false);
	BufFileWrite(*file, unconstify(Entry *, &lookup->entry), sizeof(Entry));
	BufFileWrite(*file, unconstify(char *, lookup->key), lookup->entry.length);
}

static inline void
add(KeyMap *map, const Lookup *lookup)
{
	const Entry *entry = &lookup->entry;
	const char	*key = lookup->key;
	uint32		 hash = (uint32) lookup->hash;
	Bucket		*bucket = find_bucket(map, hash, entry, key);
	size_t		 size = TYPEALIGN(ARENA_UNIT, sizeof(Entry) + entry->length);
	size_t		 nbuckets = map->nbuckets;
	Entry		*stored;

	if (bucket->entry != 0)
	{
		stored = entry_at(map, bucket);
		map->superseded(entry->is_probe ? entry->place : stored->place, map->context);
		if (!entry->is_probe)
			stored->place = entry->place;
		return;
	}

	if (!map->full && !entry->is_probe)
		map->full = !make_room(map, size);
	if (map->full)
		spill(map, lookup);
	if (map->full || entry->is_probe)
		return;

	if (map->nbuckets != nbuckets)
		bucket = find_bucket(map, hash, entry, key);
	*bucket = (Bucket){hash, (uint32) (map->arena_used / ARENA_UNIT)};
	stored = entry_at(map, bucket);
	*stored = *entry;
	memcpy(stored + 1, key, entry->length);
	map->arena_used += size;
	map->nkeys++;
}

static inline void
prefetch_entry(const KeyMap *map, uint32 hash)
{
	for (size_t i = hash;; i++)
	{
		const Bucket *bucket = &map->buckets[i & (map->nbuckets - 1)];

		if (bucket->entry == 0)
			return;
		if (bucket->hash == hash)
		{
			/* It may end in the next cache line. */
			__builtin_prefetch(entry_at(map, bucket));
			__builtin_prefetch(entry_at(map, bucket) + 2);
			return;
		}
	}
}

void
keymap_flush(KeyMap *map)
{
	for (int i = 0; i < map->queued; i++)
		prefetch_entry(map, (uint32) map->queue[i].hash);
	for (int i = 0; i < map->queued; i++)
		add(map, &map->queue[i]);
	map->queued = 0;
}

static inline void
enqueue(KeyMap *map, Entry entry, const char *key)
{
	uint64 hash = hash_bytes_extended((const unsigned char *) key, (int) entry.length,
									  map->seed + (uint32) entry.scope);

	__builtin_prefetch(&map->buckets[hash & (map->nbuckets - 1)]);
	map->queue[map->queued++] = (Lookup){entry, key, hash};
	if (map->queued == QUEUE_LENGTH)
		keymap_flush(map);
}

void
keymap_put(KeyMap *map, Bytes key, int32 scope, uint64 place)
{
	enqueue(map, (Entry){place, scope, key.len, false}, key.data);
}

void
keymap_probe(KeyMap *map, Bytes key, int32 scope, uint64 place)
{
	enqueue(map, (Entry){place, scope, key.len, true}, key.data);
}

static void
replay_file(const KeyMap *parent, BufFile *file)
{
	KeyMap		  *map = keymap_create(parent->memory, parent->superseded, parent->context);
	StringInfoData keys;
	Entry		   entry;
	size_t		   got;

	initStringInfo(&keys);
	if (BufFileSeek(file, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not rewind temporary file")));
	while ((got = BufFileRead(file, &entry, sizeof(entry))) != 0)
	{
		char *key;

		CHECK_FOR_INTERRUPTS();
		if (got == sizeof(entry) && (int) entry.length >= keys.maxlen - keys.len)
		{
			keymap_flush(map);
			resetStringInfo(&keys);
			enlargeStringInfo(&keys, (int) entry.length);
		}
		key = keys.data + keys.len;
		if (got != sizeof(entry) || BufFileRead(file, key, entry.length) != entry.length)
			ereport(ERROR, (errcode(ERRCODE_IO_ERROR), errmsg("temporary file is cut short")));
		keys.len += (int) entry.length;
		enqueue(map, entry, key);
	}
	keymap_flush(map);
	pfree(keys.data);
	BufFileClose(file);
	keymap_finish(map);
}

void
keymap_finish(KeyMap *map)
{
	check_stack_depth();
	pfree(map->buckets);
	pfree(map->arena);
	for (int i = 0; i < SPILL_FILES; i++)
	{
		if (map->files[i] != NULL)
			replay_file(map, map->files[i]);
	}
	pfree(map);
}
