/*
 * compact.c
 *	  Deciding when to compact, which records go and which segments merge.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "batch/records.h"
#include "maintenance/compact.h"
#include "maintenance/limits.h"
#include "read/offset_search.h"
#include "store/segment_ddl.h"
#include "util/key_table.h"

/* The worker rereads the clean segments only for dirty ones this large, or this old. */
#define CLEAN_BYTES_PER_DIRTY 2
#define CHEAP_CLEAN_BYTES	  (16 * 1024 * 1024)
#define LONGEST_DIRTY_WAIT	  USECS_PER_DAY

/* A merge may delay an expiry by one such part of its period. */
#define MERGE_TIME_PARTS 8

#define MAX_ATTEMPTS 5

/* A record's place is its verdict's index, then its number in the segment. */
#define NUMBER_BITS 40

/* The scope of the records that lie where their key hashes to, in any epoch. */
#define AT_HOME (-1)

/* The segments that may be compacted are the first "count"; the first "clean" of them are. */
typedef struct Extent
{
	int count;
	int clean;
} Extent;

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

	/* While judging. */
	const SegmentStates *states;
	KeyTable			*keys;
	int					 first; /* the segment of verdict 0 */
	bool				 resized;
	bool				 strays;
	size_t				 bitmap_bytes;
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
	if (forced || clean_bytes <= Max(CHEAP_CLEAN_BYTES, dirty_bytes * CLEAN_BYTES_PER_DIRTY))
		return states->now;
	return Min(due_at, time_after(time_after(segments[extent.clean].sealed_at, LONGEST_DIRTY_WAIT),
								  config->compaction_lag));
}

bool
next_batch_of_segment(Reader *reader, int segment, int *partition)
{
	const Layout *layout = reader->layout;

	while (*partition < 0 || !reader_next_batch(reader, false))
	{
		int64 from;
		int64 end;

		if (*partition >= 0 && TransactionIdIsValid(reader->blocker))
			elog(ERROR, "settled segment %lld has an undecided row",
				 (long long) layout->segments[segment].id);
		do
		{
			if (++*partition == layout->width)
				return false;
			from = layout->segments[segment].start_offsets[*partition];
			end = layout_segment_end(layout, segment, *partition);
		} while (Max(from, layout->start_offsets[*partition]) >= end);
		reader_resume(reader, *partition, from, end);
	}
	return true;
}

static void
doom(uint64 place, void *context)
{
	Compaction *compaction = context;
	uint64		index = place >> NUMBER_BITS;
	int64		number = (int64) (place & ((UINT64CONST(1) << NUMBER_BITS) - 1));
	Verdict	   *verdict;

	if (index >= (uint64) compaction->round.nverdicts)
		return;
	verdict = &compaction->round.verdicts[index];
	if (number >= verdict->capacity || is_doomed(verdict, number))
		return;
	verdict->doomed_bits[number / 8] |= 1 << (number % 8);
	verdict->doomed++;
}

static bool
supersede(uint64 *latest, uint64 place, void *context)
{
	doom(*latest, context);
	*latest = place;
	return true;
}

static void
resize_bitmap(Compaction *compaction, Verdict *verdict, size_t bytes)
{
	size_t before = verdict->capacity / 8;

	verdict->doomed_bits = before == 0 ? MemoryContextAllocHuge(compaction->context, bytes)
									   : repalloc_huge(verdict->doomed_bits, bytes);
	if (bytes > before)
		memset(verdict->doomed_bits + before, 0, bytes - before);
	verdict->capacity = (int64) bytes * 8;
	compaction->bitmap_bytes += bytes - before;
}

/*
 * A record is superseded by a later one in its partition.  If it lies where
 * its key hashes to, it is also superseded by a later one that does, which
 * follows the key across resizes and never across one epoch's partitions.
 */
