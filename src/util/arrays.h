/*
 * arrays.h
 *	  Between bigint[] and arrays in C.
 */
#ifndef TOPICS_ARRAYS_H
#define TOPICS_ARRAYS_H

extern Datum int64_array(const int64 *values, int count);

/* A copy of a bigint[] with exactly "count" elements, padded with zeros. */
extern int64 *int64_array_values(Datum array, int count);
extern int	  array_count(Datum array);

#endif
