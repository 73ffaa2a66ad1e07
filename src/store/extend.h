/*
 * extend.h
 *	  Adding pages to a segment many at a time.
 */
#ifndef TOPICS_EXTEND_H
#define TOPICS_EXTEND_H

#include "meta/indexed_table.h"

/*
 * Call it after inserting a large row, with the bytes that are still to come.
 * *known_size starts at 0.  It remembers the table's size over a run of calls.
 */
extern void grow_if_at_end(Relation heap, int more_bytes, BlockNumber *known_size);

/*
 * Inserts a batch's own row.  Short rows are kept together on their pages.  The
 * free space map would put each on a spare page, and leave it too full for a long row.
 */
extern void grow_by_row(IndexedTable table, HeapTuple tuple, Datum *key);

#endif
