/*
 * capture_trigger.c
 *	  The trigger that publishes a captured table's changes.
 *
 * It writes with the privilege of the captured table's owner, so whoever may
 * change the table needs none on the topic.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "cluster/citus.h"
#include "cluster/shards.h"
#include "meta/placement.h"
#include "meta/tables.h"
#include "table/capture.h"
#include "table/capture_record.h"

/* Lasts for one statement on one table. */
typedef struct Publisher
{
	uint64		 opened_at; /* catalog_changes */
	Oid			 source;	/* the captured table, of which this may be a partition */
	Oid			 owner;
	CitusTable	 citus; /* of the table that the trigger is on */
	bool		 on_shard;
	ChangeWriter changes;
} Publisher;

/* A partitioned table whose TRUNCATE has been published, so its partitions need not be. */
typedef struct Truncation
{
	Oid	  source;
	int32 topic_id;
} Truncation;

static struct
{
	FullTransactionId transaction;
	SubTransactionId  subtransaction;
	CommandId		  command;
	List			 *published;
} truncating;

static void
describe_source(Publisher *publisher, Relation table, Relation source,
				const CaptureOptions *options)
{
	publisher->source = RelationGetRelid(source);
	publisher->owner = source->rd_rel->relowner;
	change_writer_begin(&publisher->changes, table, source, options);
}

/* The ancestor that the partition's trigger was cloned from. */
static void
describe_ancestor(Publisher *publisher, Relation partition, const CaptureOptions *options)
{
	ListCell *cell;

	foreach (cell, get_partition_ancestors(RelationGetRelid(partition)))
	{
		Relation ancestor = table_open(lfirst_oid(cell), AccessShareLock);
		Trigger *trigger = capture_find(ancestor, options->topic);
		bool	 found = trigger != NULL && !trigger->tgisclone;

		if (found)
			describe_source(publisher, partition, ancestor, options);
		table_close(ancestor, AccessShareLock);
		if (found)
			return;
	}

	/* It is being detached concurrently. */
	describe_source(publisher, partition, partition, options);
}

static Publisher *
make_publisher(Relation table, const Trigger *trigger)
{
	Publisher	  *publisher = palloc0(sizeof(Publisher));
	CaptureOptions options = capture_options_of(trigger);

	publisher->citus = citus_table(RelationGetRelid(table));
	publisher->on_shard = publisher->citus.relid != RelationGetRelid(table);
	if (trigger->tgisclone)
		describe_ancestor(publisher, table, &options);
	else
		describe_source(publisher, table, table, &options);
	return publisher;
}

static void
open_topic(Publisher *publisher)
{
	if (likely(publisher->opened_at == catalog_changes))
		return;
	publisher->opened_at = catalog_changes;
	publisher->changes.topic =
		topic_open_as(publisher->changes.topic_name, publisher->owner, TOPIC_WRITE);
	publisher->changes.relays =
		publisher->on_shard && topic_is_distributed(publisher->changes.topic);
}

/* The rows of Citus's tables are in their shards, and of a shard's copies only one may publish. */
static bool
is_silent(const Publisher *publisher)
{
	return publisher->citus.spread != SPREAD_NONE &&
		   (!publisher->on_shard ||
			(publisher->citus.spread == SPREAD_REFERENCE && citus_local_node() != 0));
}

/* Whether this very command has published a truncation of the source. */
static bool
truncation_is_published(const Publisher *publisher)
{
	ListCell *cell;

	if (!FullTransactionIdEquals(truncating.transaction, GetTopFullTransactionId()) ||
		truncating.subtransaction != GetCurrentSubTransactionId() ||
		truncating.command != GetCurrentCommandId(true))
	{
		truncating.transaction = GetTopFullTransactionId();
		truncating.subtransaction = GetCurrentSubTransactionId();
		truncating.command = GetCurrentCommandId(true);
		truncating.published = NIL;
	}
	foreach (cell, truncating.published)
	{
		Truncation *done = lfirst(cell);

		if (done->source == publisher->source && done->topic_id == publisher->changes.topic->id)
			return true;
	}
	return false;
}

