/*
 * mirror.c
 *	  CALL topics.mirror(): its steps, and when one is refused or starts the copy afresh.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "admin/admin.h"
#include "admin/erase.h"
#include "admin/mirror/copy_waiting.h"
#include "cluster/repeat.h"
#include "maintenance/limits.h"
#include "maintenance/segment_state.h"
#include "meta/definition.h"
#include "util/args.h"
#include "util/errcodes.h"
#include "write/validate.h"

/* How long a call waits for a transaction at the source that has an undecided record. */
#define MAX_WAITS 20
#define WAIT_MS	  50

typedef struct MirrorCall
{
	const char	 *name;
	const char	 *server;
	MemoryContext context;
	int64		 *goal;			/* the source's high watermarks at the first step */
	bool		  reached_goal; /* so the next step must end the chase */
	bool		  must_refill;
	bool		  refilled;
	int			  waits;
	TransactionId blocker;
} MirrorCall;

/* With the caller's own privileges. */
static void
call_function(const char *sql, int nargs, Oid *types, Datum *values)
{
	SPI_connect();
	if (SPI_execute_with_args(sql, nargs, types, values, NULL, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", sql);
	SPI_finish();
}

/* The name's lock makes two calls take turns, each with a later snapshot than the one before. */
static Topic *
open_target(const char *name)
{
	Topic *topic;

	if (topic_find(name) != NULL)
		topic_get(name, GetUserId(), TOPIC_ADMIN);
	object_lock(LOCK_TOPIC_NAME, 0, name_hash(name), ExclusiveLock, true);
	AcceptInvalidationMessages();
	if (topic_find(name) == NULL)
		call_function("SELECT topics.create_topic($1)", 1, &(Oid){TEXTOID},
					  &(Datum){CStringGetTextDatum(name)});
	topic = topic_get(name, GetUserId(), TOPIC_ADMIN);
	refuse_if_distributed(topic, "topics.mirror()");
	return admin_exclude_producers(topic, "mirror");
}

/* Returns the topic's row of topics_data.mirror, or NULL before its first step. */
static Jsonb *
load_progress(MirrorStep *step)
{
	Jsonb *row =
		fields_query("SELECT to_jsonb(m) FROM topics_data.stored_mirror m WHERE topic_id = $1",
					 SQL_ARGS(INT4_ARG(step->topic->id)));
	Jsonb *fields = row != NULL ? row : FIELDS("'position', $1", INT4_ARG(-1));

	step->copied = field_offsets(fields, "copied");
	step->checksums = field_offsets(fields, "checksums");
	step->end_offsets = field_offsets(fields, "end_offsets");
	step->position = field_number(fields, "position", -1, PG_INT64_MAX);

	if (memcmp(log_end_offsets(step->topic), step->end_offsets, sizeof(int64) * MAX_PARTITIONS) !=
		0)
		refuse_target(step,
					  "It has taken records of its own, from a producer or a captured table.");
	if (row != NULL && field_number(row, "epoch", 0, PG_INT32_MAX) != step->topic->layout.nresizes)
		refuse_target(step, "It has been resized here.");
	return row;
}

static void
save_progress(const MirrorStep *step, TimestampTz tombstones_after, int64 producers_since)
{
	int width = step->topic->layout.width;

	catalog_execute("DELETE FROM topics_data.mirror WHERE topic_id = $1",
					INT4_ARG(step->topic->id));
	catalog_execute(
		"INSERT INTO topics_data.mirror (topic_id, created_at, system, timeline, copied, checksums,"
		" end_offsets, epoch, position, tombstones_after, producers_since, erasures)"
		" SELECT $1, d.created_at, d.system, d.timeline, $3, $4, $5, $6, $7, $8, $9,"
		" d.erasures"
		" FROM jsonb_to_record($2) AS d (created_at timestamptz, system bigint, timeline bigint,"
		" erasures bigint)",
		INT4_ARG(step->topic->id), JSONB_ARG(step->described), INT8S_ARG(step->copied, width),
		INT8S_ARG(step->checksums, width), INT8S_ARG(step->end_offsets, width),
		INT4_ARG(step->topic->layout.nresizes), INT8_ARG(step->position),
		TIME_ARG(tombstones_after), INT8_ARG(producers_since));
}

static void
take_description(Jsonb *fields, Bytes unused, void *context)
{
	MirrorStep *step = context;

	if (fields != NULL && step->described == NULL)
		step->described = memcpy(MemoryContextAlloc(CurTransactionContext, VARSIZE(fields)), fields,
								 VARSIZE(fields));
}

static void
check_source(MirrorStep *step, Jsonb *progress)
{
	int cut = (int) field_number(step->described, "cut", -1, MAX_PARTITIONS);

	if (catalog_execute("SELECT WHERE $1 ->> 'instance' = topics_data.instance()",
						JSONB_ARG(step->described)) > 0)
		refuse_target(step, "The server that it would be copied from is this very database.");
	if (progress == NULL)
		return;
	if (field_time(progress, "created_at") != field_time(step->described, "created_at"))
		refuse_source(step, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
					  "It is another topic of that name, or has been dropped and made again.");
	if (cut >= 0)
		refuse_source(step, ERRCODE_TOPICS_LOG_CUT,
					  psprintf("Its partition %d lacks records that were copied, as after a "
							   "failover or a restore.",
							   cut));
	log_check_resizes(step);
}

static Oid
type_field(Jsonb *fields, const char *name)
{
	static const Oid types[] = {TEXTOID, BYTEAOID, JSONOID, JSONBOID};

	for (size_t i = 0; i < lengthof(types); i++)
	{
		if (strcmp(field_string(fields, name), topic_type_name(types[i], false)) == 0)
			return types[i];
	}
	bad_field(name);
}

static bool
source_has_erased(const MirrorStep *step, Jsonb *progress)
{
	return field_number(step->described, "erasures", 0, PG_INT64_MAX) !=
		   field_number(progress, "erasures", 0, PG_INT64_MAX);
}

/* Whether going on from the last step could give another topic than the source's. */
static bool
needs_fresh_copy(const MirrorStep *step, Jsonb *progress, const TopicConfig *config)
{
	const Topic *topic = step->topic;
	TimestampTz	 compacted_at = field_time(step->described, "compacted_at");
	int64 tombstone_retention = Min(config->tombstone_retention, topic->config.tombstone_retention);

	if (config->partitioner != topic->config.partitioner)
		bad_field("partitioner");

	if (source_has_erased(step, progress))
		return true;

	/* A tombstone may have come and gone there, and left us the value that it deleted. */
	if (compacted_at != 0 &&
		compacted_at >= time_after(field_time(progress, "tombstones_after"), tombstone_retention))
		return true;

	/* We may have records of the old types that the source has removed. */
	if (!type_holds(type_field(step->described, "key_type"), topic->key_type) ||
		!type_holds(type_field(step->described, "value_type"), topic->value_type))
		return true;

	/* Our maintenance has removed records by settings that the source no longer has. */
	for (int p = 0; p < topic->layout.width; p++)
	{
		if (topic->layout.lost_below[p] > step->source_start[p])
			return memcmp(config, &topic->config, sizeof(TopicConfig)) != 0;
	}
	return false;
}

static void
copy_definition(MirrorStep *step, Jsonb *config)
{
	Oid key_type = type_field(step->described, "key_type");
	Oid value_type = type_field(step->described, "value_type");

	if (catalog_execute("UPDATE topics_data.topic SET config = $2 WHERE id = $1 AND config <> $2",
						INT4_ARG(step->topic->id), JSONB_ARG(config)) > 0)
		step_changed_topic(step);
	if (key_type == step->topic->key_type && value_type == step->topic->value_type)
		return;
	call_function("SELECT topics.set_types($1, $2, $3)", 3,
				  (Oid[]){TEXTOID, REGTYPEOID, REGTYPEOID},
				  (Datum[]){CStringGetTextDatum(step->topic->name), ObjectIdGetDatum(key_type),
							ObjectIdGetDatum(value_type)});
	step_changed_topic(step);
}

/* Transaction ids mean the same only on one timeline of one cluster. */
static bool
has_same_history(Jsonb *progress, Jsonb *described)
{
	return field_number(progress, "system", PG_INT64_MIN, PG_INT64_MAX) ==
			   field_number(described, "system", PG_INT64_MIN, PG_INT64_MAX) &&
		   field_number(progress, "timeline", 0, PG_UINT32_MAX) ==
			   field_number(described, "timeline", 0, PG_UINT32_MAX);
}

static void
copy_topic(MirrorCall *call, MirrorStep *step, Jsonb *progress)
{
	Jsonb *settings =
		options_merge(topic_options, NULL, field_container(step->described, "config"));
	TimestampTz tombstones_after = field_time(step->described, "uncompacted_since");
	int64		producers_since = 0;
	TopicConfig config;

	options_parse(topic_options, settings, &config);
	if (progress == NULL)
	{
		groups_adopt(step);
		log_clear(step, &config);
	}
	else if (call->must_refill || needs_fresh_copy(step, progress, &config))
	{
		/* In one transaction, so that the old copy stays until the new one is whole. */
		step->unlimited = call->refilled = true;
		step->keeps_times = !call->must_refill;
		if (source_has_erased(step, progress))
			note_erasure(step->topic);
		log_clear(step, &config);
		scheduled_clear(step);
	}
	else
	{
		tombstones_after = field_time(progress, "tombstones_after");
		if (has_same_history(progress, step->described))
			producers_since = field_number(progress, "producers_since", 0, PG_INT64_MAX);
	}

	copy_definition(step, settings);
	log_copy(step);
	groups_copy(step);
	scheduled_copy(step);
	if (step_is_complete(step))
	{
		producers_copy(step, producers_since);
		producers_since = field_number(step->described, "oldest_transaction", 0, PG_INT64_MAX);
		tombstones_after = field_time(step->described, "as_of");
	}
	call->must_refill = step_is_complete(step) && !call->refilled && groups_miss_records(step);
	save_progress(step, tombstones_after, producers_since);
	definition_store(step->topic->id);
}

/* A source that writes faster than we copy must not keep the call going for ever. */
static void
note_goal(MirrorCall *call, const MirrorStep *step)
{
	if (call->goal == NULL)
		call->goal =
			memcpy(MemoryContextAlloc(call->context, sizeof(int64) * MAX_PARTITIONS),
				   field_offsets(step->described, "watermarks"), sizeof(int64) * MAX_PARTITIONS);
	call->reached_goal = true;
	for (int p = 0; p < MAX_PARTITIONS; p++)
		call->reached_goal &= call->goal[p] <= Max(step->end_offsets[p], step->source_start[p]);
}

/* Only the flags of the result outlast the transaction. */
static MirrorStep
take_step(MirrorCall *call)
{
	Topic	  *topic = open_target(call->name);
	MirrorStep step = {.source = source_open(call->server, call->name),
					   .topic = topic,
					   .unlimited = call->reached_goal,
					   .keeps_times = true};
	Jsonb	  *progress = load_progress(&step);

	groups_check_unmoved(&step, 0);
	scheduled_check_unused(&step, progress == NULL);
	source_ask(&step.source, "topic", progress, take_description, &step);
	step.source_start = field_offsets(step.described, "start_offsets");
	step.source_lost_below = field_offsets(step.described, "lost_below");
	check_source(&step, progress);
	copy_topic(call, &step, progress);
	note_goal(call, &step);
	source_close(&step.source);
	return step;
}

/*
 * Under load some record is always undecided, so the call ends once the oldest
 * such transaction is no longer the one that it met first.
 */
static bool
needs_another_step(MirrorCall *call, const MirrorStep *step)
{
	if (step->more || call->must_refill)
		return true;
	if (!step->withholds && (!TransactionIdIsValid(step->blocker) ||
							 (call->waits > 0 && step->blocker != call->blocker)))
		return false;
	if (call->waits++ == MAX_WAITS)
	{
		ereport(
			WARNING,
			(errcode(ERRCODE_OBJECT_IN_USE),
			 errmsg("the copy of topic \"%s\" is not complete", call->name),
			 errdetail("Transaction %u on server \"%s\" has written to it, and is still open or "
					   "prepared.",
					   step->blocker, call->server),
			 errhint("Mirror again after it has ended, and before you switch.")));
		return false;
	}
	if (call->waits == 1)
		call->blocker = step->blocker;
	WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, WAIT_MS, PG_WAIT_EXTENSION);
	return true;
}

PG_FUNCTION_INFO_V1(topics_mirror);
Datum
topics_mirror(PG_FUNCTION_ARGS)
{
	MirrorCall call = {required_string(fcinfo, 0, "topic"), required_string(fcinfo, 1, "server"),
					   CurrentMemoryContext};
	MirrorStep step;

	prevent_if_read_only("topics.mirror()");
	prevent_if_atomic(fcinfo, "topics.mirror()");
	check_topic_name(call.name);
	source_check_server(call.server);

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	SPI_commit();
	do
	{
		/* What a step allocates goes with its transaction. */
		MemoryContext caller = MemoryContextSwitchTo(CurTransactionContext);

		CHECK_FOR_INTERRUPTS();
		XactIsoLevel = XACT_READ_COMMITTED;
		PushActiveSnapshot(GetTransactionSnapshot());
		step = take_step(&call);
		PopActiveSnapshot();
		MemoryContextSwitchTo(caller);
		SPI_commit();
	} while (needs_another_step(&call, &step));
	SPI_finish();
	PG_RETURN_VOID();
}
