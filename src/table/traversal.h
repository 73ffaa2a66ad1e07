/*
 * traversal.h
 *	  Finding a selection's records, partition by partition.
 *
 * A span is a range of one partition's offsets, in one segment, that pruning
 * could not rule out.
 */
#ifndef TOPICS_TRAVERSAL_H
#define TOPICS_TRAVERSAL_H

#include "port/atomics.h"

#include "log/reader.h"
#include "table/selection.h"

typedef struct ScanOrder
{
	bool partitions_descend;
	bool offsets_descend;
} ScanOrder;

/* Totals over all restarts. */
typedef struct TraversalCounts
{
	int64 partitions; /* that had a span */
	int64 batches;
} TraversalCounts;

/* How the current batch's records are handed out. */
typedef enum BatchMode
{
	BATCH_FINISHED,
	BATCH_DECODING,
	BATCH_REVERSED, /* from "stack" */
	BATCH_COUNTING	/* only offsets are wanted, and the batch has no gaps */
} BatchMode;

typedef struct Traversal
{
	Reader			 *reader;
	ScanOrder		  order;
	bool			  offsets_only;
	bool			  estimating; /* the end offset will do for the high watermark */
	pg_atomic_uint32 *claims;	  /* if set, processes share out the partitions */
	TraversalCounts	  counts;

	/* The current span. */
	int	  partition;
	int	  segment;
	int64 from;
	int64 end;

	/* The rest is private. */
	const Selection *selection;
	MemoryContext	 context;
	int64			*watermarks; /* by partition, plus one; 0 until known */
	int64			 next_partition;
	int64			 rest_from; /* what is left of the partition */
	int64			 rest_end;
	bool			 partition_counted;
	bool			 in_span;
	BatchMode		 mode;
	int64			 next_offset;
	int64			 remaining;
	Record			*stack;
	int64			 stack_size;
} Traversal;

/* The caller keeps the snapshot active or registered, and the handle locked. */
extern Traversal *traversal_open(const Topic *topic, Snapshot snapshot);
extern void		  traversal_close(Traversal *traversal);

/* Starts, or starts again.  The selection must last until the next start. */
extern void traversal_start(Traversal *traversal, const Selection *selection);

/* The record is in traversal->partition, and valid until the next call. */
extern bool traversal_next(Traversal *traversal, Record *record);

/* Or by spans, reading no records. */
extern bool traversal_next_span(Traversal *traversal);

/* The partition's high watermark, which stays the same for the traversal's life. */
extern int64 traversal_watermark(Traversal *traversal, int partition);

#endif
