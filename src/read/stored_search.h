/*
 * stored_search.h
 *	  Finding a key's records in a topic's segments, whether or not a reader gets them.
 */
#ifndef TOPICS_STORED_SEARCH_H
#define TOPICS_STORED_SEARCH_H

#include "read/reader.h"

typedef void (*StoredRecordVisitor)(int partition, const Record *record, void *context);

/*
 * Visits each record that has the key, or all if the key is null, and that is
 * stored by a transaction that the reader's snapshot sees, or by our own.  That
 * includes those that are erased, below the start offsets, behind an undecided
 * row, or in a Kafka transaction that has not committed.
 */
extern void stored_search(Reader *reader, Bytes key, StoredRecordVisitor visit, void *context);

#endif