static inline void
note_key(Compaction *compaction, int segment, int partition, Bytes key, uint64 place, bool clean)
{
	const SegmentStates *states = compaction->states;
	bool				 at_home =
		compaction->resized &&
		partition_for_key((Partitioner) states->topic->config.partitioner, key.data, key.len,
						  states->layout->segments[segment].partitions) == partition;

	if (at_home)
		(clean ? key_table_probe : key_table_add)(compaction->keys, key, AT_HOME, place);
	if (!at_home || compaction->strays)
		(clean ? key_table_probe : key_table_add)(compaction->keys, key, (int16) partition, place);
}

static bool
tombstones_expired(const Compaction *compaction, int segment, bool clean)
{
	TimestampTz now = compaction->round.now;
	TimestampTz since = clean ? compaction->states->states[segment].tombstones_since : now;

	return time_after(since, compaction->tombstone_retention) <= now;
}

/* Unless the round has a verdict for the segment, it only supersedes. */
static void
read_keys(Compaction *compaction, int segment, bool clean, bool judged)
{
	Reader	*reader = compaction->states->reader;
	int		 index = segment - compaction->first;
	Verdict *verdict = &compaction->round.verdicts[index];
	bool	 expired = tombstones_expired(compaction, segment, clean);
	int		 partition = -1;
	Record	 record;

	verdict->has_tombstones = false;
	while (next_batch_of_segment(reader, segment, &partition))
	{
		int64 start = reader->layout->start_offsets[partition];

		reader_decode_batch(reader);
		while (batch_decoder_next(&reader->decoder, &record))
		{
			uint64 place = (uint64) index << NUMBER_BITS | verdict->records;

			if (judged && verdict->records == verdict->capacity)
				resize_bitmap(compaction, verdict, verdict->capacity / 4 + 64);
			verdict->records++;

			if (record.offset < start)
				doom(place, compaction);
			else if (!bytes_is_null(record.key))
			{
				note_key(compaction, segment, partition, record.key, place, clean);
				if (bytes_is_null(record.value) && expired)
					doom(place, compaction);
				verdict->has_tombstones |= bytes_is_null(record.value) && !expired;
			}
		}
		if (reader->decoder.error != NULL)
			reader_corrupt(reader, reader->decoder.error);
	}
	if (verdict->capacity > 0)
		resize_bitmap(compaction, verdict, verdict->records / 8 + 1);
}

static void
look_for_resizes(Compaction *compaction, int count)
{
	const SegmentStates *states = compaction->states;
	const Layout		*layout = states->layout;

	compaction->resized = compaction->strays = false;
	for (int i = compaction->first + 1; i < count; i++)
		compaction->resized |= layout->segments[i].partitions != layout->segments[i - 1].partitions;

	for (int i = compaction->first; i < count && compaction->resized; i++)
	{
		for (int p = 0; p < layout->width && !compaction->strays; p++)
		{
			RunningSummary summary;

			CHECK_FOR_INTERRUPTS();
			compaction->strays =
				layout->segments[i].start_offsets[p] < layout_segment_end(layout, i, p) &&
				segment_summary(states->reader, i, p, &summary) && summary.strays;
		}
	}
}

static uint64
most_records(const Compaction *compaction, Extent extent)
{
	const Layout *layout = compaction->states->layout;
	uint64		  offsets = 0;

	for (int p = 0; p < layout->width; p++)
		offsets += layout->segments[extent.count].start_offsets[p] -
				   layout->segments[compaction->first].start_offsets[p];
	return offsets;
}

/*
 * Each judged record takes a bit, and the bits up to a quarter of the memory.  What
 * is judged must start with the oldest segment; the rest waits for a new round.
 */
