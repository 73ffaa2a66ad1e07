/*
 * subscription_status.c
 *	  The columns of topics.groups that say whether a subscription is running.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "pipeline/restore_hold.h"
#include "pipeline/runner_pool.h"
#include "report/status_rows.h"
#include "util/monitor.h"

/* A shorter wait for a runner is the ordinary taking of turns. */
#define LONG_WAIT (5 * USECS_PER_SEC)

#define NO_SLOT "no background worker slot is free; raise max_worker_processes"

/* A subscription with nothing to do needs no process, as a commit starts one. */
static const char *
worker_problem(const ConsumerGroup *group, bool may_use)
{
	const DispatcherState *dispatcher = schedule_dispatcher(MyDatabaseId);
	PoolReport			   report;

	if (subscription_workers == 0)
		return "pg_topics.subscription_workers is 0";
	dispatcher_start_if_due(MyDatabaseId);
	if (!pool_report(group->id, &report))
		return dispatcher->latch == NULL && dispatcher->refused ? NO_SLOT : NULL;
	if (report.entry.problem[0] != '\0')
		return may_use ? pstrdup(report.entry.problem)
					   : "an error keeps it from reading its records";
	if (report.entry.evicted_at != 0)
		return "the handler did not return, and takes turns with others that are slow or loop";
	if (report.entry.running > 0 || report.entry.due_since == 0 ||
		GetCurrentTimestamp() <
			report.entry.due_since + (report.refused ? USECS_PER_SEC : LONG_WAIT))
		return NULL;
	return report.refused ? NO_SLOT : "all workers are busy; raise pg_topics.subscription_workers";
}

static const char *
find_state(const Topic *topic, const ConsumerGroup *group, bool may_use, const char **problem)
{
	Handler handler;

	*problem = NULL;
	if (RecoveryInProgress())
		return "standby";
	if (group->paused)
		return "paused";
	*problem = subscription_obstacle(topic, group, &handler);
	if (group->config.suspended == SUSPENDED_MIRROR)
		return "mirror";
	if (*problem == NULL)
		*problem = restore_hold_reason(group);
	if (*problem == NULL)
		*problem = worker_problem(group, may_use);
	return *problem != NULL ? "stopped" : "running";
}

PG_FUNCTION_INFO_V1(topics_subscription_status);
Datum
topics_subscription_status(PG_FUNCTION_ARGS)
{
	ConsumerGroup *group = group_find_by_id(PG_GETARG_INT32(0));
	bool		   is_subscribed = group != NULL && group->config.handler != NULL;
	Status		   status;
	bool		   may_use;

	if (!status_begin(&status, fcinfo, is_subscribed ? group->topic_id : 0) || !is_subscribed)
		return 0;
	may_use = group_allows(status.topic, group, GetUserId());
	if (may_use || user_is_monitor())
	{
		const char *problem;

		status_add_text(&status, group->config.handler);
		status_add_text(&status, find_state(status.topic, group, may_use, &problem));
		status_add_text(&status, problem);
		status_put_row(&status);
	}
	status_end(&status);
	return 0;
}
