/*
 * read_ahead.c
 *	  Reading a partition once for all the lanes that a caller holds.
 *
 * A lane first takes what its queue has, and then reads the log from where the
 * queue ends.  The other lanes follow that reading: each gets its records put in
 * its queue from the offset at which that queue ends.  A lane that is behind, or
 * whose queue is full, is left out, and reads that stretch in its own turn.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "group/lane_queues.h"
#include "group/read_ahead.h"

#define NOT_FOLLOWING PG_INT64_MAX

/* As the length of a queued record's headers: only its offset was kept. */
#define LEFT_IN_LOG (-2)

#define MIN_QUEUE_BLOCK 256

struct ReadAhead
{
	GroupCache *cache;
	int			lanes;
	const bool *ours;
	Reader	   *caller;
	Reader	   *log;
	LogView		view;
	int64		share;		/* of memory, for each partition */
	int			block_size; /* for the queues */

	/* The current partition. */
	int				 partition;
	PartitionQueues *queues;
	int64			 ends_at; /* where this scan has found it to end, or -1 */

	/* The current lane. */
	const LanePosition *position;
	LaneQueue		   *queue;
	int64				began_at;
	int64				taken_to;
	QueueBlock		   *block; /* NULL once it has had all that is queued */
	const char		   *next;  /* in that block */

	/* Its reading of the log. */
	bool  reading;
	int64 max_queue_bytes;
	int64 follows_from[FLEXIBLE_ARRAY_MEMBER]; /* by lane */
};

ReadAhead *
read_ahead_open(PositionStore *store, Reader *reader, const bool *ours, int partitions)
{
	int		   lanes = store->group->lanes;
	ReadAhead *ahead = palloc(offsetof(ReadAhead, follows_from) + sizeof(int64) * lanes);

	*ahead = (ReadAhead){.cache = store->cache,
						 .lanes = lanes,
						 .ours = ours,
						 .caller = reader,
						 .log = reader_open(reader->topic, reader->snapshot),
						 .view = log_view(reader),
						 .share = queues_share(partitions),
						 .partition = -1};

	/* Our view was taken from that layout, even if the cache has got a newer one since. */
	ahead->log->layout = reader->layout;
	ahead->block_size = (int) Max(ahead->share / lanes / 8, MIN_QUEUE_BLOCK);
	return ahead;
}

/* The lanes that followed have no record between their last one and that offset. */
static void
stop_reading(ReadAhead *ahead)
{
	int64 reached = ahead->log->position;

	if (!ahead->reading)
		return;
	ahead->reading = false;
	for (int lane = 0; lane < ahead->lanes; lane++)
	{
		if (ahead->follows_from[lane] < reached)
			ahead->queues->lanes[lane].to = reached;
	}

	/*
	 * The lane's own records were not kept.  An ack of the last one will put its position
	 * at "from", and then it need not read what lies between there and "to".
	 */
	ahead->queue->from = Max(ahead->queue->from, ahead->taken_to);
	ahead->queue->to = Max(ahead->queue->to, reached);
}

void
read_ahead_close(ReadAhead *ahead)
{
	stop_reading(ahead);
	if (ahead->queues != NULL)
		queues_close(ahead->queues);
	reader_close(ahead->log);
	pfree(ahead);
}

void
read_ahead_begin_lane(ReadAhead *ahead, const LanePosition *position)
{
	int64 from = ahead->caller->position;

	stop_reading(ahead);
	if (position->partition != ahead->partition)
	{
		if (ahead->queues != NULL)
			queues_close(ahead->queues);
		ahead->partition = position->partition;
		ahead->queues = queues_open(ahead->cache, ahead->partition, ahead->lanes, ahead->view);
		ahead->ends_at = -1;
	}
	ahead->queues->turns++;
	ahead->position = position;
	ahead->queue = &ahead->queues->lanes[position->lane];
	ahead->began_at = ahead->taken_to = from;

	if (from < ahead->queue->from)
		queue_restart(ahead->queues, ahead->queue, from);
	else
		queue_trim(ahead->queues, ahead->queue, from);
	ahead->block = ahead->queue->first;
	ahead->next = ahead->block != NULL ? ahead->block->records : NULL;
}

/* Every lane that is being served gets a turn in each round, so this one is delayed or lost. */
static bool
is_abandoned(const ReadAhead *ahead, const LaneQueue *queue)
{
	return queue->bytes > 0 && ahead->queues->turns - queue->used_at > 2 * ahead->lanes;
}

static void
start_reading(ReadAhead *ahead, int64 from)
{
	PartitionQueues *queues = ahead->queues;
	int				 first_slot = ahead->partition * ahead->lanes;
	const KnownLane *known = known_lane(ahead->cache, first_slot);
	int64			 log_start = ahead->log->layout->start_offsets[ahead->partition];
	bool			 crowded = queues->bytes > ahead->share / 2;
	int				 our_lanes = 0;

	for (int lane = 0; lane < ahead->lanes; lane++)
	{
		LaneQueue *queue = &queues->lanes[lane];
		int64	   passed = Max(Max(known[lane].next_offset, known[lane].filtered_to), log_start);
		bool	   ours = ahead->ours[first_slot + lane];

		if (crowded && is_abandoned(ahead, queue))
			queue_restart(queues, queue, passed);
		else if (passed > queue->from)
			queue_trim(queues, queue, passed);
		ahead->follows_from[lane] =
			ours && queue != ahead->queue && queue->to >= from ? queue->to : NOT_FOLLOWING;
		our_lanes += ours;
	}

	/* A lane with many of the records would fill the memory, and loses least by reading alone. */
	ahead->max_queue_bytes = Max(ahead->share / 8, ahead->share * 4 / Max(our_lanes, 1));
	if (ahead->caller->end == END_OF_LOG)
		reader_jump(ahead->log, ahead->partition, from);
	else
		reader_resume(ahead->log, ahead->partition, from, ahead->caller->end);
	ahead->reading = true;
}

