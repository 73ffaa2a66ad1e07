/*
 * visit.c
 *	  Doing what is due for one topic, and noting when to come back.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "log/roll.h"
#include "maintenance/compact.h"
#include "maintenance/limits.h"
#include "maintenance/retention.h"
#include "maintenance/tidy.h"
#include "maintenance/visit.h"

/* A topic that is being written gets a look at least this often. */
#define LONGEST_UNSEEN USECS_PER_MINUTE

/* One that has had no write for this long gets a mark. */
#define QUIET_AFTER USECS_PER_SEC

/* Bytes are counted roughly, so we look halfway to a limit, down to this part of a segment. */
#define SMALLEST_STRIDE 16

#define MAX_STEPS 16

typedef struct Visit
{
	TopicUpkeep before; /* the topic's slot as we found it */
	bool		loaded;
	bool		again; /* take another step */
	bool		changed;

	/* These are tried once. */
	bool marked;
	bool rolled;
	bool settled;

	TimestampTz due_at;
	TimestampTz write_due_at;
	int64		due_after_bytes;
	TimestampTz compact_at;
} Visit;

/* A restore makes the indexes last.  Until it has, we must not touch what it still needs. */
static bool
is_loaded(Job *job)
{
	const Layout *layout = &job->topic->layout;

	for (int i = 0; i < layout->nsegments; i++)
	{
		OpenSegment open;

		CHECK_FOR_INTERRUPTS();
		if (!segment_try_open(&layout->segments[i], AccessShareLock, &open))
		{
			job_postpone(job, "waiting for %s, which is locked, missing or being restored",
						 segment_table_name(layout->segments[i].id));
			return false;
		}
		segment_close(open, AccessShareLock);
	}
	return true;
}

/* Whether we may change the topic on the strength of our survey. */
static bool
lock_as_surveyed(Job *job, Visit *visit)
{
	Topic *locked = job_lock_topic(job, job_patience(job));

	visit->again = locked != NULL;
	return locked != NULL && locked->layout_xmin == job->topic->layout_xmin;
}

static TimestampTz
roll_due_at(const Survey *survey)
{
	const SegmentState *state = &survey->states[survey->active];

	if (!survey->active_is_empty && state->bytes >= topic_segment_bytes(survey->topic))
		return survey->now;
	return Min(time_after(survey->layout->segments[survey->active].created_at,
						  topic_segment_age(survey->topic)),
			   time_after(state->marked_at, topic_retention(survey->topic)));
}

static bool
wants_marks(const Survey *survey)
{
	return topic_retention(survey->topic) != OPTION_UNSET && !survey->active_is_empty;
}

static bool
is_quiet(const Visit *visit, const Survey *survey)
{
	return visit->before.written_at + QUIET_AFTER <= survey->now;
}

static bool
try_mark(Job *job, Visit *visit, const Survey *survey)
{
	int64	   *offsets;
	TimestampTz written_at;

	if (visit->marked || !wants_marks(survey) || !(job->forced || is_quiet(visit, survey)))
		return false;
	offsets = mark_plan(survey);
	if (offsets == NULL)
		return false;

	/* Read after the offsets, so that it covers every write below them. */
	written_at = upkeep_read_topic(job->topic_id, job->handle, false).written_at;
	if (written_at == 0 || written_at > GetCurrentTimestamp())
		written_at = GetCurrentTimestamp();
	if (lock_as_surveyed(job, visit))
	{
		mark_store(survey, offsets, written_at);
		visit->marked = visit->changed = true;
	}
	return true;
}

static bool
try_roll(Job *job, Visit *visit, const Survey *survey)
{
	if (visit->rolled || survey->active_is_empty || roll_due_at(survey) > survey->now)
		return false;
	if (lock_as_surveyed(job, visit))
	{
		roll_at_commit(job->topic);
		visit->rolled = visit->changed = true;
		visit->settled = false;
	}
	return true;
}

static bool
try_settle(Job *job, Visit *visit, const Survey *survey)
{
	int i = 0;

	while (survey->states[i].settled)
		i++;
	if (visit->settled || i == survey->active)
		return false;
	survey_settle(job, survey);
	visit->settled = visit->again = true;
	return true;
}

static void
plan_return(Job *job, Visit *visit, const Survey *survey, const Expiry *expiry)
{
	int64		segment_bytes = topic_segment_bytes(job->topic);
	int64		room = segment_bytes - survey->states[survey->active].bytes;
	TimestampTz roll_at = roll_due_at(survey);

	visit->compact_at = compaction_due_at(survey, false);
	visit->due_at = expiry->due_at;
	if (visit->compact_at > survey->now)
		visit->due_at = Min(visit->due_at, visit->compact_at);

	/* An overdue roll found only aborted rows, or will be due again by the next write. */
	if (!survey->active_is_empty && roll_at > survey->now)
		visit->due_at = Min(visit->due_at, roll_at);
	visit->write_due_at = Min(roll_at, survey->now + LONGEST_UNSEEN);
	visit->due_after_bytes =
		Max(Min(room, expiry->due_after_bytes) / 2, segment_bytes / SMALLEST_STRIDE);

	if (topic_retention(job->topic) == OPTION_UNSET)
		return;
	if (is_quiet(visit, survey))
		visit->write_due_at = survey->now;
	else
		visit->due_at = Min(visit->due_at, visit->before.written_at + QUIET_AFTER);
}

