/*
 * stored_group.c
 *	  The catalog's groups as a Kafka client sees them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "group/member_store.h"
#include "kafka/coordinator/stored_group.h"
#include "kafka/process/encoding.h"
#include "kafka/process/lock_quota.h"
#include "kafka/records/topic_access.h"
#include "meta/tables.h"
#include "util/args.h"

char *
group_name_in_database(const char *utf8)
{
	char *name = database_string(utf8);

	return name != NULL && name[0] != '\0' && strlen(name) <= MAX_NAME_BYTES ? name : NULL;
}

List *
stored_group_ids(const char *name)
{
	if (name == NULL)
		return catalog_query_ids("SELECT id FROM topics_data.consumer_group"
								 " ORDER BY name COLLATE \"C\", topic_id",
								 NULL, 0);
	return catalog_query_ids(
		"SELECT id FROM topics_data.consumer_group WHERE name = $1 ORDER BY topic_id",
		SQL_ARGS(TEXT_ARG(name)));
}

bool
find_stored_group(int32 id, StoredGroup *stored, bool *denied)
{
	CHECK_FOR_INTERRUPTS();
	stored->group = group_find_by_id(id);
	if (stored->group == NULL || !(stored->topic = topic_find_by_id(stored->group->topic_id)))
		return false;
	if (group_allows(stored->topic, stored->group, GetUserId()) &&
		topic_allows(stored->topic, GetUserId(), TOPIC_READ))
		return true;
	*denied = true;
	return false;
}

bool
has_stored_group(const char *name, bool *denied)
{
	List	   *ids = stored_group_ids(name);
	StoredGroup stored;
	ListCell   *cell;

	*denied = false;
	foreach (cell, ids)
		if (find_stored_group(lfirst_int(cell), &stored, denied))
			return true;
	return false;
}

KafkaError
open_stored_group(const char *topic_name, const char *name, bool create, StoredGroup *stored)
{
	KafkaError error = find_topic(topic_name, TOPIC_READ, &stored->topic);

	if (error == KAFKA_OK)
		error = lock_topic(&stored->topic, AccessShareLock);
	if (error != KAFKA_OK)
		return error;
	lock_quota_charge(LOCKS_PER_GROUP);
	if (!hold_placement(stored->topic) || !group_lock(stored->topic, name, ShareLock, false))
		return KAFKA_BUSY;
	stored->group = group_find_locked(stored->topic, name);
	if (stored->group == NULL)
	{
		if (!create)
			return KAFKA_GROUP_ID_NOT_FOUND;
		if (!stored->topic->config.auto_create_groups)
			return KAFKA_GROUP_AUTHORIZATION_FAILED;
		if (!group_lock(stored->topic, name, ExclusiveLock, false))
			return KAFKA_BUSY;
		/* It gets no positions, so that the client's auto.offset.reset decides where it starts. */
		stored->group = group_new(stored->topic, name);
		group_insert(stored->group);
	}
	return group_allows(stored->topic, stored->group, GetUserId())
			   ? KAFKA_OK
			   : KAFKA_GROUP_AUTHORIZATION_FAILED;
}

bool
stored_group_has_members(const ConsumerGroup *group)
{
	return member_list_has_polling(group) || member_list_has_external(member_list_read(group));
}
