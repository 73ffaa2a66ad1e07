/*
 * repack.c
 *	  Rewriting sealed segments of small batches, and those in the wrong tablespace.
 *
 * Each settled segment is judged once.  If it would gain, its copy also takes in the
 * segments before it that are not much larger.  So sealing early leaves few tables, and
 * a record is copied again only when its segment grows by half.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "maintenance/limits.h"
#include "maintenance/packing_gain.h"
#include "maintenance/repack.h"
#include "maintenance/rewrite.h"
#include "meta/tables.h"

/* A copy that keeps more than this share of the bytes is not worth its WAL. */
#define WORTHWHILE_SHARE 0.75

/*
 * The active segment is sealed at such a part of the rest of the topic, within these
 * bounds.  A topic that has fallen quiet is sealed sooner than a busy one.
 */
#define BUSY_PARTS			8
#define BUSY_LEAST_BYTES	((int64) 8 * 1024 * 1024)
#define BUSY_MOST_BYTES		((int64) 128 * 1024 * 1024)
#define QUIET_PARTS			32
#define QUIET_LEAST_BYTES	(2 * SMALLEST_SEGMENT)
#define BUSY_PER_PARTITION	((int64) 32 * 1024)
#define QUIET_PER_PARTITION ((int64) 4 * 1024)

/* A topic is quiet after as long as its active segment took to fill, within these bounds. */
#define SHORTEST_QUIET (5 * USECS_PER_SEC)
#define LONGEST_QUIET  USECS_PER_MINUTE

/* A segment with less than this to live, or than such a part of its retention, is left alone. */
#define SHORTEST_LIFE USECS_PER_MINUTE
#define LIFE_PARTS	  8

/* While a topic is being written, a worker rests for this many times as long as a copy took. */
#define REST_PER_COPY 12

#define REST_ON_FULL_DISK USECS_PER_MINUTE

/* For how long the queries of a standby that gives no feedback can still read the inputs. */
#define STANDBY_GRACE (5 * USECS_PER_MINUTE)

typedef struct Repack
{
	int64 position; /* of the next segment to look at */
	int64 reading;	/* the id of the segment that is being copied, or 0 */
	bool  swapped;
	bool  finished;
	bool  lacks_room;
} Repack;

static bool
is_short_lived(const Topic *topic)
{
	return topic_retention(topic) != OPTION_UNSET && topic_retention(topic) <= SHORTEST_LIFE &&
		   !topic->config.retain_unread;
}

/* "newer_bytes" are those of the segments after it.  One that is long overdue is being held. */
static bool
is_about_to_expire(const SegmentStates *states, int segment, int64 newer_bytes)
{
	int64		retention = topic_retention(states->topic);
	int64		limit = topic_retention_bytes(states->topic);
	TimestampTz expiry = time_after(states->layout->segments[segment].sealed_at, retention);
	int64		margin = Max(retention / LIFE_PARTS, SHORTEST_LIFE);

	if (expiry != NEVER && expiry - states->now <= margin && states->now - expiry <= margin)
		return true;
	return limit != OPTION_UNSET && newer_bytes >= limit - limit / LIFE_PARTS &&
		   !states->topic->config.retain_unread;
}

static bool
is_misplaced(const SegmentStates *states, int segment)
{
	int64 id = states->layout->segments[segment].id;

	return options_stored_text(states->topic->stored_config, "sealed_tablespace") != NULL &&
		   segment_destination(states->topic, id) != segment_tablespace(id);
}

static bool
awaits_judgement(const SegmentStates *states, int segment)
{
	return topic_repacks(states->topic) && states->states[segment].packing == PACKING_UNKNOWN &&
		   states->states[segment].bytes >= SMALLEST_SEGMENT;
}

/* The index of the first settled segment to look at, from that position on, or -1. */
static int
find_candidate(const SegmentStates *states, int64 position)
{
	int64 newer_bytes = states->bytes;

	for (int i = 0; states->states[i].settled; i++)
	{
		newer_bytes -= states->states[i].bytes;
		if (states->layout->segments[i].position >= position &&
			(awaits_judgement(states, i) || is_misplaced(states, i)) &&
			!is_about_to_expire(states, i, newer_bytes))
			return i;
	}
	return -1;
}

