/*
 * rebalance.c
 *	  CALL topics.rebalance(): moving partitions until the nodes have even shares.
 *
 * Each move is chosen afresh, so other moves and changes to the cluster may come between.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "admin/mirror/fields.h"
#include "cluster/admin/move.h"
#include "meta/placement.h"
#include "util/args.h"

typedef struct Rebalance
{
	const char	 *only_topic; /* or NULL for all of the caller's */
	MemoryContext context;

	/* The next move; "topic" is NULL if there is none. */
	char *topic;
	int	  partition;
	int	  target;
} Rebalance;

static List *
topic_names(const Rebalance *rebalance, int level_for_others)
{
	List	 *names = NIL;
	ListCell *cell;

	if (rebalance->only_topic != NULL)
		return list_make1(pstrdup(get_distributed_topic(rebalance->only_topic)->name));
	foreach (cell, topic_list_ids())
	{
		Topic *topic = topic_find_by_id(lfirst_int(cell));

		if (topic == NULL || !topic_is_distributed(topic))
			continue;
		if (topic_allows(topic, GetUserId(), TOPIC_ADMIN))
			names = lappend(names, pstrdup(topic->name));
		else if (topic_allows(topic, GetUserId(), TOPIC_DESCRIBE))
			ereport(level_for_others,
					(errmsg("skipping topic \"%s\", as only its owner can move it", topic->name)));
	}
	return names;
}

static bool
choose_move(void *argument)
{
	Rebalance		*rebalance = argument;
	ArrayBuildState *names = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	Jsonb			*move;
	ListCell		*cell;

	foreach (cell, topic_names(rebalance, DEBUG1))
		accumArrayResult(names, CStringGetTextDatum(lfirst(cell)), false, TEXTOID,
						 CurrentMemoryContext);
	move = fields_query(
		"SELECT m FROM topics_data.next_move($1, $2) m WHERE m IS NOT NULL",
		SQL_ARGS(((SqlArg){TEXTARRAYOID, makeArrayResult(names, CurrentMemoryContext)}),
				 BOOL_ARG(rebalance->only_topic == NULL)));
	rebalance->topic = NULL;
	if (move != NULL)
	{
		rebalance->topic = MemoryContextStrdup(rebalance->context, field_string(move, "topic"));
		rebalance->partition = (int) field_number(move, "partition", 0, MAX_PARTITIONS);
		rebalance->target = (int) field_number(move, "target", 0, PG_INT32_MAX);
	}
	return true;
}

/* A node that is being drained needs a route too, for as long as it has partitions. */
static void
prepare_nodes(List *names)
{
	ListCell *cell;

	if (catalog_query("SELECT FROM topics_data.nodes() WHERE takes_partitions", NULL, 0, NULL,
					  NULL) == 0)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("no node may hold partitions"),
						errhint("Call citus_add_node(), or citus_set_node_property().")));
	foreach (cell, catalog_query_ids("SELECT node FROM topics_data.nodes() WHERE takes_partitions"
									 " OR node IN (SELECT unnest(owners) FROM topics_data.topic)",
									 NULL, 0))
		add_route(lfirst_int(cell));
	foreach (cell, names)
		spread_topic(lfirst(cell));
}

PG_FUNCTION_INFO_V1(topics_rebalance);
Datum
topics_rebalance(PG_FUNCTION_ARGS)
{
	Rebalance rebalance = {PG_ARGISNULL(0) ? NULL : required_string(fcinfo, 0, "topic"),
						   CurrentMemoryContext};
	List *names;

	begin_procedure(fcinfo, "topics.rebalance()");
	names = topic_names(&rebalance, NOTICE);
	if (names == NIL)
		ereport(NOTICE, (errmsg("you own no distributed topic, skipping")));
	else
		prepare_nodes(names);
	while (names != NIL)
	{
		run_with_retries(choose_move, &rebalance);
		if (rebalance.topic == NULL)
			break;

		/* The node or the topic may be newer than this call. */
		add_route(rebalance.target);
		spread_topic(rebalance.topic);
		move_partition(rebalance.topic, rebalance.partition, rebalance.target);
	}
	SPI_finish();
	PG_RETURN_VOID();
}
