/*
 * lane_queues.c
 *	  Records that a backend has read ahead, in one queue for each lane.
 *
 * The queues are part of the group's cache, so a new generation or a rollback
 * discards them.  They are only ever a copy of the log: emptying one is always
 * right, and costs a second reading.
 */
#include "postgres.h"

#include "access/transam.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "group/lane_queues.h"

/* In units of work_mem: what one scan's partitions share, and what all groups may keep. */
#define SCAN_SHARES	   4
#define BACKEND_SHARES 8

/* A larger share gains nothing, as writing positions then takes no time to speak of. */
#define MAX_SHARE (32 * 1024 * 1024)

#define BLOCK_HEADER_BYTES ((int) offsetof(QueueBlock, records))

static dlist_head all_queues = DLIST_STATIC_INIT(all_queues); /* the least recently used first */
static int64	  all_bytes;

int64
queues_share(int partitions)
{
	return Min((int64) work_mem * 1024, MAX_SHARE) * SCAN_SHARES / Max(partitions, SCAN_SHARES);
}

LogView
log_view(const Reader *reader)
{
	const Layout *layout = reader->layout;
	Snapshot	  snapshot = reader->snapshot;
	LogView		  view = {layout->erasures, snapshot->xmax,
					  snapshot->takenDuringRecovery ? snapshot->subxcnt : (int) snapshot->xcnt};

	for (int i = 0; i < layout->nsegments; i++)
		view.layout =
			hash_combine64(view.layout, hash_bytes_uint32_extended(layout->segments[i].id, 0));
	return view;
}

/*
 * A cursor's or an imported snapshot can be older than one that we have read with.  Of two
 * snapshots with one xmax, the later has fewer transactions still running.
 */
static bool
view_includes(LogView view, LogView earlier)
{
	return view.layout == earlier.layout &&
		   (view.xmax == earlier.xmax ? view.running <= earlier.running
									  : TransactionIdFollows(view.xmax, earlier.xmax));
}

static void
count_bytes(PartitionQueues *queues, LaneQueue *queue, int64 bytes)
{
	queue->bytes += bytes;
	queues->bytes += bytes;
}

static void
empty_queues(PartitionQueues *queues)
{
	queues->bytes = 0;
	memset(queues->lanes, 0, sizeof(LaneQueue) * queues->nlanes);
	queues_close(queues);
}

static void
stop_counting(void *argument)
{
	PartitionQueues *queues = argument;

	all_bytes -= queues->allocated;
	dlist_delete(&queues->by_use);
}

static QueueBlock *
append_block(PartitionQueues *queues, LaneQueue *queue, int size)
{
	QueueBlock *block = MemoryContextAlloc(queues->blocks, size);

	block->next = NULL;
	block->end_offset = queue->to;
	block->size = size;
	block->used = 0;
	if (queue->last != NULL)
		queue->last->next = block;
	else
		queue->first = block;
	queue->last = block;
	queue->room = size - BLOCK_HEADER_BYTES;
	count_bytes(queues, queue, size);
	return block;
}

static void
copy_queues(PartitionQueues *copy, const PartitionQueues *queues)
{
	copy->view = queues->view;
	copy->turns = queues->turns;
	for (int lane = 0; lane < queues->nlanes; lane++)
	{
		const LaneQueue *queue = &queues->lanes[lane];

		copy->lanes[lane] =
			(LaneQueue){.from = queue->from, .to = queue->to, .used_at = queue->used_at};
		for (const QueueBlock *block = queue->first; block != NULL; block = block->next)
			memcpy(&append_block(copy, &copy->lanes[lane], block->size)->end_offset,
				   &block->end_offset,
				   BLOCK_HEADER_BYTES - offsetof(QueueBlock, end_offset) + block->used);
		copy->lanes[lane].room = queue->room;
	}
}

static PartitionQueues *
find_queues(const GroupCache *cache, int partition)
{
	return cache != NULL && partition < list_length(cache->queues)
			   ? list_nth(cache->queues, partition)
			   : NULL;
}

