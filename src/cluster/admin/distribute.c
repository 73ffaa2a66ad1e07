/*
 * distribute.c
 *	  Spreading a topic over the nodes of a Citus cluster.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "admin/admin.h"
#include "cluster/citus.h"
#include "cluster/request.h"
#include "group/dead_letter.h"
#include "meta/placement.h"
#include "meta/tables.h"
#include "read/offset_search.h"
#include "read/wakeup.h"
#include "write/buffer.h"

static void refuse(const Topic *topic, const char *detail, const char *hint)
	__attribute__((noreturn));

static void
refuse(const Topic *topic, const char *detail, const char *hint)
{
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot distribute topic \"%s\"", topic->name),
					errdetail_internal("%s", detail), errhint("%s", hint)));
}

static void
check_cluster(const Topic *topic)
{
	if (citus_local_node() == NO_NODE)
		refuse(topic, "This database does not have Citus.",
			   "Run CREATE EXTENSION citus, and add workers.");
	if (citus_local_node() != 0)
		refuse(topic, "This node is a worker.", "Connect to the coordinator.");
	if (catalog_query("SELECT FROM topics_data.nodes() WHERE node = 0", NULL, 0, NULL, NULL) == 0)
		refuse(topic, "The workers do not know the coordinator.",
			   "Call citus_set_coordinator_host().");
	if (catalog_query("SELECT FROM topics_data.nodes() WHERE takes_partitions", NULL, 0, NULL,
					  NULL) == 0)
		refuse(topic, "No node may hold shards.", "Call citus_add_node().");
}

/* Each node must be able to send dead letters. */
static void
check_groups(const Topic *topic)
{
	ListCell *cell;

	foreach (cell, group_list(topic))
	{
		const char *name = ((ConsumerGroup *) lfirst(cell))->config.dead_letter_topic;
		Topic	   *dead_letters = name != NULL ? topic_find(name) : NULL;

		if (dead_letters != NULL && !topic_is_distributed(dead_letters))
			refuse(topic, psprintf("Its dead-letter topic \"%s\" is on this node only.", name),
				   "Distribute that topic first.");
	}
}

/* The partitions that have ever been written to. */
static Datum
used_partitions(const Topic *topic)
{
	Snapshot snapshot = register_latest_snapshot();
	Reader	*reader = reader_open(topic, snapshot);
	int64	*used = palloc(sizeof(int64) * topic->layout.partitions);
	int		 count = 0;

	for (int partition = 0; partition < topic->layout.partitions; partition++)
	{
		if (end_offset(reader, partition) > 0)
			used[count++] = partition;
	}
	reader_close(reader);
	UnregisterSnapshot(snapshot);
	return int64_array(used, count);
}

PG_FUNCTION_INFO_V1(topics_distribute_topic);
Datum
topics_distribute_topic(PG_FUNCTION_ARGS)
{
	Topic *topic = admin_open(fcinfo, "topics.distribute_topic()");

	check_cluster(topic);
	buffer_check_unused(topic, "distribute");
	topic = admin_lock(topic, AccessExclusiveLock);
	if (topic_is_distributed(topic))
	{
		ereport(NOTICE, (errmsg("topic \"%s\" is already distributed, skipping", topic->name)));
		PG_RETURN_VOID();
	}
	if (topic->layout.nresizes > 0)
		refuse(topic,
			   "It has been resized, and a key's order is kept through that only on one node.",
			   "Create a topic with the partitions that you need, and distribute that.");
	check_groups(topic);
	catalog_execute("SELECT topics_data.distribute($1, $2)", TEXT_ARG(topic->name),
					((SqlArg){INT8ARRAYOID, used_partitions(topic), false}));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(topics_set_owners);
Datum
topics_set_owners(PG_FUNCTION_ARGS)
{
	Topic *topic = request_topic(fcinfo, TOPIC_ADMIN);

	topic = placement_lock(topic, ExclusiveLock);
	catalog_execute("UPDATE topics_data.topic SET owners = $2 WHERE id = $1", INT4_ARG(topic->id),
					((SqlArg){INT8ARRAYOID, PG_GETARG_DATUM(1), false}));
	topic_changed(topic);
	wakeup_at_end(topic->id);
	PG_RETURN_VOID();
}
