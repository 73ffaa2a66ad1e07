/*
 * prune.h
 *	  Finding a selection's records, partition by partition.
 *
 * A span is a range of one partition's offsets, in one segment, that pruning
 * could not rule out.
 */
#ifndef TOPICS_PRUNE_H
#define TOPICS_PRUNE_H

#include "nodes/bitmapset.h"
#include "port/atomics.h"

#include "read/reader.h"
#include "store/key_index.h"
#include "table/selection.h"

typedef struct ScanOrder
{
	bool partitions_descend;
	bool offsets_descend;
} ScanOrder;

/* Totals over all restarts. */
typedef struct PruneCounts
{
	int64 partitions; /* that had a span */
	int64 batches;
} PruneCounts;

/* How the current batch's records are handed out. */
typedef enum BatchMode
{
	BATCH_FINISHED,
	BATCH_FORWARD,
	BATCH_REVERSED /* from "stack" */
} BatchMode;

typedef struct PrunedScan
{
	Reader			 *reader;
	ScanOrder		  order;
	bool			  offsets_only;
	bool			  estimating;		/* the end offset will do for the high watermark */
	bool			  wants_few;		/* the caller will stop at a key's first record */
	pg_atomic_uint32 *shared_partition; /* in a parallel scan, the next to be taken */
	PruneCounts		  counts;

	/* The current span. */
	int	  partition;
	int	  segment;
	int64 from;
	int64 end;

	/* The rest is private. */
	const Selection *selection;
	MemoryContext	 context;
	int64			*watermarks;	/* by partition, plus one; 0 until known */
	int				 first_segment; /* the scan keeps to these */
	int				 last_segment;
	Bitmapset		*dropped;	   /* partitions */
	bool			 looked_up;	   /* the next two are those of this start */
	int64			 last_row_end; /* of the span, as the reader has it */
	KeyRanges		 key_ranges;
	Bitmapset		*indexed; /* the segments whose records of the keys are all in those */
	int64			 next_partition;
	int64			 rest_from; /* what is left of the partition */
	int64			 rest_end;
	bool			 partition_counted;
	bool			 in_span;
	BatchMode		 mode;
	int64			 stacked;
	Record			*stack;
	int64			 stack_size;
} PrunedScan;

/* The caller keeps the snapshot active or registered, and the topic table locked. */
extern PrunedScan *pruned_scan_open(const Topic *topic, Snapshot snapshot);
extern void		   pruned_scan_close(PrunedScan *pruned);

/* Starts, or starts again.  The selection must last until the next start. */
extern void pruned_scan_start(PrunedScan *pruned, const Selection *selection);

/* The same for one segment of the layout. */
extern void pruned_scan_start_segment(PrunedScan *pruned, const Selection *selection, int segment);

/* Leaves out the rest of the current partition, in later starts too. */
extern void pruned_scan_drop_partition(PrunedScan *pruned);

/* The record is in pruned->partition, and valid until the next call. */
extern bool pruned_scan_next(PrunedScan *pruned, Record *record);

/* Goes by spans instead, and reads no records. */
extern bool pruned_scan_next_span(PrunedScan *pruned);

/* The partition's high watermark, which stays the same until the scan is closed. */
extern int64 pruned_scan_watermark(PrunedScan *pruned, int partition);

#endif
