/*
 * tally.c
 *	  Counting records by key and partition, within work_mem.
 *
 * When the table is full, its counts are dealt out to tapes by some bits of
 * the hash.  Each tape is then counted alone, and dealt out by further bits if
 * it still does not fit.  This is the method of the executor's hash aggregate,
 * which takes three times as long, as it must make a tuple of every record.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "port/pg_bitutils.h"
#include "utils/logtape.h"

#include "report/tally.h"

#define MAX_TALLY_BYTES (256 * 1024 * 1024)
#define MAX_TAPE_BITS	8
#define RESPILL_BITS	4 /* most tapes that overflow do so by little */
#define NO_LINK			PG_UINT32_MAX

/* Links are offsets into the arena. */
typedef struct Link
{
	Placement placement;
	uint32	  next;
} Link;

typedef struct KeyEntry
{
	Link   first;
	uint32 last;
	uint32 hash;
	int32  len;
	char   key[FLEXIBLE_ARRAY_MEMBER];
} KeyEntry;

/* On a tape, followed by the key. */
typedef struct Spilled
{
	Placement placement;
	uint32	  hash;
	int32	  len;
} Spilled;

typedef struct Slot
{
	uint32 entry;
	uint32 mixed_hash;
	char   status;
} Slot;

static inline KeyEntry *
entry_at(const StringInfoData *arena, uint32 offset)
{
	return (KeyEntry *) (arena->data + offset);
}

static inline Link *
link_at(const StringInfoData *arena, uint32 offset)
{
	return (Link *) (arena->data + offset);
}

static inline bool
same_key(const KeyEntry *a, const KeyEntry *b)
{
	return a->len == b->len && memcmp(a->key, b->key, a->len) == 0;
}

/* Within a partition, the low bits of the partitioner's hash are alike. */
#define SH_PREFIX		   slots
#define SH_ELEMENT_TYPE	   Slot
#define SH_KEY_TYPE		   uint32
#define SH_KEY			   entry
#define SH_HASH_KEY(tb, k) murmurhash32(entry_at((tb)->private_data, k)->hash)
#define SH_EQUAL(tb, a, b) \
	same_key(entry_at((tb)->private_data, a), entry_at((tb)->private_data, b))
#define SH_GET_HASH(tb, a) ((a)->mixed_hash)
#define SH_SCOPE		   static inline
#define SH_STORE_HASH
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct Run
{
	LogicalTape *tape;
	int			 used_bits;
} Run;

struct Tally
{
	MemoryContext  context;
	StringInfoData arena;
	slots_hash	  *slots;
	uint32		   max_keys;
	int			   max_arena;

	/* The keys being counted agree in the top "used_bits" of the mixed hash. */
	int				used_bits;
	int				tape_bits;
	LogicalTapeSet *tape_set;
	LogicalTape	  **tapes; /* NULL until these keys overflow */
	List		   *runs;  /* still to be counted */

	bool		   reading;
	slots_iterator iterator;
	uint32		   link;
};

Tally *
tally_begin(void)
{
	Tally *tally = palloc0(sizeof(Tally));
	uint32 budget = pg_prevpower2_32((uint32) Min(work_mem * INT64CONST(1024), MAX_TALLY_BYTES));

	/* Half is for the arena, and a quarter each for the slots and the tapes' buffers. */
	tally->max_arena = (int) (budget / 2 - budget / 32);
	tally->max_keys = pg_prevpower2_32(budget / 4 / sizeof(Slot)) / 2;
	tally->tape_bits = Min(pg_leftmost_one_pos32(Max(budget / 4 / BLCKSZ, 4)), MAX_TAPE_BITS);
	tally->context = CurrentMemoryContext;
	tally->link = NO_LINK;
	initStringInfo(&tally->arena);
	tally->slots = slots_create(CurrentMemoryContext, 16, &tally->arena);
	return tally;
}

static void
clear_table(Tally *tally)
{
	slots_reset(tally->slots);
	resetStringInfo(&tally->arena);
}

static void
spill_table(Tally *tally)
{
	MemoryContext  caller = MemoryContextSwitchTo(tally->context);
	slots_iterator iterator;
	const Slot	  *slot;

	if (tally->tape_set == NULL)
		tally->tape_set = LogicalTapeSetCreate(true, NULL, -1);
	if (tally->tapes == NULL)
		tally->tapes = palloc0(sizeof(LogicalTape *) << tally->tape_bits);

	slots_start_iterate(tally->slots, &iterator);
	while ((slot = slots_iterate(tally->slots, &iterator)) != NULL)
	{
		KeyEntry	 *entry = entry_at(&tally->arena, slot->entry);
		LogicalTape **tape =
			&tally->tapes[slot->mixed_hash << tally->used_bits >> (32 - tally->tape_bits)];

		CHECK_FOR_INTERRUPTS();
		if (*tape == NULL)
			*tape = LogicalTapeCreate(tally->tape_set);
		for (uint32 at = slot->entry; at != NO_LINK; at = link_at(&tally->arena, at)->next)
		{
			Spilled spilled = {link_at(&tally->arena, at)->placement, entry->hash, entry->len};

			LogicalTapeWrite(*tape, &spilled, sizeof(spilled));
			LogicalTapeWrite(*tape, entry->key, entry->len);
		}
	}
	clear_table(tally);
	MemoryContextSwitchTo(caller);
}

