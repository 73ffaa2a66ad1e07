/*
 * repeats.c
 *	  Finding what a request names more than once.
 */
#include "postgres.h"

#include "kafka/topics/repeats.h"

static int
compare_in_order(const void *a, const void *b, void *compare)
{
	const char *left = *(const char *const *) a;
	const char *right = *(const char *const *) b;
	int			order = (*(ItemComparer *) compare)(left, right);

	return order != 0 ? order : (left > right) - (left < right);
}

Repeat *
find_repeats(const void *items, int count, Size size, ItemComparer compare)
{
	const char	*first = items;
	Repeat		*repeats = palloc0(Max(count, 0) * sizeof(Repeat));
	const char **sorted = palloc(Max(count, 0) * sizeof(char *));

	for (int i = 0; i < count; i++)
		sorted[i] = first + i * size;
	qsort_arg(sorted, Max(count, 0), sizeof(char *), compare_in_order, &compare);
	for (int i = count - 1; i > 0; i--)
	{
		if (compare(sorted[i - 1], sorted[i]) != 0)
			continue;
		repeats[(sorted[i] - first) / size] = LATER_OF_SEVERAL;
		repeats[(sorted[i - 1] - first) / size] = FIRST_OF_SEVERAL;
	}
	pfree(sorted);
	return repeats;
}

int
compare_leading_names(const void *a, const void *b)
{
	return strcmp(*(const char *const *) a, *(const char *const *) b);
}