/*
 * Returns true if the queues have had their share of memory.  A lane that has yet to find a
 * record reads on regardless, so that it does not wait for the backlog of busier ones.
 */
static pg_noinline bool
enqueue_in_new_block(ReadAhead *ahead, int lane, const Record *record, int size)
{
	PartitionQueues *queues = ahead->queues;
	LaneQueue		*queue = &queues->lanes[lane];
	bool			 full = queues->bytes + size > ahead->share;
	Record			 offset_only = {record->offset, 0, NULL_BYTES, NULL_BYTES, {NULL, LEFT_IN_LOG}};

	if (queue->bytes >= ahead->max_queue_bytes || queues->bytes >= 2 * ahead->share)
	{
		queue->to = record->offset;
		ahead->follows_from[lane] = NOT_FOLLOWING;
		return full;
	}
	if (full && size > MAX_QUEUE_BLOCK)
	{
		record = &offset_only;
		size = flat_record_size(record);
	}
	if (size > queue->room)
		queue_grow(queues, queue, ahead->block_size, size);
	queue_add(queue, record, size);
	return full;
}

static inline bool
enqueue(ReadAhead *ahead, int lane, const Record *record)
{
	LaneQueue *queue = &ahead->queues->lanes[lane];
	int		   size = flat_record_size(record);

	if (ahead->position->filter != NULL && !filter_passes(ahead->position->filter, record))
		return false;
	if (unlikely(size > queue->room))
		return enqueue_in_new_block(ahead, lane, record, size);
	queue_add(queue, record, size);
	return false;
}

static LaneStep
next_from_log(ReadAhead *ahead, Record *record)
{
	Reader	*log = ahead->log;
	LaneStep step = LANE_END;

	while (reader_next(log, record))
	{
		int lane = record_lane(record, ahead->lanes);

		if (record->offset >= ahead->follows_from[lane])
		{
			if (unlikely(enqueue(ahead, lane, record)) && ahead->taken_to > ahead->began_at)
			{
				step = LANE_PAUSE;
				break;
			}
		}
		else if (lane == ahead->position->lane && lane_wants(ahead->position, 1, record))
		{
			ahead->taken_to = ahead->caller->position = log->position;
			return LANE_RECORD;
		}
	}
	if (step == LANE_END && log->end == END_OF_LOG)
		ahead->ends_at = log->position;
	ahead->caller->position = log->position;
	ahead->caller->blocker = log->blocker;
	stop_reading(ahead);
	return step;
}

/* The same view of the log has shown us this record before. */
static void
read_again(ReadAhead *ahead, Record *record)
{
	int64 offset = record->offset;

	reader_jump(ahead->log, ahead->partition, offset);
	if (!reader_next(ahead->log, record) || record->offset != offset)
		elog(ERROR, "could not find offset " INT64_FORMAT " in partition %d again", offset,
			 ahead->partition);
}

/* The blocks were written a round ago, and have left the processor's cache since. */
static inline void
prefetch_queue(const ReadAhead *ahead)
{
	const QueueBlock *block = ahead->block;

	if (block->next == NULL)
		return;
	for (int line = 0; line < 3; line++)
		__builtin_prefetch((const char *) block->next + (ahead->next - block->records) - 64 * line);
}

/* Records stay in the queue until the position passes them, as the caller may leave them. */
static inline bool
next_from_queue(ReadAhead *ahead, Record *record)
{
	const DoneRanges *done = &ahead->position->done;

	while (ahead->block != NULL)
	{
		if (ahead->next == ahead->block->records + ahead->block->used)
		{
			CHECK_FOR_INTERRUPTS();
			ahead->block = ahead->block->next;
			ahead->next = ahead->block != NULL ? ahead->block->records : NULL;
			continue;
		}
		ahead->next = flat_record_get(ahead->next, record);
		prefetch_queue(ahead);
		if (record->offset < ahead->began_at)
			continue;
		if (record->offset >= ahead->caller->end)
			break;
		if (unlikely(record->headers.len == LEFT_IN_LOG))
			read_again(ahead, record);
		if (done->count == 0 || !ranges_contain(done, record))
			return true;
	}
	ahead->block = NULL;
	return false;
}

LaneStep
read_ahead_next(ReadAhead *ahead, Record *record)
{
	Reader	  *caller = ahead->caller;
	LaneQueue *queue = ahead->queue;
	int64	   from;

	if (ahead->reading)
		return next_from_log(ahead, record);
	if (next_from_queue(ahead, record))
	{
		ahead->taken_to = caller->position = record->offset + 1;
		queue->used_at = ahead->queues->turns;
		return LANE_RECORD;
	}

	caller->position = Max(caller->position, Min(queue->to, caller->end));
	if (queue->to >= caller->end)
		return LANE_END;

	/* Whatever else the queue held was not wanted. */
	from = queue->to;
	queue_restart(ahead->queues, queue, ahead->taken_to);
	queue->to = from;
	if (from == ahead->ends_at)
		return LANE_END;
	start_reading(ahead, from);
	return next_from_log(ahead, record);
}

int64
read_ahead_taken_to(const ReadAhead *ahead)
{
	return ahead->taken_to;
}
