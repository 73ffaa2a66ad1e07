/*
 * erased.h
 *	  The list of records that are erased, and still in their segments.
 *
 * It has their offsets and nothing else, so it keeps no trace of a key.  It is
 * empty unless the layout of the same snapshot has erasing_since.
 */
#ifndef TOPICS_ERASED_H
#define TOPICS_ERASED_H

#include "utils/snapshot.h"

#include "batch/records.h"

#define NONE_ERASED PG_INT64_MAX

typedef struct ErasedList
{
	int32	 topic_id;
	Snapshot snapshot;

	/* The last answer, which serves a forward scan until it gets there. */
	int	  partition;
	int64 from;
	int64 next;
} ErasedList;

static inline ErasedList
erased_list(int32 topic_id, Snapshot snapshot)
{
	return (ErasedList){.topic_id = topic_id, .snapshot = snapshot, .next = -1};
}

/* The first erased offset from "from" on, or NONE_ERASED. */
extern int64 erased_next(ErasedList *list, int partition, int64 from);

static inline bool
is_erased(ErasedList *list, int partition, int64 offset)
{
	return erased_next(list, partition, offset) == offset;
}

/*
 * Replaces a loaded batch by one that lacks its erased records, in the current
 * memory context.  Returns NULL, or a phrase that says what is wrong with it.
 */
extern const char *erased_remove(ErasedList *list, int partition, int64 base_offset, Codec codec,
								 Batch *batch);

/* The record must not be listed yet. */
extern void erased_add(int32 topic_id, int partition, int64 offset, int64 erasure);

#endif