/* Starts an entry just past the end of the arena; the caller fills in its key. */
static inline KeyEntry *
draft_entry(Tally *tally, uint32 hash, int32 len)
{
	StringInfo arena = &tally->arena;
	int		   size = INTALIGN(sizeof(KeyEntry) + len);
	KeyEntry  *entry;

	if (unlikely(tally->slots->members >= tally->max_keys || arena->len >= tally->max_arena) &&
		tally->slots->members > 1 && tally->used_bits + tally->tape_bits <= 32)
		spill_table(tally);
	if (unlikely(arena->len + size >= arena->maxlen))
		enlargeStringInfo(arena, size);

	entry = entry_at(arena, arena->len);
	entry->hash = hash;
	entry->len = len;
	return entry;
}

static inline void
count_draft(Tally *tally, KeyEntry *draft, Placement placement)
{
	StringInfo arena = &tally->arena;
	bool	   found;
	KeyEntry  *entry = entry_at(arena, slots_insert(tally->slots, arena->len, &found)->entry);

	if (found)
	{
		Link *last = link_at(arena, entry->last);

		if (last->placement.partition == placement.partition &&
			last->placement.stray == placement.stray &&
			last->placement.records <= PG_INT32_MAX - placement.records)
		{
			last->placement.records += placement.records;
			last->placement.matches &= placement.matches;
			return;
		}
		last->next = arena->len;
	}

	/* Of a known key's draft, only the link is kept. */
	draft->first = (Link){placement, NO_LINK};
	entry->last = arena->len;
	arena->len += (int) (found ? sizeof(Link) : INTALIGN(sizeof(KeyEntry) + draft->len));
}

void
tally_add(Tally *tally, Bytes key, uint32 hash, Placement placement)
{
	KeyEntry *draft = draft_entry(tally, hash, key.len);

	memcpy(draft->key, key.data, key.len);
	count_draft(tally, draft, placement);
}

/* Leaves complete counts in the table, or else none, and more runs. */
static void
finish_counting(Tally *tally)
{
	if (tally->tapes != NULL)
	{
		spill_table(tally);
		for (int i = 0; i < 1 << tally->tape_bits; i++)
		{
			Run *run;

			if (tally->tapes[i] == NULL)
				continue;
			LogicalTapeRewindForRead(tally->tapes[i], BLCKSZ);
			run = palloc(sizeof(Run));
			*run = (Run){tally->tapes[i], tally->used_bits + tally->tape_bits};
			tally->runs = lappend(tally->runs, run);
		}
		pfree(tally->tapes);
		tally->tapes = NULL;
	}
	slots_start_iterate(tally->slots, &tally->iterator);
}

static void
count_next_run(Tally *tally)
{
	Run	   *run = llast(tally->runs);
	Spilled spilled;

	tally->runs = list_delete_last(tally->runs);
	tally->used_bits = run->used_bits;
	tally->tape_bits = Min(tally->tape_bits, RESPILL_BITS);
	clear_table(tally);
	while (LogicalTapeRead(run->tape, &spilled, sizeof(spilled)) == sizeof(spilled))
	{
		KeyEntry *draft = draft_entry(tally, spilled.hash, spilled.len);

		CHECK_FOR_INTERRUPTS();
		if (LogicalTapeRead(run->tape, draft->key, spilled.len) != (size_t) spilled.len)
			elog(ERROR, "unexpected end of temporary file");
		count_draft(tally, draft, spilled.placement);
	}
	LogicalTapeClose(run->tape);
	pfree(run);
}

bool
tally_next_key(Tally *tally, Bytes *key, uint32 *hash)
{
	const Slot	   *slot;
	const KeyEntry *entry;

	while (!tally->reading || (slot = slots_iterate(tally->slots, &tally->iterator)) == NULL)
	{
		MemoryContext caller;

		if (tally->reading && tally->runs == NIL)
			return false;
		caller = MemoryContextSwitchTo(tally->context);
		if (tally->reading)
			count_next_run(tally);
		finish_counting(tally);
		tally->reading = true;
		MemoryContextSwitchTo(caller);
	}
	entry = entry_at(&tally->arena, slot->entry);
	*key = (Bytes){entry->key, entry->len};
	*hash = entry->hash;
	tally->link = slot->entry;
	return true;
}

const Placement *
tally_peek_placement(const Tally *tally)
{
	if (tally->link == NO_LINK)
		return NULL;
	return &link_at(&tally->arena, tally->link)->placement;
}

void
tally_pass_placement(Tally *tally)
{
	tally->link = link_at(&tally->arena, tally->link)->next;
}

void
tally_end(Tally *tally)
{
	if (tally->tape_set != NULL)
		LogicalTapeSetClose(tally->tape_set);
}
