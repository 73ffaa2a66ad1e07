/*
 * repeats.h
 *	  Finding what a request names more than once.
 */
#ifndef TOPICS_KAFKA_REPEATS_H
#define TOPICS_KAFKA_REPEATS_H

typedef enum Repeat
{
	ONLY_ONE,
	FIRST_OF_SEVERAL,
	LATER_OF_SEVERAL
} Repeat;

typedef int (*ItemComparer)(const void *a, const void *b);

/* Returns an element for each item, and leaves their order alone. */
extern Repeat *find_repeats(const void *items, int count, Size size, ItemComparer compare);

/* For structs whose first field is a string that is not null. */
extern int compare_leading_names(const void *a, const void *b);

#endif
