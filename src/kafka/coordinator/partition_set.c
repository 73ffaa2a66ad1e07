/*
 * partition_set.c
 *	  Sorted sets of partitions, for the consumer protocol's assignments.
 */
#include "postgres.h"

#include "lib/qunique.h"

#include "kafka/coordinator/partition_set.h"

static int
compare_partitions(const void *left, const void *right)
{
	const SetPartition *a = left;
	const SetPartition *b = right;

	if (a->topic_id != b->topic_id)
		return a->topic_id < b->topic_id ? -1 : 1;
	return (a->index > b->index) - (a->index < b->index);
}

void
set_append(PartitionSet *set, SetPartition partition)
{
	if (set->count >= set->room)
	{
		Size size;

		Assert(set->count == set->room);
		set->room = Max(8, 2 * set->count);
		size = set->room * sizeof(SetPartition);
		set->items = set->items != NULL ? repalloc(set->items, size) : palloc(size);
	}
	set->items[set->count++] = partition;
}

void
set_sort(PartitionSet *set)
{
	if (set->count < 2)
		return;
	qsort(set->items, set->count, sizeof(SetPartition), compare_partitions);
	set->count = (int) qunique(set->items, set->count, sizeof(SetPartition), compare_partitions);
}

/* The position of the first item that is not less. */
static int
lower_bound(PartitionSet set, SetPartition key)
{
	int low = 0;
	int high = set.count;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (compare_partitions(&set.items[middle], &key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const SetPartition *
set_find(PartitionSet set, int32 topic_id, int32 index)
{
	SetPartition key = {topic_id, index};
	int			 at = lower_bound(set, key);

	return at < set.count && compare_partitions(&set.items[at], &key) == 0 ? &set.items[at] : NULL;
}

int
set_find_topic(PartitionSet set, int32 topic_id)
{
	int at = lower_bound(set, (SetPartition){topic_id, PG_INT32_MIN});

	return at < set.count && set.items[at].topic_id == topic_id ? at : -1;
}

int
set_run_length(PartitionSet set, int position)
{
	int end = position;

	while (end < set.count && set.items[end].topic_id == set.items[position].topic_id)
		end++;
	return end - position;
}

static PartitionSet
filter(PartitionSet a, PartitionSet b, bool in_both)
{
	PartitionSet result = {0};

	for (int i = 0; i < a.count; i++)
		if ((set_find(b, a.items[i].topic_id, a.items[i].index) != NULL) == in_both)
			set_append(&result, a.items[i]);
	return result;
}

PartitionSet
set_intersection(PartitionSet a, PartitionSet b)
{
	return filter(a, b, true);
}

PartitionSet
set_difference(PartitionSet a, PartitionSet b)
{
	return filter(a, b, false);
}

bool
sets_are_equal(PartitionSet a, PartitionSet b)
{
	if (a.count != b.count)
		return false;
	for (int i = 0; i < a.count; i++)
		if (compare_partitions(&a.items[i], &b.items[i]) != 0)
			return false;
	return true;
}

Bytes
set_as_bytes(PartitionSet set)
{
	return (Bytes){(const char *) set.items, set.count * (int32) sizeof(SetPartition)};
}

PartitionSet
set_from_bytes(Bytes bytes)
{
	int count = Max(bytes.len, 0) / (int) sizeof(SetPartition);

	return (PartitionSet){(SetPartition *) bytes.data, count, count};
}
