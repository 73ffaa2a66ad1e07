/*
 * topic_pass.c
 *	  Doing what is due for one topic, and noting when to come back.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "maintenance/compact.h"
#include "maintenance/limits.h"
#include "maintenance/outdated.h"
#include "maintenance/repack.h"
#include "maintenance/retention.h"
#include "maintenance/topic_pass.h"
#include "maintenance/vacuum.h"
#include "maintenance/write_times.h"
#include "meta/tables.h"
#include "store/reserve.h"
#include "store/segment_ddl.h"
#include "store/segment_hide.h"
#include "write/roll.h"

/* A topic that is being written gets a pass at least this often. */
#define LONGEST_UNSEEN USECS_PER_MINUTE

/* One that has had no write for this long is quiet, and gets a mark (see retention.h). */
#define QUIET_AFTER USECS_PER_SEC

/*
 * Written bytes are counted roughly, so the next pass comes halfway to a limit.
 * But at least one such part of a segment lies between two passes.
 */
#define SMALLEST_STRIDE 16

#define MAX_STEPS 16

typedef struct TopicPass
{
	TopicSchedule before; /* as the first step found it */
	bool		  loaded;
	bool		  again; /* take another step */
	bool		  changed;

	/* A pass tries each of these once. */
	bool marked;
	bool rolled;
	bool settled;

	/* The last step sets these. */
	EarlySeal	early_seal;
	TimestampTz due_at;
	TimestampTz write_due_at;
	int64		due_after_bytes;
	TimestampTz compact_at;
} TopicPass;

static TopicRef
ref_of(const Task *task)
{
	return (TopicRef){task->topic_id, task->relid};
}

/* A restore makes the indexes last.  Until it has, we must not touch what it still needs. */
static bool
is_loaded(Task *task)
{
	const Layout *layout = &task->topic->layout;

	for (int i = 0; i < layout->nsegments; i++)
	{
		OpenSegment open;
		bool		is_table;

		CHECK_FOR_INTERRUPTS();
		if (!segment_try_open(&layout->segments[i], AccessShareLock, &open))
		{
			task_postpone(task, "waiting for %s, which is locked, missing or being restored",
						  segment_table_name(layout->segments[i].id));
			return false;
		}
		is_table = open.heap->rd_rel->relkind == RELKIND_RELATION;
		segment_close(open, AccessShareLock);

		/* A dump of 0.1.0 can leave one so; see admin/storage_guard.c. */
		if (is_table && !segment_was_hidden(layout->segments[i].relid))
			segment_hide(layout->segments[i].relid);
	}
	return true;
}

/* Locks the topic, and returns whether the segment states that we read before still hold. */
static bool
lock_if_unchanged(Task *task, TopicPass *pass, RoomPurpose purpose)
{
	Topic *locked = task_lock_topic(task, task_patience(task));

	reserve_make_room(purpose);
	pass->again = locked != NULL;
	return locked != NULL && locked->layout_xmin == task->topic->layout_xmin;
}

static TimestampTz
roll_due_at(const SegmentStates *states)
{
	const SegmentState *state = &states->states[states->active];

	if (!states->active_is_empty && state->bytes >= topic_segment_bytes(states->topic))
		return states->now;
	return Min(time_after(states->layout->segments[states->active].created_at,
						  topic_segment_age(states->topic)),
			   time_after(state->marked_at, topic_retention(states->topic)));
}

static bool
wants_marks(const SegmentStates *states)
{
	return topic_retention(states->topic) != OPTION_UNSET && !states->active_is_empty;
}

static bool
is_quiet(const TopicPass *pass, const SegmentStates *states)
{
	return pass->before.written_at + QUIET_AFTER <= states->now;
}

