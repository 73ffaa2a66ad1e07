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
#include "log/segment.h"
#include "log/wakeup.h"

static void
collect_segment(HeapTuple row, TupleDesc desc, void *context)
{
	List **ids = context;
	int64 *id = palloc(sizeof(int64));
	bool   isnull;

	*id = DatumGetInt64(heap_getattr(row, 1, desc, &isnull));
	*ids = lappend(*ids, id);
}

void
topic_delete_by_id(int32 topic_id)
{
	List	 *segments = NIL;
	ListCell *cell;

	catalog_query("DELETE FROM topics_data.segment WHERE topic_id = $1 RETURNING id",
				  SQL_ARGS(INT4_ARG(topic_id)), collect_segment, &segments);
	foreach (cell, segments)
		segment_drop_table(*(int64 *) lfirst(cell));

	groups_delete_of_topic(topic_id);
	catalog_execute("WITH producers AS (DELETE FROM topics_data.producer WHERE topic_id = $1),"
					" resizes AS (DELETE FROM topics_data.resize WHERE topic_id = $1)"
					" DELETE FROM topics_data.topic WHERE id = $1",
					INT4_ARG(topic_id));
	wakeup_at_end(topic_id);
}

void
topic_delete(const Topic *topic)
{
	buffer_check_unused(topic, "drop");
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
