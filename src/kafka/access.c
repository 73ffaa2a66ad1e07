/*
 * access.c
 *	  Topics and stored groups as a Kafka client sees them.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "kafka/access.h"
#include "meta/tables.h"
#include "util/args.h"

char *
database_string(const char *utf8)
{
	text *converted = bytes_to_text(bytes_from_cstring(utf8));

	return converted != NULL ? text_to_cstring(converted) : NULL;
}

const char *
client_string(const char *string)
{
	return pg_server_to_any(string, (int) strlen(string), PG_UTF8);
}

char *
group_name_in_database(const char *utf8)
{
	char *name = database_string(utf8);

	return name != NULL && name[0] != '\0' && strlen(name) <= MAX_NAME_BYTES ? name : NULL;
}

KafkaError
find_topic(const char *name, TopicAccess access, Topic **topic)
{
	/* A topic's name is ASCII, so it needs no conversion. */
	*topic = topic_find(name);
	if (*topic == NULL)
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	return topic_allows(*topic, GetUserId(), access) ? KAFKA_OK : KAFKA_TOPIC_AUTHORIZATION_FAILED;
}

KafkaError
lock_topic(Topic **topic, LOCKMODE mode)
{
	int32 id = (*topic)->id;

	*topic = topic_lock(*topic, mode, false);
	if (*topic != NULL)
		return KAFKA_OK;
	return topic_find_by_id(id) != NULL ? KAFKA_BUSY : KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
}

int
advertised_partitions(const Topic *topic)
{
	const Layout *layout = &topic->layout;
	const int64	 *ends = layout_active_segment(layout)->start_offsets;
	int			  count = layout->width;

	while (count > layout->partitions && layout->start_offsets[count - 1] >= ends[count - 1])
		count--;
	return count;
}

int32
leader_epoch(void)
{
	static int32 timeline;

	if (timeline == 0)
		timeline = (int32) GetWALInsertionTimeLine();
	return timeline;
}

KafkaError
check_partition(const Topic *topic, int partition, int32 believed_epoch)
{
	if (partition < 0 || partition >= topic->layout.width)
		return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
	if (believed_epoch < 0 || believed_epoch == leader_epoch())
		return KAFKA_OK;
	return believed_epoch < leader_epoch() ? KAFKA_FENCED_LEADER_EPOCH : KAFKA_UNKNOWN_LEADER_EPOCH;
}

KafkaError
open_reader(const char *name, Reader **reader)
{
	Topic	  *topic;
	KafkaError error = find_topic(name, TOPIC_DESCRIBE, &topic);

	if (error == KAFKA_OK)
		error = lock_topic(&topic, AccessShareLock);
	if (error != KAFKA_OK)
		return error;
	*reader = reader_open(topic, GetActiveSnapshot());

	/* The snapshot is older than the topic, or than some of its partitions. */
	if ((*reader)->layout->nsegments == 0 || (*reader)->layout->width != topic->layout.width)
	{
		reader_close(*reader);
		return KAFKA_BUSY;
	}
	return KAFKA_OK;
}

List *
stored_groups(const char *name, bool *denied)
{
	List	 *ids;
	List	 *groups = NIL;
	ListCell *cell;

	if (name != NULL)
		ids = catalog_query_ids(
			"SELECT id FROM topics_data.consumer_group WHERE name = $1 ORDER BY topic_id",
			SQL_ARGS(TEXT_ARG(name)));
	else
		ids = catalog_query_ids("SELECT id FROM topics_data.consumer_group ORDER BY name, topic_id",
								NULL, 0);
	*denied = false;
	foreach (cell, ids)
	{
		StoredGroup *stored = palloc(sizeof(StoredGroup));

		CHECK_FOR_INTERRUPTS();
		stored->group = group_find_by_id(lfirst_int(cell));
		if (stored->group == NULL || !(stored->topic = topic_find_by_id(stored->group->topic_id)))
			continue;
		if (group_allows(stored->topic, stored->group, GetUserId()) &&
			topic_allows(stored->topic, GetUserId(), TOPIC_READ))
			groups = lappend(groups, stored);
		else
			*denied = true;
	}
	return groups;
}
