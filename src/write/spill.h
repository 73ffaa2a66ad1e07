/*
 * spill.h
 *	  The temporary file for a topic's buffered records.
 *
 * It holds batches, so it is small and the commit has little left to do.  It
 * is made of sections, each standing for a stretch of the buffer's stream.
 */
#ifndef TOPICS_SPILL_H
#define TOPICS_SPILL_H

#include "write/batcher.h"

typedef struct Spill Spill;

/* It lasts until spill_close, or until the transaction aborts. */
extern Spill *spill_create(void);
extern void	  spill_close(Spill *spill);

/* A visitor whose context is the spill. */
extern void spill_add_batch(const FinishedBatch *finished, void *context);

/* Ends a section, whose batches hold the stream's records up to this position. */
extern void spill_end_section(Spill *spill, int64 position);

/* For these two, the position must be 0 or the end of a section. */
extern void spill_truncate(Spill *spill, int64 position);
extern void spill_visit(Spill *spill, int64 position, RecordVisitor records, BatchVisitor batches,
						void *context);

#endif
