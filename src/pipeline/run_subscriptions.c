/*
 * run_subscriptions.c
 *	  CALL topics.run_subscriptions().
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/acl.h"
#include "utils/memutils.h"
#include "utils/portal.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "group/group_config.h"
#include "pipeline/delivery.h"
#include "pipeline/owner_settings.h"
#include "pipeline/restore_hold.h"
#include "pipeline/sandbox.h"
#include "pipeline/subscription.h"
#include "pipeline/turn.h"
#include "util/args.h"

#define NAP_MS 2

/* One is not enough: a worker may feed a topic that we have passed, and finish before we reach it. */
#define QUIET_ROUNDS 2

typedef struct Run
{
	ConsumerGroup *group;
	char		  *topic_name;
	Pace		   pace;
	bool		   stopped;
	bool		   waits; /* a lane is to try a record again later */
} Run;

typedef struct Call
{
	int32		  topic_id; /* or 0 for all */
	List		 *runs;
	MemoryContext turn_context;
} Call;

static void
stop(const Call *call, Run *run, int code, const char *reason)
{
	/* A mirror is not meant to run them, and says nothing unless it was asked for by name. */
	bool is_expected = run->group->config.suspended == SUSPENDED_MIRROR && call->topic_id == 0;

	ereport(
		is_expected ? DEBUG1 : WARNING,
		(errcode(code), errmsg("the subscription of group \"%s\" of topic \"%s\" cannot run: %s",
							   run->group->name, run->topic_name, reason)));
	run->stopped = true;
}

/* PL/pgSQL can fetch from any of the session's cursors by name, with no check. */
static void
check_no_cursors(const ConsumerGroup *group)
{
	if (!ThereAreNoReadyPortals() && !has_privs_of_role(group->owner, GetUserId()))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("cannot run the handler of role \"%s\" while cursors are open",
							   GetUserNameFromId(group->owner, false)),
						errdetail("It could read them."), errhint("Close them first.")));
}

static void
list_runs(Call *call)
{
	ListCell *cell;

	foreach (cell, subscription_list())
	{
		ConsumerGroup *group = lfirst(cell);
		Topic		  *topic = topic_find_by_id(group->topic_id);
		Run			  *run;

		if (topic == NULL || (call->topic_id != 0 && topic->id != call->topic_id) ||
			!(group_allows(topic, group, GetUserId()) || may_run_as(group->owner)))
			continue;
		run = palloc(sizeof(Run));
		*run = (Run){group, pstrdup(topic->name)};
		call->runs = lappend(call->runs, run);

		/* The handler would find the caller's temporary tables first, so it must be trusted. */
		if (!may_run_as(group->owner))
			stop(call, run, ERRCODE_INSUFFICIENT_PRIVILEGE, "you may not SET ROLE to its owner");
		else if (!restore_hold_try_release(group))
			stop(call, run, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, restore_hold_reason(group));
	}
}

/* Returns whether the subscription did any work, or a worker is doing some. */
static bool
take_turn(const Call *call, Run *run)
{
	MemoryContext caller = MemoryContextSwitchTo(call->turn_context);
	Turn		  turn = {.group_id = run->group->id, .in_procedure = true, .pace = run->pace};
	bool		  active;

	turn_run(&turn);
	run->pace = turn.pace;
	run->stopped = turn.gone;
	run->waits = turn.ready_at != DT_NOEND;
	if (turn.obstacle != NULL)
		stop(call, run,
			 turn.error != NULL ? turn.error->sqlerrcode : ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
			 turn.obstacle);

	active = !run->stopped && (turn.more || turn.taken.count > 0);
	if (!active && !run->stopped && turn_is_running(run->group))
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, NAP_MS,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		active = true;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(call->turn_context);
	return active;
}

static bool
run_round(const Call *call)
{
	bool	  active = false;
	ListCell *cell;

	deliver_due_records(call->topic_id, true);
	foreach (cell, call->runs)
	{
		Run *run = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (!run->stopped)
			active |= take_turn(call, run);
	}
	return active;
}

PG_FUNCTION_INFO_V1(topics_run_subscriptions);
Datum
topics_run_subscriptions(PG_FUNCTION_ARGS)
{
	Call	  call = {0};
	ListCell *cell;

	prevent_if_read_only("topics.run_subscriptions()");
	prevent_if_atomic(fcinfo, "topics.run_subscriptions()");
	if (!PG_ARGISNULL(0))
		call.topic_id = topic_get(required_string(fcinfo, 0, "topic"), GetUserId(), TOPIC_READ)->id;

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	call.turn_context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics turn", ALLOCSET_DEFAULT_SIZES);
	list_runs(&call);
	SPI_commit();

	/* Only now are the caller's SET LOCAL, locks and cursors down to those that last. */
	foreach (cell, call.runs)
	{
		if (!((Run *) lfirst(cell))->stopped)
			check_no_cursors(((Run *) lfirst(cell))->group);
	}
	owner_settings_note_session();
	sandbox_note_session_locks();
	for (int quiet = 0; quiet < QUIET_ROUNDS;)
		quiet = run_round(&call) ? 0 : quiet + 1;

	foreach (cell, call.runs)
	{
		const Run *run = lfirst(cell);

		if (run->waits && !run->stopped)
			ereport(NOTICE, (errmsg("group \"%s\" of topic \"%s\" has lanes that must wait",
									run->group->name, run->topic_name),
							 errhint("topics.lanes shows why, and until when.")));
	}
	SPI_finish();
	PG_RETURN_VOID();
}