static void
judge_segments(Compaction *compaction, Extent extent)
{
	size_t memory = (size_t) maintenance_work_mem * 1024;
	size_t allowance = memory / 8;
	int	   first_dirty = Max(extent.clean, compaction->first);
	int	   end = compaction->first;

	compaction->keys =
		key_table_create(memory - Min(2 * allowance, most_records(compaction, extent) / 4),
						 supersede, doom, compaction);
	compaction->bitmap_bytes = 0;
	for (int i = first_dirty; i < extent.count; i++)
	{
		bool judged = compaction->bitmap_bytes < allowance;

		read_keys(compaction, i, false, judged);
		end = judged ? i + 1 : end;
	}
	end = Max(end, first_dirty);

	compaction->bitmap_bytes = 0;
	for (int i = compaction->first; i < first_dirty; i++)
	{
		if (compaction->bitmap_bytes >= allowance)
		{
			end = i;
			break;
		}
		if (first_dirty < extent.count || tombstones_expired(compaction, i, true))
			read_keys(compaction, i, true, true);
	}
	key_table_drain(compaction->keys);
	key_table_free(compaction->keys);

	compaction->round.nverdicts = end - compaction->first;
	compaction->more = end < extent.count;
}

static void
begin_round(Compaction *compaction, Extent extent)
{
	const SegmentStates *states = compaction->states;
	const Layout		*layout = states->layout;
	Round				*round = &compaction->round;
	size_t				 offsets_size = sizeof(int64) * layout->width;

	round->now = states->now;
	round->width = layout->width;
	round->start_offsets = MemoryContextAlloc(compaction->context, offsets_size);
	memcpy(round->start_offsets, layout->start_offsets, offsets_size);
	round->nverdicts = extent.count - compaction->first;
	round->verdicts =
		MemoryContextAllocZero(compaction->context, sizeof(Verdict) * round->nverdicts);
	for (int i = compaction->first; i < extent.count; i++)
	{
		Verdict *verdict = &round->verdicts[i - compaction->first];

		verdict->segment = layout->segments[i];
		verdict->segment.start_offsets = NULL;
		verdict->tablespace = get_rel_tablespace(segment_table_oid(verdict->segment.id));
		verdict->state.bytes = states->states[i].bytes;
		if (i < extent.clean)
		{
			verdict->state.compacted_at = states->states[i].compacted_at;
			verdict->state.tombstones_since = states->states[i].tombstones_since;
			verdict->has_tombstones = verdict->state.tombstones_since != 0;
		}
	}

	compaction->last_position = layout->segments[extent.count - 1].position;
	compaction->segment_bytes = topic_segment_bytes(states->topic);
	compaction->retention = topic_retention(states->topic);
	compaction->tombstone_retention = states->topic->config.tombstone_retention;
}

static void
judge(Task *task, void *arg)
{
	Compaction	 *compaction = arg;
	SegmentStates states = segment_states_open(task->topic);
	Extent		  extent = find_extent(&states, compaction->last_position);
	bool		  begun = compaction->last_position != NEVER;

	compaction->states = &states;
	compaction->first = 0;
	while (compaction->first < extent.count &&
		   states.layout->segments[compaction->first].position < compaction->from_position)
		compaction->first++;

	if (compaction->first < extent.count && (task->topic->config.cleanup & CLEANUP_COMPACT) &&
		(begun || compaction_due_at(&states, task->forced) <= states.now))
	{
		begin_round(compaction, extent);
		look_for_resizes(compaction, extent.count);
		judge_segments(compaction, extent);
	}
	compaction->states = NULL;
	segment_states_close(&states);
}

TimestampTz
tombstone_clock(const Round *round, const Verdict *verdict)
{
	if (!verdict->has_tombstones)
		return 0;
	return verdict->state.compacted_at != 0 ? verdict->state.tombstones_since : round->now;
}

/*
 * A merged segment expires when its newest part would have.  Parts must share
 * a fixed slice of time, or merge after merge would put that off for ever.
 */
static bool
expire_together(TimestampTz left, TimestampTz right, int64 period)
{
	int64 slice = Max(period / MERGE_TIME_PARTS, 1);

	return period == OPTION_UNSET || left == 0 || right == 0 || left / slice == right / slice;
}

static int64
bytes_left(const Verdict *verdict)
{
	if (verdict->doomed == 0)
		return verdict->state.bytes;
	return (int64) ((double) verdict->state.bytes * (double) (verdict->records - verdict->doomed) /
					(double) verdict->records);
}

/* One that loses nothing is copied only if it is small. */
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
		if (!task_run(task, judge, &compaction))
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
