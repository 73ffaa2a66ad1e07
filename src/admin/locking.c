/*
 * locking.c
 *	  Opening and locking the topic that an administrative function changes.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "admin/admin.h"
#include "util/args.h"
#include "util/polite_lock.h"
#include "write/buffer.h"

Topic *
admin_open(FunctionCallInfo fcinfo, const char *command)
{
	char *name = required_string(fcinfo, 0, "topic");

	prevent_if_read_only(command);
	return topic_get(name, GetUserId(), TOPIC_ADMIN);
}

Topic *
admin_lock(const Topic *topic, LOCKMODE mode)
{
	Topic *locked;

	lock_politely(topic->relid, mode, ENDLESS_PATIENCE);

	/* The topic may have been changed or dropped while we waited. */
	locked = topic_find_by_relid(topic->relid);
	if (locked == NULL)
		topic_not_found(topic->name);
	topic_check_access(locked, GetUserId(), TOPIC_ADMIN);
	return locked;
}

Topic *
admin_exclude_producers(const Topic *topic, const char *action)
{
	buffer_check_unused(topic, action);
	return admin_lock(topic, ExclusiveLock);
}
