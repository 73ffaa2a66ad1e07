/*
 * verdict.c
 *	  Finding the records that compaction will remove.
 *
 * The keys of the dirty segments go into a key table, where each record
 * supersedes the one before it.  The records of clean segments are older than
 * all those and unique among themselves, so they are only looked up.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "batch/records.h"
#include "maintenance/limits.h"
#include "maintenance/verdict.h"
#include "read/offset_search.h"
#include "store/segment_ddl.h"
#include "util/key_table.h"

/* A record's place is its verdict's index, then its number in the segment. */
#define NUMBER_BITS 40

/* The scope of the records that lie where their key hashes to, in any epoch. */
#define AT_HOME (-1)

typedef struct Judge
{
	Round				*round;
	MemoryContext		 context;
	const SegmentStates *states;
	KeyTable			*keys;
	int					 first;	  /* the segment of verdict 0 */
	bool				 resized; /* the segments differ in their number of partitions */
	bool				 strays;  /* and some record does not lie where its key hashes to */
	size_t				 bitmap_bytes;
} Judge;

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

/* Ignores a record of a segment that is not judged in this round. */
static void
doom(uint64 place, void *context)
{
	Judge	*judge = context;
	uint64	 index = place >> NUMBER_BITS;
	int64	 number = (int64) (place & ((UINT64CONST(1) << NUMBER_BITS) - 1));
	Verdict *verdict;

	if (index >= (uint64) judge->round->nverdicts)
		return;
	verdict = &judge->round->verdicts[index];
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
resize_bitmap(Judge *judge, Verdict *verdict, size_t bytes)
{
	size_t before = verdict->capacity / 8;

	verdict->doomed_bits = before == 0 ? MemoryContextAllocHuge(judge->context, bytes)
									   : repalloc_huge(verdict->doomed_bits, bytes);
	if (bytes > before)
		memset(verdict->doomed_bits + before, 0, bytes - before);
	verdict->capacity = (int64) bytes * 8;
	judge->bitmap_bytes += bytes - before;
}

/*
 * A record is superseded by a later one in its partition.  If it lies where
 * its key hashes to, it is also superseded by a later one that does, which
 * follows the key across resizes and never across one epoch's partitions.
 */
static inline void
note_key(Judge *judge, int segment, int partition, Bytes key, uint64 place, bool clean)
{
	const SegmentStates *states = judge->states;
	bool				 at_home =
		judge->resized &&
		partition_for_key((Partitioner) states->topic->config.partitioner, key.data, key.len,
						  states->layout->segments[segment].partitions) == partition;

	if (at_home)
		(clean ? key_table_probe : key_table_add)(judge->keys, key, AT_HOME, place);
	if (!at_home || judge->strays)
		(clean ? key_table_probe : key_table_add)(judge->keys, key, (int16) partition, place);
}

static bool
tombstones_expired(const Judge *judge, int segment, bool clean)
{
	TimestampTz now = judge->round->now;
	TimestampTz since = clean ? judge->states->states[segment].tombstones_since : now;

	return time_after(since, judge->states->topic->config.tombstone_retention) <= now;
}

/* A segment that is not judged gets no bitmap.  Its records only supersede older ones. */
static void
read_keys(Judge *judge, int segment, bool clean, bool judged)
{
	Reader	*reader = judge->states->reader;
	int		 index = segment - judge->first;
	Verdict *verdict = &judge->round->verdicts[index];
	bool	 expired = tombstones_expired(judge, segment, clean);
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
				resize_bitmap(judge, verdict, verdict->capacity / 4 + 64);
			verdict->records++;
			Assert(verdict->records < INT64CONST(1) << NUMBER_BITS);

			if (record.offset < start)
				doom(place, judge);
			else if (!bytes_is_null(record.key))
			{
				note_key(judge, segment, partition, record.key, place, clean);
				if (bytes_is_null(record.value) && expired)
					doom(place, judge);
				verdict->has_tombstones |= bytes_is_null(record.value) && !expired;
			}
		}
		if (reader->decoder.error != NULL)
			reader_corrupt(reader, reader->decoder.error);
	}
	if (verdict->capacity > 0)
		resize_bitmap(judge, verdict, verdict->records / 8 + 1);
}

