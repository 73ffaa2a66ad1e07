/*
 * merge.c
 *	  Compaction's step: replacing segments by one that holds their surviving records.
 */
#include "postgres.h"

#include "maintenance/merge.h"
#include "maintenance/rewrite.h"
#include "meta/tables.h"

/* Returns the index of the first input in the layout, or -1 if they are no longer as judged. */
static int
find_inputs(const Layout *layout, const Merge *merge)
{
	int64 *ids = palloc(sizeof(int64) * merge->ninputs);

	for (int i = 0; i < merge->ninputs; i++)
	{
		ids[i] = merge->inputs[i].segment.id;
		if (segment_tablespace(ids[i]) != merge->inputs[i].tablespace)
			return -1;
	}
	return find_sealed_segments(layout, ids, merge->ninputs);
}

/*
 * Records are numbered from the start offsets, which may have moved into the inputs.
 * Or a partition may have left them, which changes every segment's position.
 */
static bool
numbering_holds(const Layout *layout, const Merge *merge, int first)
{
	if (layout->segments[first].position != merge->inputs->segment.position)
		return false;
	for (int p = 0; p < merge->round->width; p++)
	{
		int64 from = Max(layout->segments[first].start_offsets[p], merge->round->start_offsets[p]);

		if (layout->start_offsets[p] > from &&
			from < layout_segment_end(layout, first + merge->ninputs - 1, p))
			return false;
	}
	return true;
}

static void
copy_survivors(Rewrite *rewrite, Reader *reader, const Merge *merge, int first)
{
	reader_show_erased(reader);
	rewrite_begin(rewrite, reader, first, merge->ninputs);
	for (int i = 0; i < merge->ninputs; i++)
	{
		const Verdict *verdict = &merge->inputs[i];

		if (rewrite_segment(rewrite, first + i, verdict) != verdict->records && verdict->doomed > 0)
			elog(ERROR, "segment %lld changed during compaction", (long long) verdict->segment.id);
	}
	rewrite_end(rewrite);
}

static TimestampTz
latest_tombstone_clock(const Merge *merge)
{
	TimestampTz latest = 0;

	for (int i = 0; i < merge->ninputs; i++)
		latest = Max(latest, tombstone_clock(merge->round, &merge->inputs[i]));
	return latest;
}

static void
note_clean(Task *task, Merge *merge)
{
	const Verdict *verdict = merge->inputs;
	TimestampTz	   tombstones_since = tombstone_clock(merge->round, verdict);

	merge->done =
		catalog_execute("UPDATE topics_data.segment SET compacted_at = $3, tombstones_since = $4"
						" WHERE topic_id = $1 AND id = $2 AND unlinked_at IS NULL",
						INT4_ARG(task->topic_id), INT8_ARG(verdict->segment.id),
						TIME_ARG(merge->round->now), TIME_ARG(tombstones_since)) == 1;
	merge->overtaken = !merge->done;
}

void
merge_segments(Task *task, void *arg)
{
	Merge		 *merge = arg;
	Rewrite		  rewrite;
	SegmentStates states;
	Topic		 *topic;
	int			  first;

	if (merge->ninputs == 1 && merge->inputs->doomed == 0)
	{
		note_clean(task, merge);
		return;
	}

	if (!rewrite_may_begin(task))
		return;
	states = segment_states_open(task->topic);
	first = find_inputs(states.layout, merge);
	merge->overtaken = first < 0 || !numbering_holds(states.layout, merge, first);
	if (!merge->overtaken)
		copy_survivors(&rewrite, states.reader, merge, first);
	segment_states_close(&states);
	if (merge->overtaken)
		return;

	topic = rewrite_lock_topic(task);
	merge->done = topic != NULL && (topic->config.cleanup & CLEANUP_COMPACT) &&
				  rewrite_swap(&rewrite, topic, merge->round->now, latest_tombstone_clock(merge));
	merge->overtaken = topic != NULL && !merge->done;
	if (!merge->done)
		rewrite_abandon(&rewrite);
}
