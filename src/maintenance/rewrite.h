/*
 * rewrite.h
 *	  Replacing neighbouring settled segments by one copy.
 *
 * A step calls rewrite_begin, rewrite_segment for each input in order, and
 * rewrite_end.  It then closes its reader, and calls rewrite_swap or rewrite_abandon.
 */
#ifndef TOPICS_REWRITE_H
#define TOPICS_REWRITE_H

#include "maintenance/packer.h"
#include "maintenance/sealed_tablespace.h"
#include "maintenance/verdict.h"

typedef struct Rewrite
{
	bool has_tombstones; /* among the records that were copied */

	/* The rest is private. */
	Reader				   *reader;
	int						ninputs;
	int64				   *input_ids;
	Oid					   *input_tablespaces;
	int64					position;
	Segment					segment;
	OpenSegment				open;
	struct PartitionOutput *partitions;
	int64		   earliest; /* the times of the records since the last batch that was stored */
	int64		   latest;
	BatchBuilder   builder;
	bool		   packs;
	Packer		   packer;
	StringInfoData compressed;
	MemoryContext  row_context;
} Rewrite;

/*
 * False, with the task postponed, if a transaction is keeping the lock for the swap.  Each
 * retry would otherwise write a copy and its WAL, only to throw it away.
 */
extern bool rewrite_may_begin(Task *task);

/* The inputs are "count" segments of the reader's layout, in one epoch and with one destination. */
extern void rewrite_begin(Rewrite *rewrite, Reader *reader, int first, int count);

/*
 * Copies the records that the reader shows, but for those that the verdict, if
 * there is one, dooms.  Returns how many it showed.
 */
extern int64 rewrite_segment(Rewrite *rewrite, int segment, const Verdict *verdict);
extern void	 rewrite_end(Rewrite *rewrite);

/* Takes the lock for the swap; NULL, with the task postponed, if it is busy. */
extern Topic *rewrite_lock_topic(Task *task);

/* Returns false, having done nothing, if an input has gone or moved.  A time of 0 is none. */
extern bool rewrite_swap(const Rewrite *rewrite, const Topic *topic, TimestampTz compacted_at,
						 TimestampTz tombstones_since);
extern void rewrite_abandon(const Rewrite *rewrite);

/* The index in the layout of the first of these neighbours, or -1 if they are no longer that. */
extern int find_sealed_segments(const Layout *layout, const int64 *ids, int count);

/* Whether segments with these times may become one, where something expires after "period". */
extern bool expire_together(TimestampTz left, TimestampTz right, int64 period);

#endif
