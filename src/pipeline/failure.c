/*
 * failure.c
 *	  Noting in a lane's position that a handler has failed.
 *
 * The handler's transaction has rolled back, so the lane was free for a moment.
 * If another worker has it by now, or it has moved, there is nothing to note.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/timestamp.h"

#include "group/dead_letter.h"
#include "group/forget_erased.h"
#include "pipeline/failure.h"
#include "pipeline/turn_transaction.h"

#define MAX_BACK_OFF	(5 * USECS_PER_MINUTE)
#define MAX_ERROR_BYTES 4096

/* A crash that another process caused looks the same, so one death is never enough. */
#define FEWEST_DEATHS 2

typedef struct Failure
{
	Turn	  *turn;
	ErrorData *error; /* NULL if the process ended */
	int		   nlanes;

	/* For the report, if an attempt was counted. */
	char *record;
	char *outcome;
} Failure;

static int64
back_off(const GroupConfig *config, int attempts)
{
	int64 delay = config->retry_after;

	/* A record that cannot be given up must not keep a worker busy. */
	if (attempts >= config->max_attempts)
		delay = Max(delay, USECS_PER_SEC / 100);
	for (int i = 1; i < attempts && delay > 0 && delay < MAX_BACK_OFF; i++)
		delay *= 2;
	return Max(Min(delay, MAX_BACK_OFF), config->retry_after);
}

static char *
reason_for(const ErrorData *error)
{
	const char *message = error != NULL ? error->message : "the handler's worker ended";

	return pnstrdup(message, pg_mbcliplen(message, (int) strlen(message), MAX_ERROR_BYTES));
}

/* The last test is for an erasure that has committed since we took our snapshot. */
static bool
may_be_erased(const LaneScan *scan)
{
	return !erasure_try_keep_out(scan->topic) ||
		   topic_latest(scan->topic)->layout.erasures != scan->reader->layout->erasures;
}

static void
count_attempt(Failure *failure, LaneScan *scan, const Record *record)
{
	const ConsumerGroup *group = scan->group;
	LanePosition		*position = &scan->position;
	char *reason = may_be_erased(scan) ? REASON_WITHHELD : reason_for(failure->error);
	int64 allowed = Max(group->config.max_attempts, failure->error != NULL ? 1 : FEWEST_DEATHS);
	int	  attempts = position->suspect_offset == record->offset ? position->attempts : 0;

	attempts += attempts < PG_INT32_MAX;
	failure->record =
		psprintf("group \"%s\" of topic \"%s\" failed at offset " INT64_FORMAT " in partition %d",
				 group->name, scan->topic->name, record->offset, scan->reader->partition);
	if (group->config.dead_letter_topic != NULL && attempts >= allowed &&
		dead_letter_is_possible(group, position, &reason) && dead_letter_try_lock(group))
	{
		dead_letter_send(scan->topic, group, position, record, attempts, reason);
		position_advance(scan->store, position, record->offset + 1);
		failure->outcome = psprintf("After attempt %d, the record went to topic \"%s\".", attempts,
									group->config.dead_letter_topic);
		return;
	}
	position_advance(scan->store, position, record->offset);
	position->suspect_offset = record->offset;
	position->attempts = attempts;
	position->last_error = reason;
	position->last_attempt_at = 0;
	position->retry_at = GetCurrentTimestamp() + back_off(&group->config, attempts);
	failure->outcome = psprintf("That was attempt %d. The lane waits, and tries again.", attempts);
}

static const TakenLane *
find_lane(const Failure *failure, const LanePosition *position)
{
	const TakenLane *lanes = failure->turn->taken.lanes;

	for (int i = 0; i < failure->nlanes; i++)
	{
		if (lanes[i].partition == position->partition && lanes[i].lane == position->lane)
			return &lanes[i];
	}
	return NULL;
}

static bool
note_failure(void *argument)
{
	Failure		  *failure = argument;
	const Taken	  *taken = &failure->turn->taken;
	Topic		  *topic;
	ConsumerGroup *group = turn_open_group(failure->turn, &topic);
	int			   left = failure->nlanes;
	LaneScan	   scan;

	if (group == NULL || group->generation != taken->generation)
		return true;
	turn_begin_scan(&scan, topic, group);
	while (left > 0 && lanes_next(&scan))
	{
		const TakenLane *lane = find_lane(failure, &scan.position);
		Record			 record;

		left -= lane != NULL;
		if (lane == NULL || !lane_next_record(&scan, &record) ||
			record.offset != lane->first_offset)
		{
			lane_finish_at(&scan, scan.position.next_offset);
			continue;
		}
		if (failure->error != NULL || taken->count == 1)
			count_attempt(failure, &scan, &record);
		else
			scan.position.delivered_to = Max(scan.position.delivered_to, lane->end_offset);
		position_write_served(scan.store, &scan.position);
	}
	lanes_end(&scan);
	return true;
}

static ErrorData *
note_and_report(Failure *failure)
{
	ErrorData *cause = failure->error;
	ErrorData *error = turn_transact(failure->turn, note_failure, failure);

	if (error == NULL && failure->record != NULL)
		ereport(
			WARNING,
			(errcode(cause != NULL ? cause->sqlerrcode : ERRCODE_WARNING),
			 errmsg("the handler of %s: %s", failure->record, reason_for(cause)),
			 cause != NULL && cause->detail != NULL ? errdetail_internal("%s", cause->detail) : 0,
			 errhint("%s", failure->outcome),
			 cause != NULL && cause->context != NULL ? errcontext_msg("%s", cause->context) : 0));
	return error;
}

ErrorData *
failure_count(Turn *turn, ErrorData *error)
{
	return note_and_report(&(Failure){turn, error, 1});
}

ErrorData *
failure_of_worker(const Taken *taken)
{
	Turn turn = {.group_id = taken->group_id, .taken = *taken};

	return note_and_report(&(Failure){&turn, NULL, taken->nlanes});
}