static PartitionQueues *
create_queues(GroupCache *cache, int partition, int lanes)
{
	MemoryContext	 caller = MemoryContextSwitchTo(cache->context);
	PartitionQueues *queues = palloc0(offsetof(PartitionQueues, lanes) + sizeof(LaneQueue) * lanes);
	PartitionQueues *original = find_queues(cache->original, partition);

	queues->nlanes = lanes;
	queues->blocks = AllocSetContextCreate(cache->context, "pg_topics lane queues", 0,
										   ALLOCSET_SMALL_INITSIZE, 32 * MAX_QUEUE_BLOCK);
	while (list_length(cache->queues) <= partition)
		cache->queues = lappend(cache->queues, NULL);
	MemoryContextSwitchTo(caller);

	if (original != NULL && original->nlanes == lanes)
		copy_queues(queues, original);
	if (!cache->is_copy)
	{
		queues->counted = true;
		queues->on_delete = (MemoryContextCallback){stop_counting, queues};
		dlist_push_tail(&all_queues, &queues->by_use);
		MemoryContextRegisterResetCallback(cache->context, &queues->on_delete);
	}
	lfirst(list_nth_cell(cache->queues, partition)) = queues;
	return queues;
}

static void
make_room(PartitionQueues *wanted)
{
	dlist_iter iterator;

	dlist_move_tail(&all_queues, &wanted->by_use);
	dlist_foreach (iterator, &all_queues)
	{
		PartitionQueues *queues = dlist_container(PartitionQueues, by_use, iterator.cur);

		if (queues == wanted || all_bytes <= BACKEND_SHARES * queues_share(1))
			break;
		if (queues->bytes > 0)
			empty_queues(queues);
	}
}

PartitionQueues *
queues_open(GroupCache *cache, int partition, int lanes, LogView view)
{
	PartitionQueues *queues = find_queues(cache, partition);

	if (queues == NULL)
		queues = create_queues(cache, partition, lanes);
	Assert(queues->nlanes == lanes);
	if (!view_includes(view, queues->view))
		empty_queues(queues);
	queues->view = view;
	if (queues->counted)
		make_room(queues);
	return queues;
}

void
queues_close(PartitionQueues *queues)
{
	if (queues->bytes == 0)
		MemoryContextReset(queues->blocks);
	if (!queues->counted)
		return;
	all_bytes -= queues->allocated;
	queues->allocated =
		queues->bytes > 0 ? (int64) MemoryContextMemAllocated(queues->blocks, false) : 0;
	all_bytes += queues->allocated;
}

void
queues_forget(GroupCache *cache, int partition)
{
	PartitionQueues *queues = find_queues(cache, partition);

	if (queues != NULL && queues->bytes > 0)
		empty_queues(queues);
}

void
queue_trim(PartitionQueues *queues, LaneQueue *queue, int64 offset)
{
	QueueBlock *block;

	while ((block = queue->first) != NULL && block->end_offset <= offset)
	{
		queue->first = block->next;
		count_bytes(queues, queue, -block->size);
		pfree(block);
	}
	if (queue->first == NULL)
	{
		queue->last = NULL;
		queue->room = 0;
	}
	queue->from = Max(queue->from, offset);
	queue->to = Max(queue->to, offset);
}

void
queue_restart(PartitionQueues *queues, LaneQueue *queue, int64 offset)
{
	queue_trim(queues, queue, queue->to);
	queue->from = queue->to = offset;
}

void
queue_grow(PartitionQueues *queues, LaneQueue *queue, int usual, int record_size)
{
	int size = BLOCK_HEADER_BYTES + record_size;

	/* The allocator rounds small sizes up to a power of two, so we may as well use that. */
	if (size <= MAX_QUEUE_BLOCK)
		size = Min((int) pg_nextpower2_32(Max(usual, 2 * size)), MAX_QUEUE_BLOCK);
	if (queue->first == NULL)
		queue->used_at = queues->turns;
	append_block(queues, queue, size);
}
