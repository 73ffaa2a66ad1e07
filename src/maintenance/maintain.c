/*
 * maintain.c
 *	  CALL topics.maintain().
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "cluster/call.h"
#include "maintenance/detach.h"
#include "maintenance/topic_pass.h"
#include "maintenance/trim_versions.h"
#include "meta/tables.h"
#include "util/args.h"

static Task *
new_task(const Topic *topic)
{
	Task *task = palloc(sizeof(Task));

	*task = task_begin(topic->id, topic->relid, WORKER_RETENTION, true);
	return task;
}

static List *
tasks_for_caller(FunctionCallInfo fcinfo)
{
	List	 *tasks = NIL;
	ListCell *cell;

	if (!PG_ARGISNULL(0))
		return list_make1(
			new_task(topic_get(required_string(fcinfo, 0, "topic"), GetUserId(), TOPIC_ADMIN)));
	foreach (cell, topic_list_ids())
	{
		Topic *topic = topic_find_by_id(lfirst_int(cell));

		if (topic != NULL && topic_allows(topic, GetUserId(), TOPIC_ADMIN))
			tasks = lappend(tasks, new_task(topic));
	}
	return tasks;
}

static void
maintain_topic(const Task *wanted, int error_level)
{
	/* The last pass notes what the compaction has left due. */
	static const WorkerKind kinds[] = {WORKER_RETENTION, WORKER_COMPACTION, WORKER_RETENTION};

	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		Task task = task_begin(wanted->topic_id, wanted->relid, kinds[i], true);

		topic_pass(&task);
		task_report(&task, error_level);
		if (task.error != NULL || task.gone)
			return;
	}
}

static void
maintain_on_owners(const Task *task, int error_level)
{
	Topic *topic = topic_find_by_id(task->topic_id);

	if (topic == NULL || !topic_is_distributed(topic))
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	run_on_owners(topic, "CALL topics.maintain(%L)", error_level, true);
	PopActiveSnapshot();
	SPI_commit();
}

PG_FUNCTION_INFO_V1(topics_maintain);

Datum
topics_maintain(PG_FUNCTION_ARGS)
{
	int			  error_level = PG_ARGISNULL(0) ? WARNING : ERROR;
	List		 *tasks;
	ListCell	 *cell;
	MemoryContext context;
	Task		  task;
	bool		  tidy_database;

	prevent_if_read_only("topics.maintain()");
	prevent_if_atomic(fcinfo, "topics.maintain()");

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	tasks = tasks_for_caller(fcinfo);
	tidy_database = tasks != NIL || has_privs_of_role(GetUserId(), ROLE_PG_DATABASE_OWNER);
	SPI_commit();

	context = AllocSetContextCreate(CurrentMemoryContext, "pg_topics task", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(context);

	/* Snapshots that are found before a compaction do not hold its copies. */
	task = task_begin(NO_TOPIC, InvalidOid, WORKER_RETENTION, false);
	if (tasks != NIL)
		drop_detached_segments(&task);
	foreach (cell, tasks)
	{
		maintain_topic(lfirst(cell), error_level);
		maintain_on_owners(lfirst(cell), error_level);
		MemoryContextSwitchTo(context);
		MemoryContextReset(context);
	}
	if (tidy_database)
	{
		task = task_begin(NO_TOPIC, InvalidOid, WORKER_RETENTION, true);
		drop_detached_segments(&task);
		trim_catalog(&task, &(Trim){0});
		task_report(&task, WARNING);
	}
	SPI_finish();

	/* Whatever had to wait is now the worker's. */
	schedule_wake_worker(MyDatabaseId, WORKER_RETENTION);
	PG_RETURN_VOID();
}
