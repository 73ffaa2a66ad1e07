/*
 * locking.c
 *	  Opening and locking the topic that an administrative function changes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/resowner.h"

#include "admin/admin.h"
#include "meta/definition.h"
#include "meta/placement.h"
#include "store/reserve.h"
#include "util/args.h"
#include "util/polite_lock.h"
#include "write/buffer.h"

Topic *
admin_open(FunctionCallInfo fcinfo, const char *command)
{
	char  *name = required_string(fcinfo, 0, "topic");
	Topic *topic;

	prevent_if_read_only(command);
	topic = topic_get(name, GetUserId(), TOPIC_ADMIN);
	topic_note_call(topic, fcinfo);

	/* Lowering a limit is one way out of a full disk. */
	reserve_make_room(ROOM_TO_FREE);
	return topic;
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

/*
 * Whoever has either lock may want the other next: a producer may create a group, and
 * a group's creator may produce.  So we never wait for one while we hold the other.
 */
Topic *
admin_lock_definition(const Topic *topic, LOCKMODE mode)
{
	ResourceOwner caller = CurrentResourceOwner;
	Topic		 *locked;

	/* A lock that took a wait comes from a subtransaction, and so has this owner anyway. */
	CurrentResourceOwner = CurTransactionResourceOwner;
	for (;;)
	{
		locked = admin_lock(topic, mode);
		if (definition_lock(topic->id, false))
			break;
		UnlockRelationOid(topic->relid, mode);
		definition_lock(topic->id, true);
		definition_unlock(topic->id);
	}
	CurrentResourceOwner = caller;
	return locked;
}

Topic *
admin_exclude_producers(const Topic *topic, const char *action)
{
	buffer_check_unused(topic, action);
	return admin_lock_definition(topic, ExclusiveLock);
}
