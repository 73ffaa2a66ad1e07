/*
 * deferred.h
 *	  Records of a large result that are read only as the query asks for them.
 */
#ifndef TOPICS_DEFERRED_H
#define TOPICS_DEFERRED_H

#include "read/reader.h"

/* What a row has besides its record, in a form that neighbouring rows can share. */
typedef struct RowTag
{
	int64 words[6];
} RowTag;

typedef struct DeferredRecords DeferredRecords;

/* They will be read with this reader's snapshot.  The current memory context must last. */
extern DeferredRecords *deferred_create(const Reader *source);
extern void deferred_add(DeferredRecords *deferred, int partition, int64 offset, const RowTag *tag);

/* Keeps the record itself, unless it is so large that reading it again costs no more. */
extern void deferred_add_copy(DeferredRecords *deferred, int partition, const Record *record,
							  const RowTag *tag);

/* Call it only when all have been added.  What it returns is valid until the next call. */
extern bool deferred_next(DeferredRecords *deferred, int *partition, Record *record,
						  const RowTag **tag);
extern void deferred_rewind(DeferredRecords *deferred);
extern void deferred_pause(DeferredRecords *deferred); /* see reader_pause */
extern void deferred_end(DeferredRecords *deferred);

#endif
