/*
 * maintain.c
 *	  CALL topics.maintain().
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "utils/acl.h"
#include "utils/memutils.h"

#include "catalog/args.h"
#include "catalog/tables.h"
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
		return list_make1(
			new_job(topic_get(required_string(fcinfo, 0, "topic"), GetUserId(), TOPIC_ADMIN)));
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
