/*
 * drop.c
 *	  Dropping topics.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/pg_class.h"

#include "admin/admin.h"
#include "catalog/args.h"
#include "catalog/tables.h"
#include "compat.h"
#include "group/group.h"
#include "log/buffer.h"
#include "log/wakeup.h"
#include "maintenance/unlink.h"
#include "table/capture.h"

void
topic_delete_by_id(int32 topic_id)
{
	discard_segments(topic_id);
	groups_delete_of_topic(topic_id);
	catalog_execute(
		"WITH producers AS (DELETE FROM topics_data.producer WHERE topic_id = $1),"
		" kafka_producers AS (DELETE FROM topics_data.kafka_producer WHERE topic_id = $1),"
		" timelines AS (DELETE FROM topics_data.timeline WHERE topic_id = $1),"
		" resizes AS (DELETE FROM topics_data.resize WHERE topic_id = $1)"
		" DELETE FROM topics_data.topic WHERE id = $1",
		INT4_ARG(topic_id));
	wakeup_at_end(topic_id);
}

void
topic_delete(const Topic *topic)
{
	buffer_check_unused(topic, "drop");
	capture_forget_topic(topic->name, false);
	topic_delete_by_id(topic->id);
}

PG_FUNCTION_INFO_V1(topics_drop_topic);
Datum
topics_drop_topic(PG_FUNCTION_ARGS)
{
	char		 *name = required_string(fcinfo, 0, "topic");
	Topic		 *topic;
	ObjectAddress handle;

	if (DatumGetBool(required_arg(fcinfo, 1, "if_exists")) && topic_find(name) == NULL)
	{
		ereport(NOTICE, (errmsg("topic \"%s\" does not exist, skipping", name)));
		PG_RETURN_VOID();
	}

	topic = admin_open(fcinfo, "topics.drop_topic()");
	buffer_check_unused(topic, "drop");
	topic = admin_lock(topic, AccessExclusiveLock);

	/* The handle first: a view on it, or an open scan of it, stops us here. */
	ObjectAddressSet(handle, RelationRelationId, topic->handle);
	performDeletion(&handle, DROP_RESTRICT, 0);
	topic_delete(topic);
	PG_RETURN_VOID();
}
