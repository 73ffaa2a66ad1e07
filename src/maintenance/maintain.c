/*
 * maintain.c
 *	  CALL topics.maintain(), and the state of each topic's maintenance.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/args.h"
#include "catalog/tables.h"
#include "log/shared.h"
#include "maintenance/tidy.h"
#include "maintenance/unlink.h"
#include "maintenance/visit.h"

static Job *
new_job(const Topic *topic)
{
	Job *job = palloc(sizeof(Job));

	*job = job_begin(topic->id, topic->handle, WORKER_RETENTION, true);
	return job;
}

static List *
jobs_for_caller(FunctionCallInfo fcinfo)
{
	List	 *jobs = NIL;
	ListCell *cell;

	if (!PG_ARGISNULL(0))
	{
		char  *name = required_string(fcinfo, 0, "topic");
		Topic *topic = topic_find(name);

		if (topic == NULL)
			topic_not_found(name);
		topic_check_access(topic, GetUserId(), TOPIC_ADMIN);
		return list_make1(new_job(topic));
	}
	foreach (cell, topic_list_ids())
	{
		Topic *topic = topic_find_by_id(lfirst_int(cell));

		if (topic != NULL && topic_allows(topic, GetUserId(), TOPIC_ADMIN))
			jobs = lappend(jobs, new_job(topic));
	}
	return jobs;
}

static void
maintain_topic(const Job *wanted, int error_level)
{
	/* The last look is to note what the compaction has left due. */
	static const WorkerKind kinds[] = {WORKER_RETENTION, WORKER_COMPACTION, WORKER_RETENTION};

	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		Job job = job_begin(wanted->topic_id, wanted->handle, kinds[i], true);

		visit_topic(&job);
		job_report(&job, error_level);
		if (job.error != NULL || job.gone)
			return;
	}
}

PG_FUNCTION_INFO_V1(topics_maintain);

Datum
topics_maintain(PG_FUNCTION_ARGS)
{
	int			  error_level = PG_ARGISNULL(0) ? WARNING : ERROR;
	List		 *jobs;
	ListCell	 *cell;
	MemoryContext context;
	Job			  job;
	bool		  do_chores;

	prevent_if_read_only("topics.maintain()");
	if (fcinfo->context == NULL || !IsA(fcinfo->context, CallContext) ||
		castNode(CallContext, fcinfo->context)->atomic)
		ereport(ERROR,
				(errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				 errmsg("topics.maintain() cannot run inside a transaction block or a function"),
				 errhint("It commits as it goes. Call it on its own, with autocommit on.")));

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	jobs = jobs_for_caller(fcinfo);
	do_chores = jobs != NIL || has_privs_of_role(GetUserId(), ROLE_PG_DATABASE_OWNER);
	SPI_commit();

	context = AllocSetContextCreate(CurrentMemoryContext, "pg_topics job", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(context);
	foreach (cell, jobs)
	{
		maintain_topic(lfirst(cell), error_level);
		MemoryContextReset(context);
	}
	if (do_chores)
	{
		job = job_begin(NO_TOPIC, InvalidOid, WORKER_RETENTION, true);
		drop_unlinked_segments(&job);
		trim_catalog(&job, &(Trim){0});
		job_report(&job, WARNING);
	}
	SPI_finish();

	/* Whatever had to wait is now the worker's. */
	upkeep_request(MyDatabaseId, WORKER_RETENTION);
	PG_RETURN_VOID();
}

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
	if (upkeep_database(MyDatabaseId)->workers[WORKER_RETENTION].refused)
		return "no background worker slot is free";
	return NULL;
}

static void
put_status(ReturnSetInfo *result, const Topic *topic)
{
	TopicUpkeep slot = upkeep_read_topic(topic->id, topic->handle, false);
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next_run = NEVER;
	TimestampTz late_since = now;
	const char *problem = NULL;
	Datum		values[STATUS_COLUMNS];
	bool		nulls[STATUS_COLUMNS] = {false};

	for (int kind = 0; kind < WORKER_KINDS && OidIsValid(slot.handle); kind++)
	{
		const Duty *duty = &slot.duties[kind];

		next_run = Min(next_run, duty->due_at);
		late_since = Min(late_since, duty->late_since != 0 ? duty->late_since : duty->due_at);
		if (problem == NULL && duty->problem[0] != '\0')
			problem = duty->problem;
	}
	if (problem == NULL && late_since < now)
		problem = why_no_worker();

	values[STATUS_TOPIC] = CStringGetTextDatum(topic->name);
	values[STATUS_LAST_RUN] = TimestampTzGetDatum(slot.last_run);
	nulls[STATUS_LAST_RUN] = slot.last_run == 0;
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
		if (topic == NULL || !topic_allows(topic, GetUserId(), TOPIC_DESCRIBE))
			continue;
		upkeep_note_read(topic);
		put_status((ReturnSetInfo *) fcinfo->resultinfo, topic);
	}
	return (Datum) 0;
}