/* Takes the first action that is due, if any. */
static void
take_step(Job *job, void *arg)
{
	Visit *visit = arg;
	Survey survey;
	Expiry expiry;

	if (!visit->loaded)
	{
		visit->before = upkeep_read_topic(job->topic_id, job->handle, true);
		visit->loaded = visit->before.loaded || is_loaded(job);
		if (!visit->loaded)
			return;
	}

	survey = survey_open(job->topic);
	expiry = expiry_plan(job, &survey);
	if (expiry.start_offsets != NULL)
	{
		if (lock_as_surveyed(job, visit))
		{
			expiry_apply(&survey, &expiry);
			visit->changed = true;
		}
	}
	else if (!try_mark(job, visit, &survey) && !try_roll(job, visit, &survey) &&
			 !try_settle(job, visit, &survey))
		plan_return(job, visit, &survey, &expiry);
	survey_close(&survey);
}

/* The slot is locked. */
static void
close_duty(const Job *job, TopicUpkeep *slot, TimestampTz due_at, TimestampTz now)
{
	Duty *duty = &slot->duties[job->kind];

	memcpy(duty->problem, job->problem, sizeof(duty->problem));
	if (job->problem[0] == '\0')
	{
		duty->late_since = 0;
		duty->due_at = due_at;
		return;
	}
	if (duty->late_since == 0)
		duty->late_since = Min(duty->due_at, now);
	duty->due_at = Min(due_at, job_retry_at(job, duty->late_since, now));
}

static bool
visit_for_retention(Job *job)
{
	Visit		 visit = {.due_at = NEVER, .compact_at = NEVER, .due_after_bytes = NEVER};
	int			 steps = 0;
	TimestampTz	 now;
	TopicUpkeep *slot;
	Duty		*compaction;

	do
	{
		visit.again = false;
	} while (job_run(job, take_step, &visit) && visit.again && ++steps < MAX_STEPS);
	if (steps == MAX_STEPS)
		job_postpone(job, "the topic keeps changing under its maintenance");

	now = GetCurrentTimestamp();
	slot = upkeep_lock_topic(job->topic_id, job->handle, false);
	if (slot == NULL)
		return visit.changed;

	/* What came in meanwhile may have escaped the last survey. */
	if (slot->written_at != visit.before.written_at && visit.write_due_at != 0)
		visit.due_at = Min(visit.due_at, Max(visit.write_due_at, now + QUIET_AFTER));
	close_duty(job, slot, visit.due_at, now);
	if (slot->requests != visit.before.requests && job->problem[0] == '\0')
		slot->duties[WORKER_RETENTION].due_at = now;

	slot->loaded |= visit.loaded;
	slot->last_run = now;
	slot->write_due_at =
		job->problem[0] != '\0' ? slot->duties[WORKER_RETENTION].due_at : visit.write_due_at;
	slot->bytes_due =
		visit.due_after_bytes == NEVER ? NEVER : visit.before.bytes + visit.due_after_bytes;

	/* After a failure, the compaction worker keeps to its own timetable. */
	compaction = &slot->duties[WORKER_COMPACTION];
	if (slot->loaded && (slot->needs_vacuum || visit.compact_at <= now) &&
		compaction->late_since == 0)
		compaction->due_at = Min(compaction->due_at, now);
	SpinLockRelease(&slot->mutex);
	return visit.changed;
}

static bool
visit_for_compaction(Job *job)
{
	TopicUpkeep *slot = upkeep_lock_topic(job->topic_id, job->handle, true);
	TopicUpkeep	 before = *slot;
	TimestampTz	 now;
	bool		 vacuumed = false;

	slot->needs_vacuum &= !before.loaded;
	SpinLockRelease(&slot->mutex);

	if (before.loaded && before.needs_vacuum)
	{
		vacuum_segments(job, before.vacuum_segment);
		vacuumed = job->problem[0] == '\0';
	}
	if (before.loaded)
		compact_topic(job);

	now = GetCurrentTimestamp();
	slot = upkeep_lock_topic(job->topic_id, job->handle, false);
	if (slot == NULL)
		return true;
	slot->needs_vacuum |= before.needs_vacuum && !vacuumed;
	close_duty(job, slot, NEVER, now);

	/* The retention worker drops what we unlinked, and says when we are next needed. */
	slot->requests++;
	slot->duties[WORKER_RETENTION].due_at = Min(slot->duties[WORKER_RETENTION].due_at, now);
	SpinLockRelease(&slot->mutex);
	return true;
}

bool
visit_topic(Job *job)
{
	Oid			 handle = job->handle;
	bool		 changed;
	TopicUpkeep *slot;

	changed = job->kind == WORKER_RETENTION ? visit_for_retention(job) : visit_for_compaction(job);

	/* The slot's topic was dropped, or is not yet committed. */
	if ((job->gone || job->handle != handle) &&
		(slot = upkeep_lock_topic(job->topic_id, handle, false)) != NULL)
	{
		slot->database = InvalidOid;
		slot->claimed_at = 0;
		SpinLockRelease(&slot->mutex);
	}
	return changed || job->gone;
}