static void
look_for_resizes(Judge *judge, int count)
{
	const SegmentStates *states = judge->states;
	const Layout		*layout = states->layout;

	judge->resized = judge->strays = false;
	for (int i = judge->first + 1; i < count; i++)
		judge->resized |= layout->segments[i].partitions != layout->segments[i - 1].partitions;

	for (int i = judge->first; i < count && judge->resized; i++)
	{
		for (int p = 0; p < layout->width && !judge->strays; p++)
		{
			RunningSummary summary;

			CHECK_FOR_INTERRUPTS();
			judge->strays =
				layout->segments[i].start_offsets[p] < layout_segment_end(layout, i, p) &&
				segment_summary(states->reader, i, p, &summary) && summary.strays;
		}
	}
}

static uint64
most_records(const Judge *judge, Extent extent)
{
	const Layout *layout = judge->states->layout;
	uint64		  offsets = 0;

	for (int p = 0; p < layout->width; p++)
		offsets += layout->segments[extent.count].start_offsets[p] -
				   layout->segments[judge->first].start_offsets[p];
	return offsets;
}

/*
 * Each judged record takes a bit, and the bitmaps get up to a quarter of the
 * memory.  The judged segments must be the oldest; the rest wait for a new round.
 */
static void
judge_segments(Judge *judge, Extent extent)
{
	size_t memory = (size_t) maintenance_work_mem * 1024;
	size_t allowance = memory / 8;
	int	   first_dirty = Max(extent.clean, judge->first);
	int	   end = judge->first;

	judge->keys = key_table_create(memory - Min(2 * allowance, most_records(judge, extent) / 4),
								   supersede, doom, judge);
	judge->bitmap_bytes = 0;
	for (int i = first_dirty; i < extent.count; i++)
	{
		bool judged = judge->bitmap_bytes < allowance;

		read_keys(judge, i, false, judged);
		end = judged ? i + 1 : end;
	}
	end = Max(end, first_dirty);

	judge->bitmap_bytes = 0;
	for (int i = judge->first; i < first_dirty; i++)
	{
		if (judge->bitmap_bytes >= allowance)
		{
			end = i;
			break;
		}
		if (first_dirty < extent.count || tombstones_expired(judge, i, true))
			read_keys(judge, i, true, true);
	}
	key_table_drain(judge->keys);
	key_table_free(judge->keys);

	judge->round->nverdicts = end - judge->first;
}

static void
begin_round(Judge *judge, Extent extent)
{
	const SegmentStates *states = judge->states;
	const Layout		*layout = states->layout;
	Round				*round = judge->round;
	size_t				 offsets_size = sizeof(int64) * layout->width;

	round->now = states->now;
	round->width = layout->width;
	round->start_offsets = MemoryContextAlloc(judge->context, offsets_size);
	memcpy(round->start_offsets, layout->start_offsets, offsets_size);
	round->nverdicts = extent.count - judge->first;
	round->verdicts = MemoryContextAllocZero(judge->context, sizeof(Verdict) * round->nverdicts);
	for (int i = judge->first; i < extent.count; i++)
	{
		Verdict *verdict = &round->verdicts[i - judge->first];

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
}

bool
judge_round(Round *round, const SegmentStates *states, Extent extent, int first,
			MemoryContext context)
{
	Judge judge = {.round = round, .context = context, .states = states, .first = first};

	Assert(first < extent.count && extent.clean <= extent.count && extent.count <= states->active);

	/* An erasure that commits before the merge must not change the records' numbers. */
	reader_show_erased(states->reader);
	begin_round(&judge, extent);
	look_for_resizes(&judge, extent.count);
	judge_segments(&judge, extent);

	/* Every round makes progress. */
	Assert(round->nverdicts > 0);
	return first + round->nverdicts < extent.count;
}

TimestampTz
tombstone_clock(const Round *round, const Verdict *verdict)
{
	if (!verdict->has_tombstones)
		return 0;
	return verdict->state.compacted_at != 0 ? verdict->state.tombstones_since : round->now;
}
