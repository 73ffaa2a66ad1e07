/*
 * drop.c
 *	  Dropping topics.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "admin/admin.h"
#include "group/dead_letter.h"
#include "maintenance/detach.h"
#include "meta/tables.h"
#include "read/wakeup.h"
#include "table/capture.h"
#include "util/args.h"
#include "write/buffer.h"

/* From the table of any module.  Rows of detached segments stay until those are dropped. */
static void
delete_rows_of_topic(int32 topic_id)
{
	List	 *tables = catalog_query_ids("SELECT a.attrelid FROM pg_extension e"
											 " JOIN pg_attribute a ON a.attrelid = ANY (e.extconfig)"
											 " WHERE e.extname = 'pg_topics' AND a.attname = 'topic_id'"
											 " AND a.attrelid <> 'topics_data.segment'::regclass",
										 NULL, 0);
	ListCell *cell;

	foreach (cell, tables)
	{
		char *table = quote_qualified_identifier(DATA_SCHEMA, get_rel_name(lfirst_oid(cell)));

		catalog_execute(psprintf("DELETE FROM %s WHERE topic_id = $1", table), INT4_ARG(topic_id));
	}
	catalog_execute("DELETE FROM topics_data.topic WHERE id = $1", INT4_ARG(topic_id));
}

void
topic_delete(const Topic *topic)
{
	buffer_check_unused(topic, "drop");
	dead_letter_check_unused(topic);
	capture_forget_topic(topic->name, false);
	discard_segments(topic->id);
	groups_delete_of_topic(topic->id);
	delete_rows_of_topic(topic->id);
	wakeup_at_end(topic->id);
}

PG_FUNCTION_INFO_V1(topics_drop_topic);
Datum
topics_drop_topic(PG_FUNCTION_ARGS)
{
	char		 *name = required_string(fcinfo, 0, "topic");
	Topic		 *topic;
	ObjectAddress relid;

	if (DatumGetBool(required_arg(fcinfo, 1, "if_exists")) && topic_find(name) == NULL)
	{
		ereport(NOTICE, (errmsg("topic \"%s\" does not exist, skipping", name)));
		PG_RETURN_VOID();
	}

	topic = admin_open(fcinfo, "topics.drop_topic()");
	buffer_check_unused(topic, "drop");
	topic = admin_lock(topic, AccessExclusiveLock);

	/* The topic table first: a view on it, or an open scan of it, stops us here. */
	ObjectAddressSet(relid, RelationRelationId, topic->relid);
	performDeletion(&relid, DROP_RESTRICT, 0);
	topic_delete(topic);
	PG_RETURN_VOID();
}
