/*
 * drop.c
 *	  Dropping topics.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "admin/admin.h"
#include "cluster/repeat.h"
#include "group/dead_letter.h"
#include "group/redrive.h"
#include "maintenance/detach.h"
#include "meta/parts.h"
#include "read/wakeup.h"
#include "table/capture.h"
#include "util/args.h"
#include "write/buffer.h"

/* The rows of detached segments stay until those are dropped. */
static void
delete_storage(int32 topic_id)
{
	discard_segments(topic_id);
	groups_delete_of_topic(topic_id);
	redrive_forget_topic(topic_id);
	parts_delete(PART_OF_TOPIC, topic_id);
	catalog_execute("DELETE FROM topics_data.topic WHERE id = $1", INT4_ARG(topic_id));
	wakeup_at_end(topic_id);
}

void
topic_delete(const Topic *topic)
{
	buffer_check_unused(topic, "drop");

	/* A dump turns that setting off, and with --clean drops its topics in order of name. */
	if (check_function_bodies)
		dead_letter_check_unused(topic);
	capture_forget_topic(topic->name, false);
	repeat_drop(topic->id);
	delete_storage(topic->id);
}

bool
topic_delete_remains(const char *name, const char *relation)
{
	List *ids =
		catalog_query_ids("SELECT id FROM topics_data.topic WHERE relation = $2 OR name = $1"
						  " AND to_regclass(format('" TOPIC_SCHEMA ".%I', relation)) IS NULL",
						  SQL_ARGS(TEXT_ARG(name), TEXT_ARG(relation != NULL ? relation : "")));
	ListCell *cell;

	foreach (cell, ids)
		delete_storage(lfirst_int(cell));
	CommandCounterIncrement();
	return ids != NIL;
}

PG_FUNCTION_INFO_V1(topics_drop_topic);
Datum
topics_drop_topic(PG_FUNCTION_ARGS)
{
	char		 *name = required_string(fcinfo, 0, "topic");
	Topic		 *topic;
	ObjectAddress table;

	if (topic_find(name) == NULL && !XactReadOnly && topic_delete_remains(name, NULL))
		PG_RETURN_VOID();
	if (DatumGetBool(required_arg(fcinfo, 1, "if_exists")) && topic_find(name) == NULL)
	{
		ereport(NOTICE, (errmsg("topic \"%s\" does not exist, skipping", name)));
		PG_RETURN_VOID();
	}

	topic = admin_open(fcinfo, "topics.drop_topic()");
	buffer_check_unused(topic, "drop");
	topic = admin_lock(topic, AccessExclusiveLock);

	/* The topic's table goes first: a view on it, or an open scan of it, stops us here. */
	ObjectAddressSet(table, RelationRelationId, topic->relid);
	performDeletion(&table, DROP_RESTRICT, 0);
	topic_delete(topic);
	PG_RETURN_VOID();
}