bool
repack_is_needed(const SegmentStates *states)
{
	return find_candidate(states, PG_INT64_MIN) >= 0 ||
		   (states->active > 0 && sealed_tablespace_problem(states->topic) != NULL);
}

/*
 * A compacted topic seals often enough by itself.  Nor do we seal while the last segment
 * still waits, so if repacking falls behind, segments grow larger and not more.
 */
EarlySeal
plan_early_seal(const Task *task, const SegmentStates *states, TimestampTz written_at)
{
	const Topic	  *topic = states->topic;
	const Segment *active = &states->layout->segments[states->active];
	int64		   bytes = states->states[states->active].bytes;
	int64		   sealed = states->bytes - bytes;
	int64 busy_bytes = Max(Min(Max(sealed / BUSY_PARTS, BUSY_LEAST_BYTES), BUSY_MOST_BYTES),
						   BUSY_PER_PARTITION * active->partitions);
	int64 quiet_bytes = Min(
		Max(Max(sealed / QUIET_PARTS, QUIET_LEAST_BYTES), QUIET_PER_PARTITION * active->partitions),
		busy_bytes);
	TimestampTz quiet_at =
		written_at + Min(Max(written_at - active->created_at, SHORTEST_QUIET), LONGEST_QUIET);
	double share;

	if (!topic_repacks(topic) || (topic->config.cleanup & CLEANUP_COMPACT) || is_short_lived(topic))
		return (EarlySeal){NEVER, NEVER};
	if (bytes < quiet_bytes)
		return (EarlySeal){NEVER, quiet_bytes - bytes + SMALLEST_SEGMENT / 2};
	if (bytes < busy_bytes && quiet_at > states->now && !task->forced)
		return (EarlySeal){quiet_at, busy_bytes - bytes + SMALLEST_SEGMENT / 2};
	if (!task->forced && states->active > 0 &&
		(!states->states[states->active - 1].settled || find_candidate(states, PG_INT64_MIN) >= 0))
		return (EarlySeal){NEVER, bytes};

	share = share_after_packing(states, states->active);
	if (share > WORTHWHILE_SHARE || !tablespace_has_room(segment_destination(topic, active->id),
														 (int64) (share * (double) bytes)))
		return (EarlySeal){NEVER, bytes};
	return (EarlySeal){states->now, bytes};
}

/*
 * The copy is no larger and no older than one segment could have been without an early
 * seal, so retention keeps its bounds.  In a compacted topic, merging is left to compaction.
 */
static int
first_to_take_in(const SegmentStates *states, int last, int64 bytes)
{
	const Topic	  *topic = states->topic;
	const Segment *segments = states->layout->segments;
	Oid			   tablespace = segment_destination(topic, segments[last].id);
	int			   first = last;

	if ((topic->config.cleanup & CLEANUP_COMPACT) || states->states[last].compacted_at != 0)
		return last;
	for (; first > 0; first--)
	{
		const SegmentState *before = &states->states[first - 1];

		if (before->packing == PACKING_USELESS || before->compacted_at != 0 ||
			before->bytes > Max(2 * bytes, SMALLEST_SEGMENT) ||
			before->bytes + bytes > topic_segment_bytes(topic) ||
			time_after(segments[first - 1].created_at, topic_segment_age(topic)) <
				segments[last].sealed_at ||
			segments[first - 1].partitions != segments[last].partitions ||
			segment_destination(topic, segments[first - 1].id) != tablespace ||
			!tablespace_has_room(tablespace, before->bytes + bytes))
			break;
		bytes += before->bytes;
	}
	return first;
}

static void
note_useless(Task *task, void *id)
{
	catalog_execute("UPDATE topics_data.segment SET packed = false"
					" WHERE topic_id = $1 AND id = $2 AND unlinked_at IS NULL",
					INT4_ARG(task->topic_id), INT8_ARG(*(int64 *) id));
}

