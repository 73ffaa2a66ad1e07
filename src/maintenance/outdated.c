/*
 * outdated.c
 *	  Rewriting the segments that hold erased records or leftovers, or do not match index_keys.
 *
 * A renewal rolls the active segment if that is outdated, and then goes through the
 * sealed ones from the oldest on.  An entry leaves the list of erased records in
 * the transaction that replaces its segment, so the renewal may stop anywhere.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "maintenance/dead_rows.h"
#include "maintenance/limits.h"
#include "maintenance/outdated.h"
#include "maintenance/rewrite.h"
#include "maintenance/scrub.h"
#include "maintenance/trim_versions.h"
#include "meta/tables.h"
#include "store/maintenance_request.h"
#include "store/segment_ddl.h"
#include "util/polite_lock.h"
#include "write/roll.h"

/*
 * Erasures are gathered for a time that grows with the topic.  However many there
 * are, they then cost about this much rewriting, until the longest wait is reached.
 */
#define REWRITTEN_BYTES_PER_SEC (1024 * 1024)
#define SHORTEST_GATHERING		(5 * USECS_PER_SEC)
#define LONGEST_GATHERING		USECS_PER_DAY

/* So are the leftovers of moves, which come in bursts, and which also keep disk space. */
#define LONGEST_LEFTOVERS (10 * USECS_PER_MINUTE)

#define SETTLE_PATIENCE_MS 1000

typedef struct Renewal
{
	bool		  is_due;
	int64		  erasures; /* it finishes those up to this number; 0 if none is due */
	TimestampTz	  began_at;
	TransactionId erased_by; /* the last to change the topic by then */
	int64		  last_position;

	int64 position; /* of the next segment to look at */
	bool  finished;
	bool  left_some;
} Renewal;

static bool
mismatches_index_keys(const SegmentStates *states, int segment)
{
	return states->layout->segments[segment].keys_indexed !=
		   (states->topic->config.index_keys != 0);
}

static bool
any_mismatches_index_keys(const SegmentStates *states)
{
	for (int i = 0; i <= states->active; i++)
	{
		if (mismatches_index_keys(states, i))
			return true;
	}
	return false;
}

static int64
gathering_time(const SegmentStates *states, int64 longest)
{
	int64 wait = states->bytes / REWRITTEN_BYTES_PER_SEC * USECS_PER_SEC;

	return Min(Max(wait, SHORTEST_GATHERING), longest);
}

static TimestampTz
erasures_due_at(const SegmentStates *states)
{
	return time_after(states->layout->erasing_since, gathering_time(states, LONGEST_GATHERING));
}

static TimestampTz
leftovers_due_at(const SegmentStates *states)
{
	TimestampTz due_at = NEVER;

	for (int i = 0; i < states->active; i++)
		due_at = Min(due_at, time_after(states->layout->segments[i].leftovers_since,
										gathering_time(states, LONGEST_LEFTOVERS)));
	return due_at;
}

TimestampTz
outdated_due_at(const SegmentStates *states)
{
	if (any_mismatches_index_keys(states))
		return states->now;
	return Min(erasures_due_at(states), leftovers_due_at(states));
}

static bool
has_erased_records(const SegmentStates *states, int segment)
{
	const Layout *layout = states->layout;

	for (int p = 0; p < layout->segments[segment].partitions; p++)
	{
		CHECK_FOR_INTERRUPTS();
		if (erased_next(&states->reader->erased, p, layout->segments[segment].start_offsets[p]) <
			layout_segment_end(layout, segment, p))
			return true;
	}
	return false;
}

/* A settled segment gets no more of them, so it is searched only once. */
static bool
segment_has_dead_rows(const SegmentStates *states, int segment)
{
	Segment	   *stored = &states->layout->segments[segment];
	OpenSegment open;
	bool		found;

	if (catalog_execute("SELECT FROM topics_data.segment"
						" WHERE topic_id = $1 AND id = $2 AND no_dead_rows",
						INT4_ARG(states->topic->id), INT8_ARG(stored->id)) > 0)
		return false;
	open = segment_open(states->topic, stored, AccessShareLock);
	found = has_dead_rows(open.heap);
	segment_close(open, AccessShareLock);
	if (!found && states->states[segment].settled)
		catalog_execute("UPDATE topics_data.segment SET no_dead_rows = true"
						" WHERE topic_id = $1 AND id = $2 AND unlinked_at IS NULL",
						INT4_ARG(states->topic->id), INT8_ARG(stored->id));
	return found;
}