static bool
try_mark(Task *task, TopicPass *pass, const SegmentStates *states)
{
	int64		 *offsets;
	TopicSchedule schedule;
	TimestampTz	  written_at;

	if (pass->marked || !wants_marks(states) || !(task->forced || is_quiet(pass, states)))
		return false;
	offsets = mark_plan(states);
	if (offsets == NULL)
		return false;

	/* The time is read after the offsets, so that it covers every write below them. */
	schedule_read_topic(ref_of(task), &schedule);
	written_at = schedule.written_at;
	if (written_at == 0 || written_at > GetCurrentTimestamp())
		written_at = GetCurrentTimestamp();
	if (lock_if_unchanged(task, pass, ROOM_TO_PREPARE))
	{
		mark_store(states, offsets, written_at);
		pass->marked = pass->changed = true;
	}
	return true;
}

static bool
try_roll(Task *task, TopicPass *pass, const SegmentStates *states)
{
	bool frees_space;

	pass->early_seal = plan_early_seal(task, states, pass->before.written_at);
	if (pass->rolled || states->active_is_empty)
		return false;
	frees_space = active_is_mostly_deleted(states);
	if (!frees_space && Min(roll_due_at(states), pass->early_seal.due_at) > states->now)
		return false;
	if (lock_if_unchanged(task, pass, frees_space ? ROOM_TO_FREE : ROOM_TO_PREPARE))
	{
		roll_at_commit(task->topic);
		pass->rolled = pass->changed = true;
		pass->settled = false;
	}
	return true;
}

static bool
try_settle(Task *task, TopicPass *pass, const SegmentStates *states)
{
	int i = 0;

	while (states->states[i].settled)
		i++;
	Assert(i <= states->active);
	if (pass->settled || i == states->active)
		return false;
	reserve_make_room(ROOM_TO_FREE);
	segment_states_settle(task, states);
	pass->settled = pass->again = true;
	return true;
}

static void
plan_next_pass(Task *task, TopicPass *pass, const SegmentStates *states, const Expiry *expiry)
{
	int64		segment_bytes = topic_segment_bytes(task->topic);
	int64		room = segment_bytes - states->states[states->active].bytes;
	TimestampTz roll_at = roll_due_at(states);

	pass->compact_at = Min(compaction_due_at(states, false), outdated_due_at(states));
	if (repack_is_needed(states))
		pass->compact_at = Min(pass->compact_at, pass->before.duties[WORKER_COMPACTION].rest_until);
	pass->due_at = expiry->due_at;
	if (pass->early_seal.due_at > states->now)
		pass->due_at = Min(pass->due_at, pass->early_seal.due_at);
	if (pass->compact_at > states->now)
		pass->due_at = Min(pass->due_at, pass->compact_at);

	/*
	 * A roll that is still overdue was tried in this pass, and perhaps found only
	 * aborted rows.  Coming back at once would loop, so it waits for a write.
	 */
	if (!states->active_is_empty && roll_at > states->now)
		pass->due_at = Min(pass->due_at, roll_at);
	pass->write_due_at = Min(roll_at, states->now + LONGEST_UNSEEN);
	pass->due_after_bytes =
		Max(Min(room, expiry->due_after_bytes) / 2, segment_bytes / SMALLEST_STRIDE);
	pass->due_after_bytes = Min(pass->due_after_bytes, pass->early_seal.due_after_bytes);

	if (topic_retention(task->topic) == OPTION_UNSET)
		return;
	if (is_quiet(pass, states))
		pass->write_due_at = states->now;
	else
		pass->due_at = Min(pass->due_at, pass->before.written_at + QUIET_AFTER);
}

/*
 * A transaction asks for a pass as it commits, just before it invalidates the
 * cached topic.  A pass that trusted the cache would use up that request and
 * miss the change.
 */
static bool
is_stale(const Topic *topic)
{
	Snapshot snapshot = register_latest_snapshot();
	Topic	*stored = topic_load(TOPIC_BY_ID, Int32GetDatum(topic->id), snapshot);

	UnregisterSnapshot(snapshot);
	return stored == NULL || stored->layout_xmin != topic->layout_xmin;
}

