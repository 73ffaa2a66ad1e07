/*
 * topic_pass.c
 *	  Doing what is due for one topic, and noting when to come back.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "maintenance/compact.h"
#include "maintenance/limits.h"
#include "maintenance/retention.h"
#include "maintenance/topic_pass.h"
#include "maintenance/vacuum.h"
#include "store/segment_ddl.h"
#include "write/roll.h"

/* A topic that is being written gets a look at least this often. */
#define LONGEST_UNSEEN USECS_PER_MINUTE

/* One that has had no write for this long gets a mark. */
#define QUIET_AFTER USECS_PER_SEC

/* Bytes are counted roughly, so we look halfway to a limit, down to this part of a segment. */
#define SMALLEST_STRIDE 16

#define MAX_STEPS 16

typedef struct TopicPass
{
	TopicSchedule before; /* the topic's slot as we found it */
	bool		  loaded;
	bool		  again; /* take another step */
	bool		  changed;

	/* These are tried once. */
	bool marked;
	bool rolled;
	bool settled;

	TimestampTz due_at;
	TimestampTz write_due_at;
	int64		due_after_bytes;
	TimestampTz compact_at;
} TopicPass;

/* A restore makes the indexes last.  Until it has, we must not touch what it still needs. */
static bool
is_loaded(Task *task)
{
	const Layout *layout = &task->topic->layout;

	for (int i = 0; i < layout->nsegments; i++)
	{
		OpenSegment open;

		CHECK_FOR_INTERRUPTS();
		if (!segment_try_open(&layout->segments[i], AccessShareLock, &open))
		{
			task_postpone(task, "waiting for %s, which is locked, missing or being restored",
						  segment_table_name(layout->segments[i].id));
			return false;
		}
		segment_close(open, AccessShareLock);
	}
	return true;
}

/* Whether we may change the topic on the strength of our segment states. */
static bool
lock_if_unchanged(Task *task, TopicPass *pass)
{
	Topic *locked = task_lock_topic(task, task_patience(task));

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
	int64	   *offsets;
	TimestampTz written_at;

	if (pass->marked || !wants_marks(states) || !(task->forced || is_quiet(pass, states)))
		return false;
	offsets = mark_plan(states);
	if (offsets == NULL)
		return false;

	/* Read after the offsets, so that it covers every write below them. */
	written_at = schedule_read_topic(task->topic_id, task->relid, false).written_at;
	if (written_at == 0 || written_at > GetCurrentTimestamp())
		written_at = GetCurrentTimestamp();
	if (lock_if_unchanged(task, pass))
	{
		mark_store(states, offsets, written_at);
		pass->marked = pass->changed = true;
	}
	return true;
}

static bool
try_roll(Task *task, TopicPass *pass, const SegmentStates *states)
{
	if (pass->rolled || states->active_is_empty || roll_due_at(states) > states->now)
		return false;
	if (lock_if_unchanged(task, pass))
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
	if (pass->settled || i == states->active)
		return false;
	segment_states_settle(task, states);
	pass->settled = pass->again = true;
	return true;
}

static void
plan_return(Task *task, TopicPass *pass, const SegmentStates *states, const Expiry *expiry)
{
	int64		segment_bytes = topic_segment_bytes(task->topic);
	int64		room = segment_bytes - states->states[states->active].bytes;
	TimestampTz roll_at = roll_due_at(states);

	pass->compact_at = compaction_due_at(states, false);
	pass->due_at = expiry->due_at;
	if (pass->compact_at > states->now)
		pass->due_at = Min(pass->due_at, pass->compact_at);

	/* An overdue roll found only aborted rows, or will be due again by the next write. */
	if (!states->active_is_empty && roll_at > states->now)
		pass->due_at = Min(pass->due_at, roll_at);
	pass->write_due_at = Min(roll_at, states->now + LONGEST_UNSEEN);
	pass->due_after_bytes =
		Max(Min(room, expiry->due_after_bytes) / 2, segment_bytes / SMALLEST_STRIDE);

	if (topic_retention(task->topic) == OPTION_UNSET)
		return;
	if (is_quiet(pass, states))
		pass->write_due_at = states->now;
	else
		pass->due_at = Min(pass->due_at, pass->before.written_at + QUIET_AFTER);
}