static bool
is_outdated(const Renewal *renewal, const SegmentStates *states, int segment)
{
	return mismatches_index_keys(states, segment) ||
		   states->layout->segments[segment].leftovers_since != 0 ||
		   (renewal->erasures > 0 &&
			(has_erased_records(states, segment) || segment_has_dead_rows(states, segment)));
}

static void
begin_renewal(Task *task, void *arg)
{
	Renewal		 *renewal = arg;
	SegmentStates states = segment_states_open(task->topic);
	const Layout *layout = states.layout;
	bool		  must_roll;

	if (layout->erasing_since != 0 && (task->forced || erasures_due_at(&states) <= states.now))
		renewal->erasures = layout->erasures;
	renewal->is_due = renewal->erasures > 0 || any_mismatches_index_keys(&states) ||
					  leftovers_due_at(&states) <= (task->forced ? NEVER - 1 : states.now);
	renewal->began_at = states.now;
	renewal->erased_by = topic_latest(task->topic)->layout_xmin;
	must_roll = renewal->is_due && is_outdated(renewal, &states, states.active);
	renewal->last_position = layout->segments[states.active].position - !must_roll;
	segment_states_close(&states);

	if (must_roll)
	{
		Topic *topic = rewrite_lock_topic(task);

		if (topic == NULL)
			renewal->left_some = true;
		else if (layout_active_segment(&topic->layout)->position == renewal->last_position)
			roll_now(topic, topic->layout.partitions);
	}
}

static void
settle_segments(Task *task, void *arg)
{
	SegmentStates states = segment_states_open(task->topic);
	int			  last = states.active - 1;

	/* In a busy topic, some commits are still under way in the segment that we have sealed. */
	if (!task->forced && last >= 0 && !states.states[last].settled)
		lock_politely(segment_table_oid(states.layout->segments[last].id), ShareLock,
					  SETTLE_PATIENCE_MS);
	segment_states_settle(task, &states);
	segment_states_close(&states);
}

/*
 * Each renewal may seal a small segment.  So a rewrite takes in the segments before
 * it that are not much larger, which leaves few, and copies each record only a few times.
 * In a compacted topic that is left to compaction.
 */
static int
first_to_take_in(const SegmentStates *states, int last)
{
	const Segment *segments = states->layout->segments;
	int64		   bytes = states->states[last].bytes;
	int			   first = last;

	if ((states->topic->config.cleanup & CLEANUP_COMPACT) || states->states[last].compacted_at != 0)
		return last;
	for (; first > 0; first--)
	{
		const SegmentState *before = &states->states[first - 1];

		if (!before->settled || before->compacted_at != 0 || before->bytes > 2 * bytes ||
			before->bytes + bytes > topic_segment_bytes(states->topic) ||
			segments[first - 1].partitions != segments[last].partitions ||
			segment_tablespace(segments[first - 1].id) != segment_tablespace(segments[last].id) ||
			!expire_together(segments[first - 1].sealed_at, segments[last].sealed_at,
							 topic_retention(states->topic)))
			break;
		bytes += before->bytes;
	}
	return first;
}

/* Unlists the records at from <= offset < end, by partition, of erasures up to that number. */
static void
unlist_erased(const Topic *topic, int64 erasures, const int64 *from, const int64 *end, int width)
{
	catalog_execute(
		"DELETE FROM topics_data.erased e"
		" USING unnest($3, $4) WITH ORDINALITY AS r (from_offset, end_offset, n)"
		" WHERE e.topic_id = $1 AND e.partition = r.n::int - 1 AND e.erasure <= $2"
		" AND e.record_offset >= coalesce(r.from_offset, 0) AND e.record_offset < r.end_offset",
		INT4_ARG(topic->id), INT8_ARG(erasures), INT8S_ARG(from, from ? width : 0),
		INT8S_ARG(end, width));
}

