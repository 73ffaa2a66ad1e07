/*
 * lock_quota.c
 *	  How many locks one transaction takes for Kafka clients.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "storage/lock.h"
#include "utils/memutils.h"

#include "kafka/process/lock_quota.h"
#include "kafka/process/settings.h"

/* The table, the write gate, and a segment with its index. */
#define LOCKS_PER_TOPIC 4

/* The listener, the group worker and the admin workers. */
#define OTHER_PROCESSES 5

static int	 charged;
static List *topic_ids;

static void
forget_charges(void *unused)
{
	charged = 0;
	topic_ids = NIL;
}

void
lock_quota_charge(int locks)
{
	static MemoryContextCallback at_end = {forget_charges};

	Assert(locks > 0);
	if (charged == 0)
		MemoryContextRegisterResetCallback(TopTransactionContext, &at_end);
	charged += locks;
}

void
lock_quota_charge_topic(int32 topic_id)
{
	MemoryContext caller;

	if (list_member_int(topic_ids, topic_id))
		return;
	lock_quota_charge(LOCKS_PER_TOPIC);
	caller = MemoryContextSwitchTo(TopTransactionContext);
	topic_ids = lappend_int(topic_ids, topic_id);
	MemoryContextSwitchTo(caller);
}

/* Even if all our processes spend theirs at once, half of the table is left. */
bool
lock_quota_is_spent(void)
{
	return charged >= (int64) max_locks_per_xact * MaxBackends / 2 /
						  (kafka_settings.workers + OTHER_PROCESSES);
}