/* Nothing tells us of the snapshots on such a standby, and nobody has asked for records to go. */
static void
keep_for_standbys(const Rewrite *rewrite, int32 topic_id)
{
	catalog_execute("UPDATE topics_data.segment SET kept_until = $3"
					" WHERE topic_id = $1 AND id = ANY ($2) AND EXISTS ("
					"  SELECT FROM pg_stat_replication r"
					"  LEFT JOIN pg_replication_slots s ON s.active_pid = r.pid"
					"  WHERE r.backend_xmin IS NULL AND s.xmin IS NULL AND s.database IS NULL"
					"  AND r.replay_lsn IS NOT NULL)",
					INT4_ARG(topic_id), INT8S_ARG(rewrite->input_ids, rewrite->ninputs),
					TIME_ARG(GetCurrentTimestamp() + STANDBY_GRACE));
}

/* Erased records are copied and stay listed, as in compaction. */
static void
copy_and_swap(Task *task, Repack *repack, SegmentStates *states, int first, int last)
{
	const SegmentState *state = &states->states[last];
	Rewrite				rewrite;
	Topic			   *topic;

	reader_show_erased(states->reader);
	rewrite_begin(&rewrite, states->reader, first, last - first + 1);
	for (int i = first; i <= last; i++)
	{
		repack->reading = states->layout->segments[i].id;
		rewrite_segment(&rewrite, i, NULL);
	}
	repack->reading = 0;
	rewrite_end(&rewrite);
	reader_pause(states->reader);

	topic = rewrite_lock_topic(task);
	repack->swapped = topic != NULL &&
					  rewrite_swap(&rewrite, topic, state->compacted_at, state->tombstones_since);
	if (repack->swapped)
		keep_for_standbys(&rewrite, topic->id);
	else
		rewrite_abandon(&rewrite);
}

static void
repack_segment(Task *task, Repack *repack, SegmentStates *states, int segment)
{
	int64  id = states->layout->segments[segment].id;
	bool   misplaced = is_misplaced(states, segment);
	double share = awaits_judgement(states, segment) ? share_after_packing(states, segment) : 1;
	int64  bytes = (int64) (share * (double) states->states[segment].bytes);
	bool   gains = share <= WORTHWHILE_SHARE;

	if (!gains && !misplaced)
		note_useless(task, &id);
	else if (tablespace_has_room(segment_destination(states->topic, id), bytes))
		copy_and_swap(task, repack, states,
					  gains ? first_to_take_in(states, segment, bytes) : segment, segment);
	else if (misplaced)
		task_postpone(task, "waiting for disk space to move a segment to its tablespace");
	else
		repack->lacks_room = true;
}

static void
repack_next_segment(Task *task, void *arg)
{
	Repack		 *repack = arg;
	SegmentStates states = segment_states_open(task->topic);
	int			  segment = find_candidate(&states, repack->position);
	char		 *problem = sealed_tablespace_problem(task->topic);

	if (problem != NULL && states.active > 0)
		task_postpone(task, "%s", problem);
	repack->finished = segment < 0 || !rewrite_may_begin(task);
	if (!repack->finished)
	{
		repack->position = states.layout->segments[segment].position + 1;
		repack_segment(task, repack, &states, segment);
	}
	segment_states_close(&states);
}

TimestampTz
repack_topic(Task *task)
{
	TimestampTz	  began = GetCurrentTimestamp();
	Repack		  repack = {.position = PG_INT64_MIN};
	TopicSchedule schedule;

	while (task_run(task, repack_next_segment, &repack) && !repack.finished)
	{
		TimestampTz now = GetCurrentTimestamp();

		schedule_read_topic((TopicRef){task->topic_id, task->relid}, &schedule);
		if (!task->forced && schedule.written_at > began)
			return now + Min((now - began) * REST_PER_COPY, LONGEST_QUIET);

		/* A long history must not hold up other topics, erasures, or the dropping of its inputs. */
		if (!task->forced && repack.swapped)
			return now;
	}

	/* Damage is reported once, and must not keep the topic's other segments from being repacked. */
	if (repack.reading != 0 && task->error != NULL &&
		task->error->sqlerrcode == ERRCODE_DATA_CORRUPTED)
		task_run(task, note_useless, &repack.reading);
	return repack.lacks_room ? GetCurrentTimestamp() + REST_ON_FULL_DISK : 0;
}
