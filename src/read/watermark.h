/*
 * watermark.h
 *	  Finding a partition's high watermark.
 *
 * Each of these answers for the reader's snapshot, and ends its current range.
 */
#ifndef TOPICS_WATERMARK_H
#define TOPICS_WATERMARK_H

#include "read/reader_state.h"

/*
 * One past the last committed record before the first undecided row.  Sets
 * reader->blocker to that row's transaction.
 */
extern int64 high_watermark(Reader *reader, int partition);

/* The same, looking only at the rows that end below an offset. */
extern int64 high_watermark_below(Reader *reader, int partition, int64 below);

/*
 * The same for a writer, whose own rows do not hold it back.  "guess" is where
 * the row with the last saved watermark probably ends.  Returns NO_WATERMARK rather
 * than wait for a lock.
 */
extern int64 watermark_for_writer(Reader *reader, int partition, int64 guess);

#endif
