/*
 * key_table.c
 *	  A hash table from keys to values that spills to temporary files.
 *
 * Once the table is full it takes no new key, and sends those to one of several
 * files by their hash.  A key whose list of values must grow then follows them.
 * So all the values of a key meet either in memory or, in their order, in one
 * file.  Each file is later loaded as if it were the whole input, with a new
 * hash function, and may spill in its turn.
 *
 * The executor's hash aggregate and tuplesort could do this job, but they form
 * a tuple for every record.  A report on keys then takes 1.6 to 10 times as long.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "storage/buffile.h"
#include "utils/memutils.h"

#include "util/key_table.h"

#define SPILL_FILES	  16
#define QUEUE_LENGTH  64
#define FIRST_BUCKETS 1024
#define FIRST_ARENA	  16384

/* Entries and links lie in one array, the arena.  An index counts these units; 0 is none. */
#define ARENA_UNIT sizeof(uint64)

/* The 32-bit indexes reach twice as far, which leaves room for a key that does not fit. */
#define MAX_MEMORY ((uint64) 16 * 1024 * 1024 * 1024)

typedef enum EntryKind
{
	ENTRY_VALUE,   /* a key with one value */
	ENTRY_LIST,	   /* in the arena only: a key with several */
	ENTRY_EVICTED, /* in the arena only: a key whose values are in a file */
	ENTRY_PROBE	   /* in the queue and in files only */
} EntryKind;

/* Wherever it lies, an entry is followed by its key. */
typedef struct Entry
{
	union
	{
		uint64 value;
		struct
		{
			uint32 first;
			uint32 last;
		} list;
	};
	int32  length;
	int16  scope;
	uint16 kind;
} Entry;

typedef struct Link
{
	uint64 value;
	uint32 next;
} Link;

typedef struct Bucket
{
	uint32 hash;
	uint32 entry; /* 0 if the bucket is free */
} Bucket;

typedef struct Queued
{
	Entry *entry;
	uint64 hash; /* the low half picks a bucket, the high half a file */
} Queued;

struct KeyTable
{
	MemoryContext memory_context;
	size_t		  memory;
	MergeCallback merge;
	MatchCallback match;
	void		 *context;

	/* New entries wait in a queue, so that their cache misses overlap. */
	Queued		   queue[QUEUE_LENGTH];
	int			   queued;
	StringInfoData queue_space;

	/* These are for the input at hand: first the caller's, then each file's. */
	uint64	 seed;
	Bucket	*buckets;
	size_t	 nbuckets;
	size_t	 nkeys;
	char	*arena;
	size_t	 arena_size;
	size_t	 arena_used;
	bool	 full;
	BufFile *files[SPILL_FILES];

	List *unread_files;

	size_t		  next_bucket;
	const uint64 *next_value; /* of the key being read, or NULL */
	uint32		  next_link;  /* holds the value after that */
};

static inline size_t
entry_size(int32 key_length)
{
	return TYPEALIGN(ARENA_UNIT, sizeof(Entry) + key_length);
}

static inline void *
arena_at(const KeyTable *table, uint32 index)
{
	Assert(index != 0 && index * ARENA_UNIT < table->arena_used);
	return table->arena + index * ARENA_UNIT;
}

static inline uint32
arena_take(KeyTable *table, size_t size)
{
	size_t at = table->arena_used;

	table->arena_used += size;
	Assert(table->arena_used <= table->arena_size);
	return (uint32) (at / ARENA_UNIT);
}

