/*
 * done_ranges.c
 *	  Lanes, and the records past a position that are already done.
 */
#include "postgres.h"

#include "utils/array.h"

#include "group/done_ranges.h"
#include "meta/tables.h"
#include "partitioner/partitioner.h"

#define RANGE_FIELDS ((int) (sizeof(DoneRange) / sizeof(int64)))

/*
 * Stored positions depend on this, so it must never change.  Mixing the hash again and
 * taking its high bits makes the lane independent of the partition.
 */
int
record_lane(const Record *record, int lanes)
{
	uint32 hash;

	if (lanes == 1)
		return 0;
	if (bytes_is_null(record->key))
		return (int) (record->offset % lanes);
	hash = (uint32) murmur2(record->key.data, record->key.len) * 0x9E3779B9U;
	return (int) (((uint64) hash * lanes) >> 32);
}

static int
compare_ranges(const void *a, const void *b)
{
	const DoneRange *left = a;
	const DoneRange *right = b;

	if (left->lanes != right->lanes)
		return left->lanes < right->lanes ? -1 : 1;
	if (left->lane != right->lane)
		return left->lane < right->lane ? -1 : 1;
	return (left->from > right->from) - (left->from < right->from);
}

void
ranges_add(DoneRanges *done, DoneRange range)
{
	Assert(range.lane < range.lanes && range.from <= range.end);
	if (done->count == done->capacity)
	{
		done->capacity = Max(4, done->capacity * 2);
		done->items = done->items == NULL
						  ? palloc(sizeof(DoneRange) * done->capacity)
						  : repalloc(done->items, sizeof(DoneRange) * done->capacity);
	}
	done->items[done->count++] = range;
}

/* How many ranges sort at or before the given one. */
static int
count_up_to(const DoneRanges *done, DoneRange key)
{
	int low = 0;
	int high = done->count;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (compare_ranges(&done->items[middle], &key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool
ranges_include(const DoneRanges *done, DoneRange range)
{
	int				 count = count_up_to(done, range);
	const DoneRange *last = count > 0 ? &done->items[count - 1] : NULL;

	return last != NULL && last->lanes == range.lanes && last->lane == range.lane &&
		   range.end <= last->end;
}

bool
ranges_cover(const DoneRanges *done, int lanes, int lane, int64 offset)
{
	return ranges_include(done, (DoneRange){lanes, lane, offset, offset + 1});
}

/* Ranges sort by their number of lanes first, and each such number needs one search. */
bool
ranges_contain(const DoneRanges *done, const Record *record)
{
	for (int i = 0; i < done->count;)
	{
		int lanes = (int) done->items[i].lanes;

		if (ranges_cover(done, lanes, record_lane(record, lanes), record->offset))
			return true;
		i = count_up_to(done, (DoneRange){lanes, PG_INT64_MAX, 0, 0});
	}
	return false;
}

void
ranges_merge(DoneRanges *done)
{
	int kept = 0;

	if (done->count < 2)
		return;
	qsort(done->items, done->count, sizeof(DoneRange), compare_ranges);
	for (int i = 0; i < done->count; i++)
	{
		DoneRange  range = done->items[i];
		DoneRange *last = kept > 0 ? &done->items[kept - 1] : NULL;

		if (last != NULL && last->lanes == range.lanes && last->lane == range.lane &&
			range.from <= last->end)
			last->end = Max(last->end, range.end);
		else
			done->items[kept++] = range;
	}
	done->count = kept;
}

int64
ranges_advance(DoneRanges *done, int lanes, int lane, int64 next_offset)
{
	int kept = 0;

	ranges_merge(done);
	for (int i = 0; i < done->count; i++)
	{
		DoneRange *range = &done->items[i];

		/* A range from a time with only one lane covers the records of every lane. */
		if ((range->lanes == 1 || (range->lanes == lanes && range->lane == lane)) &&
			range->from <= next_offset)
			next_offset = Max(next_offset, range->end);
	}

	for (int i = 0; i < done->count; i++)
	{
		if (done->items[i].end > next_offset)
			done->items[kept++] = done->items[i];
	}
	done->count = kept;
	return next_offset;
}

Datum
ranges_to_datum(const DoneRanges *done)
{
	return int64_array((const int64 *) done->items, done->count * RANGE_FIELDS);
}

DoneRanges
ranges_from_datum(Datum array)
{
	Datum	   values = PointerGetDatum(DatumGetArrayTypeP(array));
	int		   count = array_count(values) / RANGE_FIELDS;
	DoneRanges done = {(DoneRange *) int64_array_values(values, count * RANGE_FIELDS), count,
					   count};

	for (int i = 0; i < count; i++)
	{
		if (done.items[i].lanes < 1 || done.items[i].lanes > PG_INT32_MAX ||
			(i > 0 && compare_ranges(&done.items[i - 1], &done.items[i]) > 0))
			ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
							errmsg("a group's position has a malformed list of finished records"),
							errhint("Drop the group, and create it again.")));
	}
	return done;
}
