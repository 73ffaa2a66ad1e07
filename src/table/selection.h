/*
 * selection.h
 *	  The records that a scan's pushed-down conditions ask for.
 *
 * A selection is exact, so the executor does not test those conditions again.
 */
#ifndef TOPICS_SELECTION_H
#define TOPICS_SELECTION_H

#include "datatype/timestamp.h"

#include "table/condition.h"

/* The integers from min to max.  If "members" is set, only those of them that it lists. */
typedef struct IntSet
{
	int64  min;
	int64  max;
	int64 *members; /* ascending, or NULL */
	int	   nmembers;
} IntSet;

/* Moves *value up or down to the nearest element; false if there is none. */
extern bool intset_round(const IntSet *set, int64 *value, bool down);

static inline bool
intset_contains(const IntSet *set, int64 value)
{
	int64 nearest = value;

	if (value < set->min || value > set->max)
		return false;
	return set->members == NULL || (intset_round(set, &nearest, false) && nearest == value);
}

/* A Kafka client can store times beyond timestamptz's range, which read as its infinities. */
#define UNIX_MILLIS(ts) \
	((ts) / 1000 + (int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY * 1000)
#define MINUS_INFINITY_MILLIS (UNIX_MILLIS(MIN_TIMESTAMP) - 1)
#define INFINITY_MILLIS		  UNIX_MILLIS(END_TIMESTAMP)

static inline int64
clamp_millis(int64 millis)
{
	return Min(Max(millis, MINUS_INFINITY_MILLIS), INFINITY_MILLIS);
}

typedef struct SelectedKey
{
	Bytes  bytes;
	uint32 hash; /* by the topic's partitioner */
} SelectedKey;

typedef struct Selection
{
	const Topic *topic;
	IntSet		 partitions;
	IntSet		 offsets;
	IntSet		 times; /* in milliseconds, clamped */
	bool		 by_time;
	bool		 by_key;
	SelectedKey *keys; /* sorted */
	int			 nkeys;
} Selection;

extern void selection_init(Selection *selection, const Topic *topic);

/* Selects one key, whose bytes must last. */
extern void selection_init_key(Selection *selection, const Topic *topic, Bytes key);

/* Copies what it keeps of the value into the current memory context. */
extern void selection_restrict(Selection *selection, const Condition *condition, Datum value,
							   bool isnull);

extern bool selection_is_empty(const Selection *selection);
extern bool selection_has_key(const Selection *selection, Bytes key);

/* Whether a selected key hashes to the partition, out of that many. */
extern bool selection_hashes_to(const Selection *selection, int partition, int partitions);

#endif