static void
remember_truncation(const Publisher *publisher)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Truncation	 *done = palloc(sizeof(Truncation));

	*done = (Truncation){publisher->source, publisher->changes.topic->id};
	truncating.published = lappend(truncating.published, done);
	MemoryContextSwitchTo(caller);
}

/*
 * One record in every partition says that the table is empty.  That cannot
 * describe the loss of some of its rows, nor remove keys from a compacted topic.
 */
static void
publish_truncate(Publisher *publisher, Relation table)
{
	if (truncation_is_published(publisher))
		return;
	if (RelationGetRelid(table) == publisher->source && !publisher->on_shard &&
		!topic_is_compacted(publisher->changes.topic))
	{
		publish_truncation(&publisher->changes);
		remember_truncation(publisher);
	}
	else if (table->rd_rel->relkind == RELKIND_RELATION)
	{
		Snapshot snapshot = register_latest_snapshot();

		publish_all_rows(&publisher->changes, table, snapshot, publish_delete);
		UnregisterSnapshot(snapshot);
	}
}

static void
publish(Publisher *publisher, TriggerData *fired)
{
	TupleTableSlot *row = fired->tg_trigslot;

	if (is_silent(publisher))
		return;
	open_topic(publisher);
	if (TRIGGER_FIRED_BY_TRUNCATE(fired->tg_event))
		publish_truncate(publisher, fired->tg_relation);
	else if (TRIGGER_FIRED_BY_UPDATE(fired->tg_event))
		publish_update(&publisher->changes, row, fired->tg_newslot);
	else if (TRIGGER_FIRED_BY_INSERT(fired->tg_event))
		publish_insert(&publisher->changes, row);
	else
		publish_delete(&publisher->changes, row);
}

/* The row trigger that says what to publish; NULL if only the TRUNCATE one is left. */
static const Trigger *
defining_trigger(FunctionCallInfo fcinfo)
{
	TriggerData *fired = (TriggerData *) fcinfo->context;

	if (CALLED_AS_TRIGGER(fcinfo) && fired->tg_trigger->tgnargs > 0)
	{
		if (TRIGGER_FIRED_BY_TRUNCATE(fired->tg_event))
			return capture_truncate_is_first(fired->tg_relation, fired->tg_trigger)
					   ? capture_find(fired->tg_relation, fired->tg_trigger->tgargs[0])
					   : NULL;
		if (TRIGGER_FIRED_FOR_ROW(fired->tg_event) && TRIGGER_FIRED_AFTER(fired->tg_event) &&
			fired->tg_trigger->tgnargs > 1)
			return fired->tg_trigger;
	}
	ereport(ERROR, (errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
					errmsg("this function serves only the triggers that topics.capture() makes"),
					errhint("Drop the trigger, and call topics.capture().")));
}

PG_FUNCTION_INFO_V1(topics_publish_change);
Datum
topics_publish_change(PG_FUNCTION_ARGS)
{
	const Trigger		*trigger = defining_trigger(fcinfo);
	TriggerData			*fired = (TriggerData *) fcinfo->context;
	ErrorContextCallback context = {.previous = error_context_stack,
									.callback = change_writer_error_context};

	if (trigger == NULL)
		PG_RETURN_POINTER(NULL);
	if (fcinfo->flinfo->fn_extra == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		fcinfo->flinfo->fn_extra = make_publisher(fired->tg_relation, trigger);
		MemoryContextSwitchTo(caller);
	}

	context.arg = &((Publisher *) fcinfo->flinfo->fn_extra)->changes;
	error_context_stack = &context;
	publish(fcinfo->flinfo->fn_extra, fired);
	error_context_stack = context.previous;
	PG_RETURN_POINTER(NULL);
}