/* Takes the first action that is due, if any. */
static void
take_step(Task *task, void *arg)
{
	TopicPass	 *pass = arg;
	SegmentStates states;
	Expiry		  expiry;

	if (!pass->loaded)
	{
		pass->before = schedule_read_topic(task->topic_id, task->relid, true);
		pass->loaded = pass->before.loaded || is_loaded(task);
		if (!pass->loaded)
			return;
	}

	states = segment_states_open(task->topic);
	expiry = expiry_plan(task, &states);
	if (expiry.start_offsets != NULL)
	{
		if (lock_if_unchanged(task, pass))
		{
			expiry_apply(&states, &expiry);
			pass->changed = true;
		}
	}
	else if (!try_mark(task, pass, &states) && !try_roll(task, pass, &states) &&
			 !try_settle(task, pass, &states))
		plan_return(task, pass, &states, &expiry);
	segment_states_close(&states);
}

/* The slot is locked. */
static void
close_duty(const Task *task, TopicSchedule *slot, TimestampTz due_at, TimestampTz now)
{
	Duty *duty = &slot->duties[task->kind];

	memcpy(duty->problem, task->problem, sizeof(duty->problem));
	if (task->problem[0] == '\0')
	{
		duty->late_since = 0;
		duty->due_at = due_at;
		return;
	}
	if (duty->late_since == 0)
		duty->late_since = Min(duty->due_at, now);
	duty->due_at = Min(due_at, task_retry_at(task, duty->late_since, now));
}

static bool
pass_for_retention(Task *task)
{
	TopicPass	   pass = {.due_at = NEVER, .compact_at = NEVER, .due_after_bytes = NEVER};
	int			   steps = 0;
	TimestampTz	   now;
	TopicSchedule *slot;
	Duty		  *compaction;

	do
	{
		pass.again = false;
	} while (task_run(task, take_step, &pass) && pass.again && ++steps < MAX_STEPS);
	if (steps == MAX_STEPS)
		task_postpone(task, "the topic keeps changing under its maintenance");

	now = GetCurrentTimestamp();
	slot = schedule_lock_topic(task->topic_id, task->relid, false);
	if (slot == NULL)
		return pass.changed;

	/* What came in meanwhile may have escaped the last segment states. */
	if (slot->written_at != pass.before.written_at && pass.write_due_at != 0)
		pass.due_at = Min(pass.due_at, Max(pass.write_due_at, now + QUIET_AFTER));
	close_duty(task, slot, pass.due_at, now);
	if (slot->requests != pass.before.requests && task->problem[0] == '\0')
		slot->duties[WORKER_RETENTION].due_at = now;

	slot->loaded |= pass.loaded;
	slot->last_run = now;
	slot->write_due_at =
		task->problem[0] != '\0' ? slot->duties[WORKER_RETENTION].due_at : pass.write_due_at;
	slot->bytes_due =
		pass.due_after_bytes == NEVER ? NEVER : pass.before.bytes + pass.due_after_bytes;

	/* After a failure, the compaction worker keeps to its own timetable. */
	compaction = &slot->duties[WORKER_COMPACTION];
	if (slot->loaded && (slot->needs_vacuum || pass.compact_at <= now) &&
		compaction->late_since == 0)
		compaction->due_at = Min(compaction->due_at, now);
	SpinLockRelease(&slot->mutex);
	return pass.changed;
}

static bool
pass_for_compaction(Task *task)
{
	TopicSchedule *slot = schedule_lock_topic(task->topic_id, task->relid, true);
	TopicSchedule  before = *slot;
	TimestampTz	   now;
	bool		   vacuumed = false;

	slot->needs_vacuum &= !before.loaded;
	SpinLockRelease(&slot->mutex);

	if (before.loaded && before.needs_vacuum)
	{
		vacuum_segments(task, before.vacuum_segment);
		vacuumed = task->problem[0] == '\0';
	}
	if (before.loaded)
		compact_topic(task);

	now = GetCurrentTimestamp();
	slot = schedule_lock_topic(task->topic_id, task->relid, false);
	if (slot == NULL)
		return true;
	slot->needs_vacuum |= before.needs_vacuum && !vacuumed;
	close_duty(task, slot, NEVER, now);

	/* The retention worker drops what we detached, and says when we are next needed. */
	slot->requests++;
	slot->duties[WORKER_RETENTION].due_at = Min(slot->duties[WORKER_RETENTION].due_at, now);
	SpinLockRelease(&slot->mutex);
	return true;
}

bool
topic_pass(Task *task)
{
	Oid			   relid = task->relid;
	bool		   changed;
	TopicSchedule *slot;

	changed = task->kind == WORKER_RETENTION ? pass_for_retention(task) : pass_for_compaction(task);

	/* The slot's topic was dropped, or is not yet committed. */
	if ((task->gone || task->relid != relid) &&
		(slot = schedule_lock_topic(task->topic_id, relid, false)) != NULL)
	{
		slot->database = InvalidOid;
		slot->claimed_at = 0;
		SpinLockRelease(&slot->mutex);
	}
	return changed || task->gone;
}
