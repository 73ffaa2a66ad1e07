/*
 * compact.c
 *	  Deciding when to compact, and which segments merge.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "maintenance/compact.h"
#include "maintenance/limits.h"
#include "maintenance/merge.h"
#include "maintenance/rewrite.h"

/*
 * A round rereads the clean segments.  So the worker waits until they are cheap
 * to read, or the dirty ones are large beside them, or have waited long.
 */
#define CHEAP_CLEAN_BYTES  (16 * 1024 * 1024)
#define LONGEST_DIRTY_WAIT USECS_PER_DAY

#define MAX_ATTEMPTS 5

/* One round, and what it hands to the next. */
typedef struct Compaction
{
	Round		  round;
	MemoryContext context;
	int64		  from_position;
	int64		  last_position; /* fixed by the first round */
	bool		  more;			 /* the verdicts did not reach it, for lack of memory */

	int64 segment_bytes;
	int64 retention;
	int64 tombstone_retention;
} Compaction;

static Extent
find_extent(const SegmentStates *states, int64 last_position)
{
	const Segment *segments = states->layout->segments;
	int64		   lag = states->topic->config.compaction_lag;
	Extent		   extent = {0};

	while (states->states[extent.count].settled &&
		   segments[extent.count].position <= last_position &&
		   time_after(segments[extent.count].sealed_at, lag) <= states->now)
		extent.count++;
	while (extent.clean < extent.count && states->states[extent.clean].compacted_at != 0)
		extent.clean++;
	return extent;
}

TimestampTz
compaction_due_at(const SegmentStates *states, bool forced)
{
	const TopicConfig *config = &states->topic->config;
	const Segment	  *segments = states->layout->segments;
	TimestampTz		   due_at = NEVER;
	int64			   clean_bytes = 0;
	int64			   dirty_bytes = 0;
	Extent			   extent;

	if (!(config->cleanup & CLEANUP_COMPACT))
		return NEVER;
	extent = find_extent(states, NEVER);
	for (int i = 0; i < extent.count; i++)
	{
		const SegmentState *state = &states->states[i];

		*(i < extent.clean ? &clean_bytes : &dirty_bytes) += state->bytes;
		due_at = Min(due_at, time_after(state->tombstones_since, config->tombstone_retention));
	}
	if (states->states[extent.count].settled)
		due_at = Min(due_at, time_after(segments[extent.count].sealed_at, config->compaction_lag));

	if (extent.clean == extent.count)
		return forced && extent.count > 1 ? states->now : due_at;
	if (forced || clean_bytes <= CHEAP_CLEAN_BYTES ||
		dirty_bytes * 100 >= (clean_bytes + dirty_bytes) * config->compaction_dirty_percent)
		return states->now;
	due_at = Min(due_at, time_after(segments[extent.clean].created_at, config->max_compaction_lag));
	return Min(due_at, time_after(time_after(segments[extent.clean].sealed_at, LONGEST_DIRTY_WAIT),
								  config->compaction_lag));
}

static void
judge_next_round(Task *task, void *arg)
{
	Compaction	 *compaction = arg;
	SegmentStates states = segment_states_open(task->topic);
	Extent		  extent = find_extent(&states, compaction->last_position);
	bool		  begun = compaction->last_position != NEVER;
	int			  first = 0;

	while (first < extent.count &&
		   states.layout->segments[first].position < compaction->from_position)
		first++;

	if (first < extent.count && (task->topic->config.cleanup & CLEANUP_COMPACT) &&
		(begun || compaction_due_at(&states, task->forced) <= states.now))
	{
		compaction->last_position = states.layout->segments[extent.count - 1].position;
		compaction->segment_bytes = topic_segment_bytes(task->topic);
		compaction->retention = topic_retention(task->topic);
		compaction->tombstone_retention = task->topic->config.tombstone_retention;
		compaction->more =
			judge_round(&compaction->round, &states, extent, first, compaction->context);
	}
	segment_states_close(&states);
}

static int64
bytes_left(const Verdict *verdict)
{
	if (verdict->doomed == 0)
		return verdict->state.bytes;
	return (int64) ((double) verdict->state.bytes * (double) (verdict->records - verdict->doomed) /
					(double) verdict->records);
}

/* A segment that loses nothing is copied only if it is small. */
static bool
is_worth_merging(const Compaction *compaction, const Verdict *verdict)
{
	return verdict->doomed > 0 || verdict->state.bytes <= compaction->segment_bytes / 2;
}

static int
count_mergeable(const Compaction *compaction, const Verdict *first, int available)
{
	TimestampTz clock = tombstone_clock(&compaction->round, first);
	int64		bytes = bytes_left(first);
	int			count = 1;

	for (; count < available && is_worth_merging(compaction, first); count++)
	{
		const Verdict *next = &first[count];
		TimestampTz	   next_clock = tombstone_clock(&compaction->round, next);

		bytes += bytes_left(next);
		if (!is_worth_merging(compaction, next) || bytes > compaction->segment_bytes ||
			next->segment.partitions != first->segment.partitions ||
			next->tablespace != first->tablespace ||
			!expire_together(first->segment.sealed_at, next->segment.sealed_at,
							 compaction->retention) ||
			!expire_together(clock, next_clock, compaction->tombstone_retention))
			break;
		clock = Max(clock, next_clock);
	}
	return count;
}

/* Returns false if the topic changed under it, so that a new start may succeed. */
static bool
run_rounds(Task *task, MemoryContext context)
{
	Compaction compaction = {
		.context = context, .from_position = PG_INT64_MIN, .last_position = NEVER};
	Round *round = &compaction.round;

	do
	{
		Merge merge = {.round = round};

		MemoryContextReset(context);
		round->nverdicts = 0;
		compaction.more = false;
		if (!task_run(task, judge_next_round, &compaction))
			return true;

		for (int i = 0; i < round->nverdicts; i += merge.ninputs)
		{
			Verdict *first = &round->verdicts[i];

			merge.inputs = first;
			merge.ninputs = count_mergeable(&compaction, first, round->nverdicts - i);
			compaction.from_position = first[merge.ninputs - 1].segment.position + 1;
			if (merge.ninputs == 1 && first->doomed == 0 && first->state.compacted_at != 0 &&
				first->state.tombstones_since == tombstone_clock(round, first))
				continue;

			merge.done = false;
			if (!task_run(task, merge_segments, &merge) || !merge.done)
				return !merge.overtaken;
		}
	} while (compaction.more);
	return true;
}

void
compact_topic(Task *task)
{
	MemoryContext context =
		AllocSetContextCreate(task->context, "pg_topics compaction", ALLOCSET_DEFAULT_SIZES);
	int attempts = 1;

	while (!run_rounds(task, context))
	{
		if (++attempts > MAX_ATTEMPTS)
		{
			task_postpone(task, "the topic keeps changing under its compaction");
			break;
		}
	}
	MemoryContextDelete(context);
}
