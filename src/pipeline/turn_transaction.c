/*
 * turn_transaction.c
 *	  What a turn's transaction has in common with the one that notes its failure.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "utils/snapmgr.h"

#include "meta/placement.h"
#include "pipeline/turn_transaction.h"
#include "util/args.h"

typedef struct Transaction
{
	TransactionBody body;
	void		   *argument;
	int				session_isolation;
} Transaction;

static bool
call_with_snapshot(void *argument)
{
	const Transaction *transaction = argument;
	bool			   commit;

	PushActiveSnapshot(GetTransactionSnapshot());
	commit = transaction->body(transaction->argument);
	PopActiveSnapshot();
	return commit;
}

static bool
call_as_begun(void *argument)
{
	const Transaction *transaction = argument;

	DefaultXactIsoLevel = transaction->session_isolation;
	return transaction->body(transaction->argument);
}

ErrorData *
turn_transact(Turn *turn, TransactionBody body, void *argument)
{
	MemoryContext caller = CurrentMemoryContext;
	Transaction	  transaction = {body, argument, DefaultXactIsoLevel};
	int			  isolation = turn->pace.has_isolation ? turn->pace.isolation : DefaultXactIsoLevel;
	ErrorData	 *error;

	if (turn->in_procedure)
	{
		/* The level can change until the transaction has its first snapshot. */
		if (XactIsoLevel != isolation && FirstSnapshotSet)
			SPI_commit();
		XactIsoLevel = isolation;
		error = try_spi_transaction(call_with_snapshot, &transaction);
	}
	else
	{
		DefaultXactIsoLevel = isolation;
		error = try_transaction(call_as_begun, &transaction);
		DefaultXactIsoLevel = transaction.session_isolation;
	}
	MemoryContextSwitchTo(caller);
	return error;
}

/* Waiting for a lock would keep a runner from the other subscriptions. */
ConsumerGroup *
turn_open_group(Turn *turn, Topic **topic)
{
	ConsumerGroup *group = group_find_by_id(turn->group_id);

	*topic = group != NULL ? topic_find_by_id(group->topic_id) : NULL;
	if (*topic != NULL)
	{
		*topic =
			pass_consumer_gate(*topic, false) ? topic_lock(*topic, AccessShareLock, false) : NULL;
		if (*topic == NULL || !group_lock(*topic, group->name, ShareLock, false))
		{
			turn->blocked = true;
			return NULL;
		}
		group = group_find_locked(*topic, group->name);
	}
	turn->gone = *topic == NULL || group == NULL || group->id != turn->group_id ||
				 group->config.handler == NULL;
	return turn->gone ? NULL : group;
}

void
turn_begin_scan(LaneScan *scan, const Topic *topic, ConsumerGroup *group)
{
	prevent_if_read_only("a subscription");
	lanes_begin(scan, topic, group, read_sql_members(topic, group), NO_MEMBER, GetActiveSnapshot(),
				true);
}
