/*
 * move.c
 *	  CALL topics.move_partition(): the series of transactions that moves a partition.
 *
 * Only this backend knows how far a move has got, and nothing changes for users
 * until the last transaction.  So a move that fails anywhere needs no undoing.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "admin/mirror/fields.h"
#include "cluster/admin/move.h"
#include "meta/placement.h"
#include "util/args.h"
#include "util/errcodes.h"

/* A switch that fails has held producers up for a few of these timeouts. */
#define FIRST_TIMEOUT_MS   100
#define LONGEST_TIMEOUT_MS 300

#define FIRST_REST_MS	50
#define LONGEST_REST_MS 2000

#define MAX_RESTARTS 10

/* After so many failed switches, the caller hears what we are waiting for. */
#define QUIET_FAILURES 3

typedef struct Move
{
	const char	 *topic;
	int			  partition;
	int			  target;
	int32		  number; /* tells its staged segments from those of other moves */
	int			  source;
	Jsonb		 *progress; /* what copy_part last returned, or NULL */
	bool		  caught_up;
	int			  failures;
	MemoryContext context;
} Move;

typedef struct StepCall
{
	TransactionBody body;
	void		   *argument;
} StepCall;

void
begin_procedure(FunctionCallInfo fcinfo, const char *command)
{
	prevent_if_read_only(command);
	prevent_if_atomic(fcinfo, command);
	SPI_connect_ext(SPI_OPT_NONATOMIC);
}

/*
 * Citus ends a deadlock across nodes by cancelling one side.  Only its hook for reports
 * tells that from a user's request, and only until the transaction ends.
 */
static void
rethrow_naming_deadlock(void)
{
	ErrorData *error;

	if (geterrcode() != ERRCODE_QUERY_CANCELED || emit_log_hook == NULL)
		PG_RE_THROW();
	MemoryContextSwitchTo(TopTransactionContext);
	error = CopyErrorData();
	FlushErrorState();
	emit_log_hook(error);
	ReThrowError(error);
}

/* A second connection to a node would wait for the locks of the first. */
static bool
call_step(void *argument)
{
	StepCall *call = argument;

	MemoryContextSwitchTo(CurTransactionContext);
	set_config_option("citus.multi_shard_modify_mode", "sequential", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_LOCAL, true, 0, false);
	PushActiveSnapshot(GetTransactionSnapshot());
	PG_TRY();
	{
		call->body(call->argument);
	}
	PG_CATCH();
	{
		rethrow_naming_deadlock();
	}
	PG_END_TRY();
	PopActiveSnapshot();
	return true;
}

static ErrorData *
try_step(TransactionBody body, void *argument)
{
	MemoryContext caller = CurrentMemoryContext;
	ErrorData	 *error;

	CHECK_FOR_INTERRUPTS();
	SPI_commit();
	XactIsoLevel = XACT_READ_COMMITTED;
	error = try_spi_transaction(call_step, &(StepCall){body, argument});
	MemoryContextSwitchTo(caller);
	return error;
}

static bool
is_worth_retrying(const ErrorData *error)
{
	return error_class(error) == ERROR_CLASS_LOCK || error_class(error) == ERROR_CLASS_CONFLICT;
}

/* The random part keeps two moves from meeting again. */
static void
rest(int failures)
{
	int ms = Min(FIRST_REST_MS << Min(failures, 16), LONGEST_REST_MS);

	WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
			  (long) pg_prng_uint64_range(&pg_global_prng_state, ms / 2, ms), PG_WAIT_EXTENSION);
}

void
run_with_retries(TransactionBody body, void *argument)
{
	ErrorData *error;

	for (int failures = 0; (error = try_step(body, argument)) != NULL; failures++)
	{
		if (!is_worth_retrying(error))
			ReThrowError(error);
		FreeErrorData(error);
		rest(failures);
	}
}

Topic *
get_distributed_topic(const char *name)
{
	Topic *topic = topic_get(name, GetUserId(), TOPIC_ADMIN);

	if (!topic_is_distributed(topic))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("topic \"%s\" is not distributed", name),
						errhint("Call topics.distribute_topic() first.")));
	return topic;
}

static bool
add_route_step(void *node)
{
	catalog_execute("SELECT topics_data.add_route($1)", INT4_ARG(*(int *) node));
	return true;
}

void
add_route(int node)
{
	run_with_retries(add_route_step, &node);
}

static bool
spread_topic_step(void *name)
{
	catalog_execute("SELECT topics_data.spread_topic($1)",
					TEXT_ARG(get_distributed_topic(name)->name));
	return true;
}

void
spread_topic(const char *name)
{
	run_with_retries(spread_topic_step, unconstify(char *, name));
}