/* Takes the first action that is due, if any.  Those that a full disk may stop come last. */
static void
take_step(Task *task, void *arg)
{
	TopicPass	 *pass = arg;
	SegmentStates states;
	Expiry		  expiry;

	if (!pass->loaded)
	{
		schedule_add_topic(ref_of(task));
		schedule_read_topic(ref_of(task), &pass->before);
		pass->again = is_stale(task->topic);
		if (pass->again)
			return;
		pass->loaded = pass->before.loaded || is_loaded(task);
		if (!pass->loaded)
			return;
	}

	states = segment_states_open(task->topic);
	expiry = expiry_plan(task, &states);
	if (expiry.start_offsets != NULL)
	{
		if (lock_if_unchanged(task, pass, ROOM_TO_FREE))
		{
			expiry_apply(&states, &expiry);
			pass->changed = true;
		}
	}
	else if (!try_settle(task, pass, &states) && !try_mark(task, pass, &states) &&
			 !try_roll(task, pass, &states))
		plan_next_pass(task, pass, &states, &expiry);
	segment_states_close(&states);
}

/* Returns what the task's kind of worker still owes the topic. */
static Duty
remaining_duty(const Task *task, TimestampTz due_at, TimestampTz now)
{
	Duty		  duty = {.due_at = due_at};
	TopicSchedule schedule;
	const Duty	 *previous = &schedule.duties[task->kind];

	if (task->problem[0] == '\0' || !schedule_read_topic(ref_of(task), &schedule))
		return duty;
	strlcpy(duty.problem, task->problem, sizeof(duty.problem));
	duty.failed = task->error != NULL;
	duty.late_since = previous->late_since != 0 ? previous->late_since : Min(previous->due_at, now);
	duty.due_at = Min(due_at, task_retry_at(task, duty.late_since, now));
	return duty;
}

static bool
pass_for_retention(Task *task)
{
	TopicPass	pass = {.due_at = NEVER, .compact_at = NEVER, .due_after_bytes = NEVER};
	int			steps = 0;
	TimestampTz now;
	PassOutcome outcome;

	schedule_read_topic(ref_of(task), &pass.before);
	do
	{
		pass.again = false;
	} while (task_run(task, take_step, &pass) && pass.again && ++steps < MAX_STEPS);
	if (steps == MAX_STEPS)
		task_postpone(task, "the topic keeps changing under its maintenance");

	/* The topic was dropped, or is not yet committed.  Its commit makes a new request. */
	if (task->gone)
	{
		schedule_remove_topic(ref_of(task), pass.before.requests);
		return true;
	}

	now = GetCurrentTimestamp();
	outcome = (PassOutcome){
		.duty = remaining_duty(task, pass.due_at, now),
		.due_if_written =
			pass.write_due_at != 0 ? Max(pass.write_due_at, now + QUIET_AFTER) : NEVER,
		.write_due_at = pass.write_due_at,
		.due_after_bytes = pass.due_after_bytes,
		.loaded = pass.loaded,
		.needs_compaction = pass.compact_at <= now,
	};
	schedule_end_retention_pass(ref_of(task), &pass.before, &outcome, now);
	write_span_store_if_due(task);
	return pass.changed;
}

static bool
pass_for_compaction(Task *task)
{
	TopicRef	  topic = ref_of(task);
	TopicSchedule before;
	TimestampTz	  now;
	Duty		  duty;
	TimestampTz	  rest_until;
	bool		  vacuumed = false;

	if (!schedule_begin_compaction_pass(topic, &before))
		return false;
	if (before.loaded && before.needs_vacuum)
	{
		vacuum_segments(task, before.vacuum_segment);
		vacuumed = task->problem[0] == '\0';
	}
	rest_until = before.duties[WORKER_COMPACTION].rest_until;
	if (before.loaded)
	{
		rewrite_outdated(task);
		compact_topic(task);
		if (task->forced || rest_until <= GetCurrentTimestamp())
			rest_until = repack_topic(task);
	}

	now = GetCurrentTimestamp();
	duty = remaining_duty(task, NEVER, now);
	duty.rest_until = rest_until;
	schedule_end_compaction_pass(topic, &duty, before.needs_vacuum && !vacuumed, now);
	return true;
}

bool
topic_pass(Task *task)
{
	return task->kind == WORKER_RETENTION ? pass_for_retention(task) : pass_for_compaction(task);
}