/* The copy lacks what the reader's snapshot shows as erased.  Later erasures stay listed. */
static bool
replace_segment(Task *task, SegmentStates *states, int last)
{
	const Layout	   *layout = states->layout;
	const SegmentState *state = &states->states[last];
	int					first = first_to_take_in(states, last);
	Rewrite				rewrite;
	Topic			   *topic;

	rewrite_begin(&rewrite, states->reader, first, last - first + 1);
	for (int i = first; i <= last; i++)
		rewrite_segment(&rewrite, i, NULL);
	rewrite_end(&rewrite);
	reader_pause(states->reader);

	topic = rewrite_lock_topic(task);
	if (topic == NULL ||
		!rewrite_swap(&rewrite, topic, state->compacted_at, state->tombstones_since))
	{
		rewrite_abandon(&rewrite);
		return false;
	}
	unlist_erased(topic, layout->erasures, layout->segments[first].start_offsets,
				  layout->segments[last + 1].start_offsets, layout->width);
	return true;
}

static void
renew_one_segment(Task *task, void *arg)
{
	Renewal		  *renewal = arg;
	SegmentStates  states = segment_states_open(task->topic);
	const Segment *segments = states.layout->segments;

	/* A move gives every segment a higher position, so we may not have seen them all. */
	renewal->left_some |= segments[0].position > renewal->last_position + 1;
	renewal->finished = true;
	for (int i = 0; i < states.active && segments[i].position <= renewal->last_position; i++)
	{
		if (segments[i].position < renewal->position)
			continue;
		renewal->position = segments[i].position + 1;
		renewal->finished = false;
		if (!is_outdated(renewal, &states, i))
			break;
		renewal->finished = !rewrite_may_begin(task);
		if (renewal->finished || !states.states[i].settled || !replace_segment(task, &states, i))
			renewal->left_some = true;
		break;
	}
	segment_states_close(&states);
}

/* These tables have records, or the reasons why records failed. */
static bool
scrub_catalog(Task *task, TransactionId erased_by)
{
	static const char *const tables[] = {"scheduled", "redriven", "cursor"};
	Task trimming = task_begin(NO_TOPIC, InvalidOid, WORKER_RETENTION, task->forced);
	bool done = true;

	trim_catalog(&trimming, &(Trim){0});
	for (size_t i = 0; i < lengthof(tables); i++)
		done &= scrub_catalog_table(task, tables[i], erased_by);
	return done;
}

/*
 * A compaction beside us can move records to a segment that we have passed, so the
 * list has the last word.  What is left waits with the erasures that come next, or
 * one long transaction would have us rewrite the topic for each of those.
 */
static void
finish_erasures(Task *task, void *arg)
{
	Renewal *renewal = arg;
	Topic	*topic = rewrite_lock_topic(task);
	bool	 more;

	if (topic == NULL)
		return;
	unlist_erased(topic, renewal->erasures, NULL, topic->layout.segments[0].start_offsets,
				  topic->layout.width);
	more = renewal->left_some || topic->layout.erasures > renewal->erasures ||
		   catalog_execute("SELECT FROM topics_data.erased WHERE topic_id = $1 LIMIT 1",
						   INT4_ARG(topic->id)) > 0;
	catalog_execute("UPDATE topics_data.topic SET erasing_since = $2 WHERE id = $1",
					INT4_ARG(topic->id), TIME_ARG(more ? renewal->began_at : 0));
	topic_changed(topic);
	maintenance_at_commit(topic->id, topic->relid);
}

void
rewrite_outdated(Task *task)
{
	Renewal renewal = {.position = PG_INT64_MIN};

	if (!task_run(task, begin_renewal, &renewal) || !renewal.is_due)
		return;
	task_run(task, settle_segments, NULL);
	while (!renewal.finished)
	{
		if (!task_run(task, renew_one_segment, &renewal))
			return;
	}
	if (renewal.left_some)
		task_postpone(task, "the topic keeps changing under its rewriting");
	if (renewal.erasures > 0)
	{
		renewal.left_some |= !scrub_catalog(task, renewal.erased_by);
		task_run(task, finish_erasures, &renewal);
	}
}