static void
set_progress(Move *move, Jsonb *progress)
{
	MemoryContext caller = MemoryContextSwitchTo(move->context);

	if (move->progress != NULL)
		pfree(move->progress);
	move->progress =
		progress != NULL ? DatumGetJsonbP(datumCopy(JsonbPGetDatum(progress), false, -1)) : NULL;
	move->caught_up = progress != NULL && !field_flag(progress, "more");
	MemoryContextSwitchTo(caller);
}

#define MOVE_ARGS(move) \
	TEXT_ARG((move)->topic), INT4_ARG((move)->partition), INT4_ARG((move)->source), \
		INT4_ARG((move)->target), INT4_ARG((move)->number), \
		((SqlArg){JSONBOID, PointerGetDatum((move)->progress), (move)->progress == NULL})

/* Another move may have taken the partition elsewhere, or even to our target. */
static bool
copy_part(void *argument)
{
	Move  *move = argument;
	Topic *topic = get_distributed_topic(move->topic);

	topic_check_partition(topic, move->partition, topic->layout.partitions);
	if (move->source != topic->layout.owners[move->partition])
		set_progress(move, NULL);
	move->source = (int) topic->layout.owners[move->partition];
	if (move->source != move->target)
		set_progress(move, fields_query("SELECT topics_data.copy_part($1, $2, $3, $4, $5,"
										" coalesce($6, '{}'))",
										SQL_ARGS(MOVE_ARGS(move))));
	return true;
}

static bool
switch_owner(void *argument)
{
	Move *move = argument;
	int	  timeout_ms = Min(FIRST_TIMEOUT_MS * (1 + move->failures), LONGEST_TIMEOUT_MS);

	get_distributed_topic(move->topic);
	catalog_execute("SELECT topics_data.switch_partition($1, $2, $3, $4, $5, $6, $7)",
					MOVE_ARGS(move), INT4_ARG(timeout_ms));
	return true;
}

/* What a prepared transaction asks of maintenance may be done before it commits. */
static bool
request_maintenance(void *argument)
{
	catalog_execute("SELECT topics_data.on_every_node($1, 'topics_data.request_maintenance($1[1])',"
					" '{}')",
					TEXT_ARG(((Move *) argument)->topic));
	return true;
}

void
move_partition(const char *topic, int partition, int target)
{
	Move move = {topic,	  partition,
				 target,  (int32) pg_prng_uint64_range(&pg_global_prng_state, 1, PG_INT32_MAX),
				 NO_NODE, .context = CurrentMemoryContext};
	int	 restarts = 0;

	while (move.source != target)
	{
		bool	   switching = move.caught_up;
		ErrorData *error = try_step(switching ? switch_owner : copy_part, &move);

		if (error == NULL && switching)
			break;
		if (error == NULL)
			continue;
		if (error->sqlerrcode == ERRCODE_TOPICS_LOG_CUT && ++restarts <= MAX_RESTARTS)
			set_progress(&move, NULL);
		else if (!is_worth_retrying(error) && error->sqlerrcode != ERRCODE_TOPICS_NOT_OWNER)
			ReThrowError(error);
		else
		{
			if (move.failures == QUIET_FAILURES)
				ereport(NOTICE, (errmsg("waiting to move partition %d of topic \"%s\": %s",
										partition, topic, error->message)));
			rest(move.failures++);
		}
		move.caught_up = false;
		FreeErrorData(error);
	}
	set_progress(&move, NULL);
	run_with_retries(request_maintenance, &move);
}

PG_FUNCTION_INFO_V1(topics_move_partition);
Datum
topics_move_partition(PG_FUNCTION_ARGS)
{
	char  *name = required_string(fcinfo, 0, "topic");
	int	   partition = DatumGetInt32(required_arg(fcinfo, 1, "partition"));
	char  *node_name = required_string(fcinfo, 2, "node_name");
	int	   node_port = DatumGetInt32(required_arg(fcinfo, 3, "node_port"));
	Topic *topic;
	int	   target;

	begin_procedure(fcinfo, "topics.move_partition()");
	topic = get_distributed_topic(name);
	topic_check_partition(topic, partition, topic->layout.partitions);
	target = linitial_int(
		catalog_query_ids("SELECT topics_data.find_target($1, $2, $3)",
						  SQL_ARGS(TEXT_ARG(node_name), INT4_ARG(node_port),
								   INT4_ARG((int32) topic->layout.owners[partition]))));
	if (target == topic->layout.owners[partition])
		ereport(NOTICE, (errmsg("partition %d of topic \"%s\" is already on that node, skipping",
								partition, name)));
	else
	{
		add_route((int) topic->layout.owners[partition]);
		add_route(target);
		spread_topic(name);
		move_partition(name, partition, target);
	}
	SPI_finish();
	PG_RETURN_VOID();
}