static Bucket *
new_buckets(const KeyTable *table, size_t count)
{
	return MemoryContextAllocExtended(table->memory_context, sizeof(Bucket) * count,
									  MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

static void
begin_input(KeyTable *table)
{
	table->seed = pg_prng_uint64(&pg_global_prng_state);
	table->buckets = new_buckets(table, FIRST_BUCKETS);
	table->nbuckets = FIRST_BUCKETS;
	table->nkeys = 0;
	table->arena = MemoryContextAlloc(table->memory_context, FIRST_ARENA);
	table->arena_size = FIRST_ARENA;
	table->arena_used = ARENA_UNIT;
	table->full = false;
	table->next_bucket = 0;
}

KeyTable *
key_table_create(size_t memory, MergeCallback merge, MatchCallback match, void *context)
{
	KeyTable *table = palloc(sizeof(KeyTable));

	*table = (KeyTable){.memory_context = CurrentMemoryContext,
						.memory = Min(memory, MAX_MEMORY),
						.merge = merge,
						.match = match,
						.context = context};
	initStringInfo(&table->queue_space);
	enlargeStringInfo(&table->queue_space, BLCKSZ - 1);
	begin_input(table);
	return table;
}

/* Returns the key's bucket, or the free one where it belongs. */
static inline Bucket *
find_bucket(const KeyTable *table, uint32 hash, const Entry *wanted)
{
	for (size_t i = hash;; i++)
	{
		Bucket		*bucket = &table->buckets[i & (table->nbuckets - 1)];
		const Entry *entry;

		if (bucket->entry == 0)
			return bucket;
		if (bucket->hash != hash)
			continue;
		entry = arena_at(table, bucket->entry);
		if (entry->scope == wanted->scope && entry->length == wanted->length &&
			memcmp(entry + 1, wanted + 1, wanted->length) == 0)
			return bucket;
	}
}

static void
double_buckets(KeyTable *table)
{
	size_t	count = table->nbuckets * 2;
	Bucket *buckets = new_buckets(table, count);

	for (size_t i = 0; i < table->nbuckets; i++)
	{
		size_t to = table->buckets[i].hash;

		if (table->buckets[i].entry == 0)
			continue;
		while (buckets[to & (count - 1)].entry != 0)
			to++;
		buckets[to & (count - 1)] = table->buckets[i];
	}
	pfree(table->buckets);
	table->buckets = buckets;
	table->nbuckets = count;
}

/*
 * Makes room in the arena, which may move, and for one more key.  The first key
 * of an input always gets its room, so that every input makes progress.
 */
static bool
make_room(KeyTable *table, size_t size, bool for_first_key)
{
	size_t needed = table->arena_used + size;
	size_t bucket_bytes = sizeof(Bucket) * table->nbuckets;
	bool   crowded = table->nkeys >= table->nbuckets / 4 * 3 && !for_first_key;

	/* While the buckets double, we have the old ones too. */
	table->full |= !for_first_key && needed + bucket_bytes * (crowded ? 3 : 1) > table->memory;
	if (table->full && !for_first_key)
		return false;
	if (crowded)
		double_buckets(table);
	if (needed > table->arena_size)
	{
		table->arena_size =
			Max(needed + needed / 64, Min(table->arena_size * 2, table->memory - bucket_bytes));
		table->arena = repalloc_huge(table->arena, table->arena_size);
	}
	return true;
}

static void
spill(KeyTable *table, uint64 hash, Entry *entry)
{
	BufFile **file = &table->files[(hash >> 32) % SPILL_FILES];

	Assert(table->full && (entry->kind == ENTRY_VALUE || entry->kind == ENTRY_PROBE));
	if (*file == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(table->memory_context);

		*file = BufFileCreateTemp(false);
		MemoryContextSwitchTo(caller);
	}
	BufFileWrite(*file, entry, sizeof(Entry) + entry->length);
}

/* Moves a key's values from memory to its file. */
static void
evict(KeyTable *table, uint64 hash, Entry *stored)
{
	uint32 next = stored->kind == ENTRY_LIST ? stored->list.first : 0;

	if (stored->kind == ENTRY_VALUE)
		spill(table, hash, stored);
	stored->kind = ENTRY_VALUE;
	while (next != 0)
	{
		const Link *link = arena_at(table, next);

		stored->value = link->value;
		spill(table, hash, stored);
		next = link->next;
	}
	stored->kind = ENTRY_EVICTED;
}

static uint32
new_link(KeyTable *table, uint64 value)
{
	uint32 index = arena_take(table, sizeof(Link));

	*(Link *) arena_at(table, index) = (Link){value, 0};
	return index;
}

/* These two return false if the new entry must go to a file instead. */
static bool
append_value(KeyTable *table, uint32 index, const Queued *item)
{
	bool   has_room = make_room(table, 2 * sizeof(Link), index == 1);
	Entry *stored = arena_at(table, index);
	Link  *last;

	if (!has_room)
	{
		evict(table, item->hash, stored);
		return false;
	}
	if (stored->kind == ENTRY_VALUE)
	{
		stored->list.first = stored->list.last = new_link(table, stored->value);
		stored->kind = ENTRY_LIST;
	}
	last = arena_at(table, stored->list.last);
	stored->list.last = last->next = new_link(table, item->entry->value);
	return true;
}

static inline bool
insert_key(KeyTable *table, Bucket *bucket, const Queued *item)
{
	size_t size = entry_size(item->entry->length);
	size_t nbuckets = table->nbuckets;

	if (!make_room(table, size, table->nkeys == 0))
		return false;
	if (table->nbuckets != nbuckets)
		bucket = find_bucket(table, (uint32) item->hash, item->entry);
	*bucket = (Bucket){(uint32) item->hash, arena_take(table, size)};
	memcpy(arena_at(table, bucket->entry), item->entry, sizeof(Entry) + item->entry->length);
	table->nkeys++;
	return true;
}

/* Returns false if the entry must go to a file. */
static inline bool
apply_in_memory(KeyTable *table, const Queued *item)
{
	const Entry *entry = item->entry;
	Bucket		*bucket = find_bucket(table, (uint32) item->hash, entry);
	Entry		*stored;
	uint64		*last;

	if (bucket->entry == 0)
		return !table->full && (entry->kind == ENTRY_PROBE || insert_key(table, bucket, item));

	stored = arena_at(table, bucket->entry);
	if (stored->kind == ENTRY_EVICTED)
		return false;
	if (entry->kind == ENTRY_PROBE)
	{
		table->match(entry->value, table->context);
		return true;
	}
	last = stored->kind == ENTRY_VALUE ? &stored->value
									   : &((Link *) arena_at(table, stored->list.last))->value;
	return table->merge(last, entry->value, table->context) ||
		   append_value(table, bucket->entry, item);
}

static inline void
prefetch_entry(const KeyTable *table, uint32 hash)
{
	for (size_t i = hash;; i++)
	{
		const Bucket *bucket = &table->buckets[i & (table->nbuckets - 1)];

		if (bucket->entry == 0)
			return;
		if (bucket->hash == hash)
		{
			const Entry *entry = arena_at(table, bucket->entry);

			/* The key may end in the next cache line. */
			__builtin_prefetch(entry);
			__builtin_prefetch(entry + 2);
			return;
		}
	}
}

static void
flush_queue(KeyTable *table)
{
	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < table->queued; i++)
		prefetch_entry(table, (uint32) table->queue[i].hash);
	for (int i = 0; i < table->queued; i++)
	{
		if (!apply_in_memory(table, &table->queue[i]))
			spill(table, table->queue[i].hash, table->queue[i].entry);
	}
	table->queued = 0;
	table->queue_space.len = 0;
}

/* Puts an entry at the end of the queue.  The caller fills in its key, then calls enqueue. */
static inline Entry *
reserve_entry(KeyTable *table, Entry header)
{
	StringInfo space = &table->queue_space;
	int		   size = (int) entry_size(header.length);
	Entry	  *entry;

	if (table->queued == QUEUE_LENGTH || size >= space->maxlen - space->len)
	{
		flush_queue(table);
		enlargeStringInfo(space, size);
	}
	entry = (Entry *) (space->data + space->len);
	space->len += size;
	*entry = header;
	return entry;
}

/* The key is passed too, because a fresh copy is slower to read than its source. */
static inline void
enqueue(KeyTable *table, Entry *entry, const void *key)
{
	uint64 hash = hash_bytes_extended(key, entry->length, table->seed + (uint16) entry->scope);

	__builtin_prefetch(&table->buckets[hash & (table->nbuckets - 1)]);
	table->queue[table->queued++] = (Queued){entry, hash};
}

static inline void
submit(KeyTable *table, EntryKind kind, Bytes key, int16 scope, uint64 value)
{
	Entry *entry = reserve_entry(
		table, (Entry){.value = value, .length = key.len, .scope = scope, .kind = kind});

	Assert(!bytes_is_null(key) && table->next_bucket == 0);
	memcpy(entry + 1, key.data, key.len);
	enqueue(table, entry, key.data);
}

void
key_table_add(KeyTable *table, Bytes key, int16 scope, uint64 value)
{
	submit(table, ENTRY_VALUE, key, scope, value);
}

void
key_table_probe(KeyTable *table, Bytes key, int16 scope, uint64 value)
{
	submit(table, ENTRY_PROBE, key, scope, value);
}

/* Returns false at the end of the file, if that may come here. */
static inline bool
read_file(BufFile *file, void *into, size_t size, bool may_end)
{
	size_t got = BufFileRead(file, into, size);

	if (got != size && !(got == 0 && may_end))
		ereport(ERROR, (errcode(ERRCODE_IO_ERROR), errmsg("temporary file is cut short")));
	return got == size;
}

/* Ends the input at hand, whose files become inputs in their turn. */
static void
end_input(KeyTable *table)
{
	MemoryContext caller = MemoryContextSwitchTo(table->memory_context);

	for (int i = 0; i < SPILL_FILES; i++)
	{
		if (table->files[i] != NULL)
			table->unread_files = lappend(table->unread_files, table->files[i]);
		table->files[i] = NULL;
	}
	pfree(table->buckets);
	pfree(table->arena);
	MemoryContextSwitchTo(caller);
}

/* Replaces what is in memory by a file's entries.  Returns false if no file is left. */
static bool
load_next_file(KeyTable *table)
{
	BufFile *file;
	Entry	 header;

	Assert(table->queued == 0);
	end_input(table);
	begin_input(table);
	if (table->unread_files == NIL)
		return false;

	/* Taking the newest keeps few files open. */
	file = llast(table->unread_files);
	if (BufFileSeek(file, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not rewind temporary file")));
	while (read_file(file, &header, sizeof(header), true))
	{
		Entry *entry = reserve_entry(table, header);

		read_file(file, entry + 1, header.length, false);
		enqueue(table, entry, entry + 1);
	}
	flush_queue(table);
	table->unread_files = list_delete_last(table->unread_files);
	BufFileClose(file);
	return true;
}

bool
key_table_next_key(KeyTable *table, Bytes *key)
{
	if (table->queued > 0)
		flush_queue(table);
	table->next_value = NULL;
	do
	{
		while (table->next_bucket < table->nbuckets)
		{
			uint32 index = table->buckets[table->next_bucket++].entry;
			Entry *entry = index != 0 ? arena_at(table, index) : NULL;

			if (entry == NULL || entry->kind == ENTRY_EVICTED)
				continue;
			*key = (Bytes){(char *) (entry + 1), entry->length};
			table->next_value = &entry->value;
			table->next_link = entry->kind == ENTRY_LIST ? entry->list.first : 0;
			if (entry->kind == ENTRY_LIST)
				key_table_skip_value(table);
			return true;
		}
	} while (load_next_file(table));
	return false;
}

bool
key_table_peek_value(const KeyTable *table, uint64 *value)
{
	if (table->next_value == NULL)
		return false;
	*value = *table->next_value;
	return true;
}

void
key_table_skip_value(KeyTable *table)
{
	const Link *link = table->next_link != 0 ? arena_at(table, table->next_link) : NULL;

	table->next_value = link != NULL ? &link->value : NULL;
	table->next_link = link != NULL ? link->next : 0;
}

void
key_table_drain(KeyTable *table)
{
	flush_queue(table);
	while (load_next_file(table))
		continue;
}

void
key_table_free(KeyTable *table)
{
	ListCell *cell;

	end_input(table);
	foreach (cell, table->unread_files)
		BufFileClose(lfirst(cell));
	list_free(table->unread_files);
	pfree(table->queue_space.data);
	pfree(table);
}
