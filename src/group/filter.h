/*
 * filter.h
 *	  A group's filter: a jsonpath predicate that picks the records it gets.
 */
#ifndef TOPICS_FILTER_H
#define TOPICS_FILTER_H

#include "batch/batch.h"

typedef struct RecordFilter RecordFilter;

/* Raises 22023 unless the text is a predicate that a record could pass. */
extern void filter_check(const char *source);

/* Lives in the current memory context.  It is not parsed until its first record. */
extern RecordFilter *filter_create(const char *source);

/* The record must have its key, value and headers, and not just its offset. */
extern bool filter_passes(RecordFilter *filter, const Record *record);

#endif
