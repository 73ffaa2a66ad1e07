/*
 * extend.h
 *	  Adding pages to a segment many at a time.
 */
#ifndef TOPICS_EXTEND_H
#define TOPICS_EXTEND_H

#include "meta/indexed_table.h"

/*
 * Call it after inserting a large row, with the bytes that are still to come.
 * *known_size starts at 0, and saves looking at the file for each of a run of rows.
 */
extern void grow_if_at_end(Relation heap, int more_bytes, BlockNumber *known_size);

/*
 * Inserts a batch's own row.  Short rows are kept together: the free space map
 * would offer each a spare page, which a long row could then not share.
 */
extern void grow_by_row(IndexedTable table, HeapTuple tuple, Datum *key);

#endif
