/*
 * maintenance_status.c
 *	  The rows of topics.maintenance.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "store/maintenance_request.h"
#include "store/topic_schedule.h"
#include "util/monitor.h"

enum
{
	STATUS_TOPIC,
	STATUS_LAST_RUN,
	STATUS_NEXT_RUN,
	STATUS_LATE,
	STATUS_PROBLEM,
	STATUS_COLUMNS
};

static const char *
why_no_worker(void)
{
	if (!maintenance_enabled)
		return "pg_topics.maintenance is off";
	if (schedule_worker_was_refused())
		return "no background worker slot is free";
	return NULL;
}

/* An error's message could quote a record. */
static const char *
shown_problem(const Topic *topic, const Duty *duty)
{
	if (duty->failed && !topic_allows(topic, GetUserId(), TOPIC_READ) &&
		!topic_allows(topic, GetUserId(), TOPIC_ADMIN))
		return "an error, which the server's log has";
	return duty->problem;
}

static void
put_status(ReturnSetInfo *result, const Topic *topic)
{
	TopicSchedule schedule;
	bool		  scheduled = schedule_read_topic((TopicRef){topic->id, topic->relid}, &schedule);
	TimestampTz	  now = GetCurrentTimestamp();
	TimestampTz	  next_run = NEVER;
	TimestampTz	  late_since = now;
	const char	 *problem = NULL;
	Datum		  values[STATUS_COLUMNS];
	bool		  nulls[STATUS_COLUMNS] = {false};

	for (int kind = 0; kind < WORKER_KINDS && scheduled; kind++)
	{
		const Duty *duty = &schedule.duties[kind];

		next_run = Min(next_run, duty->due_at);
		late_since = Min(late_since, duty->late_since != 0 ? duty->late_since : duty->due_at);
		if (problem == NULL && duty->problem[0] != '\0')
			problem = shown_problem(topic, duty);
	}
	if (problem == NULL && late_since < now)
		problem = why_no_worker();

	values[STATUS_TOPIC] = CStringGetTextDatum(topic->name);
	values[STATUS_LAST_RUN] = TimestampTzGetDatum(schedule.last_run);
	nulls[STATUS_LAST_RUN] = schedule.last_run == 0;
	values[STATUS_NEXT_RUN] = TimestampTzGetDatum(next_run);
	nulls[STATUS_NEXT_RUN] = !IS_VALID_TIMESTAMP(next_run);
	values[STATUS_LATE] = DirectFunctionCall2(timestamp_mi, TimestampTzGetDatum(now),
											  TimestampTzGetDatum(late_since));
	values[STATUS_PROBLEM] = problem != NULL ? CStringGetTextDatum(problem) : 0;
	nulls[STATUS_PROBLEM] = problem == NULL;
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

PG_FUNCTION_INFO_V1(topics_maintenance_status);

Datum
topics_maintenance_status(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach (cell, topic_list_ids())
	{
		Topic *topic = topic_find_by_id(lfirst_int(cell));

		CHECK_FOR_INTERRUPTS();
		if (topic == NULL ||
			!(topic_allows(topic, GetUserId(), TOPIC_DESCRIBE) || user_is_monitor()))
			continue;
		maintenance_note_read(topic);
		put_status((ReturnSetInfo *) fcinfo->resultinfo, topic);
	}
	return (Datum) 0;
}
