/*
 * placement.c
 *	  Which node owns each partition of a distributed topic.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/inval.h"

#include "meta/object_lock.h"
#include "meta/placement.h"
#include "util/errcodes.h"
#include "util/polite_lock.h"

/* In LOCK_PLACEMENT, 0 is the map and a positive int is a move. */
#define CONSUMER_GATE PG_UINT32_MAX

int (*local_node_hook)(void);
void (*distributed_call_hook)(const Topic *topic, FunctionCallInfo fcinfo);

void
topic_check_owner(const Topic *topic, int partition)
{
	if (!layout_owns(&topic->layout, partition))
		ereport(ERROR,
				(errcode(ERRCODE_TOPICS_NOT_OWNER),
				 errmsg("partition %d of topic \"%s\" is on another node", partition, topic->name),
				 errhint("Connect to the node that topics.placement names.")));
}

Topic *
placement_lock(const Topic *topic, LOCKMODE mode)
{
	object_lock(LOCK_PLACEMENT, topic->id, 0, mode, true);
	AcceptInvalidationMessages();
	return topic_latest(topic);
}

void
close_consumer_gate(const Topic *topic)
{
	object_lock(LOCK_PLACEMENT, topic->id, CONSUMER_GATE, ExclusiveLock, true);
}

/* The move is waiting for those who have locked the table, so they must get through. */
bool
pass_consumer_gate(const Topic *topic, bool wait)
{
	if (likely(!topic_is_distributed(topic)))
		return true;
	if (holds_relation_lock(topic->relid, AccessShareLock) ||
		holds_relation_lock(topic->relid, RowExclusiveLock))
		return true;
	if (!object_lock(LOCK_PLACEMENT, topic->id, CONSUMER_GATE, ShareLock, wait))
		return false;
	object_unlock(LOCK_PLACEMENT, topic->id, CONSUMER_GATE, ShareLock);
	return true;
}
