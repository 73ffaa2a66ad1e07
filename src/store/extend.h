/*
 * extend.h
 *	  Finding pages for a segment's large rows, and adding them many at a time.
 */
#ifndef TOPICS_EXTEND_H
#define TOPICS_EXTEND_H

#include "meta/indexed_table.h"

/* For a process that stores a stream of large batches, which would empty shared buffers. */
extern void write_chunks_through_ring(void);

/* The largest row that fits the page where this backend last inserted. */
extern int room_in_target_page(Relation heap);

/* Inserts into that page or, if the caller knows it to be full, into the next that has room. */
extern void insert_chunk_row(IndexedTable table, HeapTuple tuple, Datum *key, bool fits_target);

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
