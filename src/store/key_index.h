/*
 * key_index.h
 *	  Finding a key's records in a segment that has keys_indexed.
 */
#ifndef TOPICS_KEY_INDEX_H
#define TOPICS_KEY_INDEX_H

#include "batch/batch.h"
#include "store/segment_scan.h"

/* What a key row has in its partition column. */
#define KEY_ROW PG_INT32_MIN

/* A look-up inflates a batch for each record, so we keep those of an indexed topic this small. */
#define INDEXED_BATCH_BYTES 4096

/* Offsets that may have a key's records: from its first in a batch, to that batch's end. */
typedef struct KeyRange
{
	int	  partition;
	int64 from;
	int64 end;
} KeyRange;

typedef struct KeyRanges
{
	KeyRange *items;
	int		  count;
	int		  capacity;
} KeyRanges;

/* Call it in the transaction that stores the batch, whose records have been checked. */
extern void key_index_add(OpenSegment open, Partitioner partitioner, int partition,
						  int64 base_offset, const Batch *batch);

/*
 * Adds the ranges for a key's hash, whatever the fate of their batches.  Returns
 * false rather than let them grow beyond "limit".
 */
extern bool key_index_find(SegmentScan *scan, uint32 hash, int limit, KeyRanges *ranges);

/* The limit that keeps them within work_mem. */
extern int key_ranges_in_work_mem(void);

/* Puts them in order of partition and offset, and joins those that overlap or touch. */
extern void key_ranges_sort(KeyRanges *ranges);

/* The index of the first sorted range that ends beyond the offset, perhaps in a later partition. */
extern int key_ranges_search(const KeyRanges *ranges, int partition, int64 offset);

#endif
