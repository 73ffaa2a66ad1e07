/*
 * placement.c
 *	  Which node owns each partition of a distributed topic.
 */
#include "postgres.h"

#include "utils/inval.h"

#include "meta/object_lock.h"
#include "meta/placement.h"
#include "util/errcodes.h"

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
