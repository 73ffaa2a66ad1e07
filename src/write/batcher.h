/*
 * batcher.h
 *	  Sorting a topic's records into one batch after another per partition.
 */
#ifndef TOPICS_BATCHER_H
#define TOPICS_BATCHER_H

#include "write/writer.h"

typedef struct BufferedRecord
{
	Record record; /* without an offset */
	int	   partition;
	bool   stray; /* its key hashes, or may hash, to another partition */
} BufferedRecord;

typedef void (*RecordVisitor)(const BufferedRecord *buffered, void *context);
typedef void (*BatchVisitor)(const FinishedBatch *finished, void *context);

typedef struct Batcher Batcher;

/* It allocates in the current memory context, and frees nothing at the end. */
extern Batcher *batcher_create(const Topic *topic, BatchVisitor output, void *context);

/* These two are visitors whose context is the batcher. */
extern void batcher_add_record(const BufferedRecord *buffered, void *context);
extern void batcher_add_batch(const FinishedBatch *finished, void *context);

/* Puts out the unfinished batches.  If they will be merged later, do not compress them. */
extern void batcher_finish(Batcher *batcher, bool compress);

#endif
