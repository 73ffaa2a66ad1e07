/*
 * selection.c
 *	  Combining the conditions' values into sets of partitions, offsets, times and keys.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "table/selection.h"

static int
compare_int64(const void *a, const void *b)
{
	int64 left = *(const int64 *) a;
	int64 right = *(const int64 *) b;

	return (left > right) - (left < right);
}

bool
intset_round(const IntSet *set, int64 *value, bool down)
{
	int64 nearest = down ? Min(*value, set->max) : Max(*value, set->min);

	if (set->members != NULL)
	{
		int low = 0;
		int high = set->nmembers;

		/* Find the first member above "nearest" if rounding down, else the first not below it. */
		while (low < high)
		{
			int middle = low + (high - low) / 2;

			if (set->members[middle] < nearest || (down && set->members[middle] == nearest))
				low = middle + 1;
			else
				high = middle;
		}
		if (low == (down ? 0 : set->nmembers))
			return false;
		nearest = set->members[down ? low - 1 : low];
	}
	*value = nearest;
	return set->min <= nearest && nearest <= set->max;
}

static void
intset_clamp(IntSet *set, int64 min, int64 max)
{
	set->min = Max(set->min, min);
	set->max = Min(set->max, max);
}

static void
intset_clear(IntSet *set)
{
	intset_clamp(set, 1, 0);
}

/* The whole numbers on either side of a value; they differ for a fraction of a millisecond. */
typedef struct Neighbours
{
	int64 below;
	int64 above;
} Neighbours;

static Neighbours
neighbours_of(Datum value, Oid type)
{
	TimestampTz ts;
	int			overflow = 0;

	switch (type)
	{
		case INT2OID:
			return (Neighbours){DatumGetInt16(value), DatumGetInt16(value)};
		case INT4OID:
			return (Neighbours){DatumGetInt32(value), DatumGetInt32(value)};
		case INT8OID:
			return (Neighbours){DatumGetInt64(value), DatumGetInt64(value)};
		case DATEOID:
			ts = date2timestamptz_opt_overflow(DatumGetDateADT(value), &overflow);
			break;
		case TIMESTAMPOID:
			ts = timestamp2timestamptz_opt_overflow(DatumGetTimestamp(value), &overflow);
			break;
		default:
			ts = DatumGetTimestampTz(value);
			break;
	}

	/* A value that is out of range lies between the finite times and an infinity. */
	if (overflow > 0)
		return (Neighbours){INFINITY_MILLIS - 1, INFINITY_MILLIS};
	if (overflow < 0)
		return (Neighbours){MINUS_INFINITY_MILLIS, MINUS_INFINITY_MILLIS + 1};
	return (Neighbours){clamp_millis(timestamp_to_millis(ts)),
						clamp_millis(timestamp_to_millis_up(ts))};
}

static void
intset_compare(IntSet *set, StrategyNumber strategy, Neighbours value)
{
	switch (strategy)
	{
		case BTLessStrategyNumber:
			if (value.above == PG_INT64_MIN)
				intset_clear(set);
			else
				intset_clamp(set, PG_INT64_MIN, value.above - 1);
			break;
		case BTLessEqualStrategyNumber:
			intset_clamp(set, PG_INT64_MIN, value.below);
			break;
		case BTEqualStrategyNumber:
			intset_clamp(set, value.above, value.below);
			break;
		case BTGreaterEqualStrategyNumber:
			intset_clamp(set, value.above, PG_INT64_MAX);
			break;
		default:
			if (value.below == PG_INT64_MAX)
				intset_clear(set);
			else
				intset_clamp(set, value.below + 1, PG_INT64_MAX);
			break;
	}
}

static void
intset_keep(IntSet *set, const Datum *values, int count, Oid type)
{
	int64 *members = palloc(sizeof(int64) * count);
	int	   kept = 0;

	for (int i = 0; i < count; i++)
	{
		Neighbours value = neighbours_of(values[i], type);

		if (value.below == value.above && intset_contains(set, value.below))
			members[kept++] = value.below;
	}
	if (kept == 0)
	{
		intset_clear(set);
		return;
	}
	qsort(members, kept, sizeof(int64), compare_int64);
	*set = (IntSet){members[0], members[kept - 1], members, kept};
}

