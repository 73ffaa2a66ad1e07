/*
 * key_index.c
 *	  The rows of a segment that lead from a key's hash to its records.
 *
 * They are in the segment's own table and index, so they share the fate of their
 * batch, and whatever copies, replays or drops a segment does the same to them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "batch/records.h"
#include "store/key_index.h"

/* What the columns of a key row stand for. */
#define KEY_COLUMN_HASH	 SEGMENT_COLUMN_LAST_OFFSET /* with the partition in its low bits */
#define KEY_COLUMN_FIRST SEGMENT_COLUMN_MAX_TIMESTAMP
#define KEY_COLUMN_REST	 SEGMENT_COLUMN_LATENESS /* how many offsets follow in the batch */

#define PARTITION_BITS 16
#define PARTITION_MASK ((1 << PARTITION_BITS) - 1)

StaticAssertDecl(MAX_PARTITIONS <= PARTITION_MASK, "a key row must have room for its partition");

static inline int64
hash_column(uint32 hash, int partition)
{
	return (int64) hash << PARTITION_BITS | partition;
}

static void
insert_key_row(OpenSegment open, uint32 hash, int partition, int64 first, int32 rest)
{
	Datum	  values[SEGMENT_COLUMNS] = {[SEGMENT_COLUMN_PARTITION] = Int32GetDatum(KEY_ROW),
										 [KEY_COLUMN_HASH] =
											 Int64GetDatum(hash_column(hash, partition)),
										 [KEY_COLUMN_FIRST] = Int64GetDatum(first),
										 [KEY_COLUMN_REST] = Int32GetDatum(rest)};
	bool	  nulls[SEGMENT_COLUMNS] = {[SEGMENT_COLUMN_WATERMARK] = true,
										[SEGMENT_COLUMN_STRAYS] = true,
										[SEGMENT_COLUMN_BATCH] = true};
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(open.heap), values, nulls);

	indexed_insert(open, tuple, values);
	heap_freetuple(tuple);
}

/* An entry is a key's hash in the high half, and its record's place in the batch in the low. */
#define ST_SORT			 sort_entries
#define ST_ELEMENT_TYPE	 uint64
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_SCOPE		 static
#define ST_DEFINE
#include "lib/sort_template.h"

void
key_index_add(OpenSegment open, Partitioner partitioner, int partition, int64 base_offset,
			  const Batch *batch)
{
	uint64		  *entries = palloc(sizeof(uint64) * batch->count);
	int			   count = 0;
	StringInfoData inflated;
	BatchDecoder   decoder;
	Record		   record;

	initStringInfo(&inflated);
	batch_decoder_open(&decoder, batch, 0, &inflated);
	while (batch_decoder_next(&decoder, &record))
	{
		if (!bytes_is_null(record.key))
			entries[count++] =
				(uint64) partitioner_hash(partitioner, record.key.data, record.key.len) << 32 |
				(uint64) record.offset;
	}
	if (decoder.error != NULL)
		elog(ERROR, "could not index the keys of a batch: %s", decoder.error);

	sort_entries(entries, count);
	for (int i = 0; i < count; i++)
	{
		uint32 hash = (uint32) (entries[i] >> 32);
		int32  delta = (int32) (entries[i] & PG_INT32_MAX);

		CHECK_FOR_INTERRUPTS();
		if (i == 0 || entries[i - 1] >> 32 != hash)
			insert_key_row(open, hash, partition, base_offset + delta,
						   batch->last_offset_delta - delta);
	}
	pfree(inflated.data);
	pfree(entries);
}

bool
key_index_find(SegmentScan *scan, uint32 hash, int limit, KeyRanges *ranges)
{
	segment_scan_range(scan, KEY_ROW, hash_column(hash, 0), hash_column(hash, PARTITION_MASK),
					   ForwardScanDirection);
	while (segment_scan_next(scan))
	{
		const Datum *values = scan->slot->tts_values;
		int64		 first = DatumGetInt64(values[KEY_COLUMN_FIRST]);

		if (ranges->count >= limit)
			return false;
		if (ranges->count == ranges->capacity)
		{
			ranges->capacity = Max(32, ranges->capacity * 2);
			ranges->items = ranges->items == NULL
								? palloc(sizeof(KeyRange) * ranges->capacity)
								: repalloc_huge(ranges->items, sizeof(KeyRange) * ranges->capacity);
		}
		ranges->items[ranges->count++] =
			(KeyRange){(int) (DatumGetInt64(values[KEY_COLUMN_HASH]) & PARTITION_MASK), first,
					   first + DatumGetInt32(values[KEY_COLUMN_REST]) + 1};
	}
	return true;
}

int
key_ranges_in_work_mem(void)
{
	return (int) Min((int64) work_mem * 1024 / (int64) sizeof(KeyRange), PG_INT32_MAX / 2);
}

static int
compare_ranges(const void *a, const void *b)
{
	const KeyRange *left = a;
	const KeyRange *right = b;

	if (left->partition != right->partition)
		return left->partition - right->partition;
	return (left->from > right->from) - (left->from < right->from);
}

void
key_ranges_sort(KeyRanges *ranges)
{
	KeyRange *last = ranges->items;

	if (ranges->count < 2)
		return;
	qsort(ranges->items, ranges->count, sizeof(KeyRange), compare_ranges);
	for (const KeyRange *next = last + 1; next < ranges->items + ranges->count; next++)
	{
		if (next->partition == last->partition && next->from <= last->end)
			last->end = Max(last->end, next->end);
		else
			*++last = *next;
	}
	ranges->count = (int) (last - ranges->items) + 1;
}

int
key_ranges_search(const KeyRanges *ranges, int partition, int64 offset)
{
	int low = 0;
	int high = ranges->count;

	while (low < high)
	{
		int				middle = low + (high - low) / 2;
		const KeyRange *range = &ranges->items[middle];

		if (range->partition < partition || (range->partition == partition && range->end <= offset))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
