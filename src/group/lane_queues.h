/*
 * lane_queues.h
 *	  Records that a backend has read ahead, in one queue for each lane.
 */
#ifndef TOPICS_LANE_QUEUES_H
#define TOPICS_LANE_QUEUES_H

#include "lib/ilist.h"

#include "batch/flat_record.h"
#include "group/cache.h"
#include "read/reader.h"

/* The largest piece of memory that the allocator keeps for reuse. */
#define MAX_QUEUE_BLOCK 8192

typedef struct QueueBlock
{
	struct QueueBlock *next;
	int64			   end_offset; /* one past its last record */
	int				   size;	   /* with this header */
	int				   used;	   /* of "records" */
	char			   records[FLEXIBLE_ARRAY_MEMBER];
} QueueBlock;

/* It has every record with from <= offset < to that its lane may still want. */
typedef struct LaneQueue
{
	int64		from;
	int64		to;
	QueueBlock *first;
	QueueBlock *last;
	int			room; /* in the last block */
	int64		bytes;
	int64		used_at; /* the turn in which it was begun, or last taken from */
} LaneQueue;

/* What decides the records that a reader finds. */
typedef struct LogView
{
	uint64		  layout;  /* a hash of the segments and erasures */
	TransactionId xmax;	   /* of the snapshot */
	int			  running; /* transactions that the snapshot lists */
} LogView;

typedef struct PartitionQueues
{
	int64 bytes;
	int64 turns; /* how often one of its lanes has been read */

	/* These are private. */
	LogView				  view;
	MemoryContext		  blocks;
	dlist_node			  by_use;
	bool				  counted;	 /* against the backend's limit */
	int64				  allocated; /* what they count for, with the blocks that are free */
	MemoryContextCallback on_delete;

	int		  nlanes;
	LaneQueue lanes[FLEXIBLE_ARRAY_MEMBER];
} PartitionQueues;

extern LogView log_view(const Reader *reader);

/* How many bytes each partition's queues should hold, if so many partitions are being read. */
extern int64 queues_share(int partitions);

/* They are emptied first if they could differ from what a reader with that view would find. */
extern PartitionQueues *queues_open(GroupCache *cache, int partition, int lanes, LogView view);

/* After using them.  If they are empty, this gives their memory back. */
extern void queues_close(PartitionQueues *queues);

/* For a partition in which the caller has nothing left to read. */
extern void queues_forget(GroupCache *cache, int partition);

/* Empties the queue, which then knows of no offset but that one. */
extern void queue_restart(PartitionQueues *queues, LaneQueue *queue, int64 offset);

/* Frees the blocks that lie wholly below the offset. */
extern void queue_trim(PartitionQueues *queues, LaneQueue *queue, int64 offset);

/* Adds a block of about the usual size, or larger if the record needs that. */
extern void queue_grow(PartitionQueues *queues, LaneQueue *queue, int usual, int record_size);

static inline void
queue_add(LaneQueue *queue, const Record *record, int size)
{
	QueueBlock *block = queue->last;

	Assert(size <= queue->room && record->offset >= queue->to);
	flat_record_put(block->records + block->used, record);
	block->used += size;
	queue->room -= size;
	queue->to = block->end_offset = record->offset + 1;

	/* The processor does not foresee writes that go to hundreds of queues in turn. */
	for (int ahead = 64; ahead <= 192; ahead += 64)
		__builtin_prefetch(block->records + block->used + ahead, 1);
}

#endif