static inline int
compare_bytes(Bytes left, Bytes right)
{
	return left.len != right.len ? left.len - right.len : memcmp(left.data, right.data, left.len);
}

static int
compare_keys(const void *a, const void *b)
{
	return compare_bytes(((const SelectedKey *) a)->bytes, ((const SelectedKey *) b)->bytes);
}

bool
selection_has_key(const Selection *selection, Bytes key)
{
	SelectedKey wanted = {.bytes = key};

	if (selection->nkeys == 1)
		return compare_bytes(key, selection->keys[0].bytes) == 0;
	return bsearch(&wanted, selection->keys, selection->nkeys, sizeof(SelectedKey), compare_keys) !=
		   NULL;
}

static void
keep_keys(Selection *selection, const Datum *values, int count, Oid type)
{
	Partitioner	 partitioner = (Partitioner) selection->topic->config.partitioner;
	bool		 convert = type == TEXTOID && GetDatabaseEncoding() != PG_SQL_ASCII;
	SelectedKey *keys = palloc(sizeof(SelectedKey) * count);
	int			 kept = 0;

	for (int i = 0; i < count; i++)
	{
		Datum copy = PointerGetDatum(PG_DETOAST_DATUM_COPY(values[i]));
		Bytes key = convert ? bytes_from_text(copy) : bytes_from_bytea(copy);

		if (!selection->by_key || selection_has_key(selection, key))
			keys[kept++] = (SelectedKey){key, partitioner_hash(partitioner, key.data, key.len)};
	}
	qsort(keys, kept, sizeof(SelectedKey), compare_keys);
	selection->by_key = true;
	selection->keys = keys;
	selection->nkeys = kept;
}

/* Leaves out nulls, which match nothing. */
static int
array_elements(Datum value, Datum **elements)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	int16	   length;
	bool	   by_value;
	char	   alignment;
	bool	  *nulls;
	int		   count;
	int		   kept = 0;

	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment, elements, &nulls,
					  &count);
	for (int i = 0; i < count; i++)
	{
		if (!nulls[i])
			(*elements)[kept++] = (*elements)[i];
	}
	return kept;
}

void
selection_init(Selection *selection, const Topic *topic)
{
	*selection = (Selection){
		.topic = topic,
		.partitions = {.min = 0, .max = MAX_PARTITIONS - 1},
		.offsets = {.min = 0, .max = PG_INT64_MAX - 1},
		.times = {.min = MINUS_INFINITY_MILLIS, .max = INFINITY_MILLIS},
	};
}

void
selection_init_key(Selection *selection, const Topic *topic, Bytes key)
{
	selection_init(selection, topic);
	selection->by_key = true;
	selection->nkeys = 1;
	selection->keys = palloc(sizeof(SelectedKey));
	*selection->keys = (SelectedKey){
		key, partitioner_hash((Partitioner) topic->config.partitioner, key.data, key.len)};
}

void
selection_restrict(Selection *selection, const Condition *condition, Datum value, bool isnull)
{
	Datum  *values = &value;
	int		count;
	IntSet *set;

	if (isnull)
	{
		intset_clear(&selection->partitions);
		return;
	}
	count = condition->is_array ? array_elements(value, &values) : 1;

	switch (condition->column)
	{
		case COLUMN_KEY:
			keep_keys(selection, values, count, condition->type);
			return;
		case COLUMN_PARTITION:
			set = &selection->partitions;
			break;
		case COLUMN_OFFSET:
			set = &selection->offsets;
			break;
		default:
			set = &selection->times;
			selection->by_time = true;
			break;
	}
	if (condition->is_array)
		intset_keep(set, values, count, condition->type);
	else
		intset_compare(set, condition->strategy, neighbours_of(value, condition->type));
}

bool
selection_is_empty(const Selection *selection)
{
	return selection->partitions.min > selection->partitions.max ||
		   selection->offsets.min > selection->offsets.max ||
		   selection->times.min > selection->times.max ||
		   (selection->by_key && selection->nkeys == 0);
}

bool
selection_hashes_to(const Selection *selection, int partition, int partitions)
{
	for (int i = 0; i < selection->nkeys; i++)
	{
		if (selection->keys[i].hash % (uint32) partitions == (uint32) partition)
			return true;
	}
	return false;
}
