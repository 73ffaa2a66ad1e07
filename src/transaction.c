/*
 * transaction.c
 *	  The one place that hears of the end of transactions and savepoints.
 *
 * A module that keeps state for a transaction adds its calls here, so that their
 * order can be seen.  Only pre-commit may raise an error: the other events come
 * when the outcome is already decided.
 */
#include "postgres.h"

#include "access/xact.h"

#include "cluster/admin/node_guard.h"
#include "group/cache.h"
#include "group/delivery_guard.h"
#include "pipeline/relay.h"
#include "store/dispatcher_request.h"
#include "store/maintenance_request.h"
#include "transaction.h"
#include "write/deferral.h"
#include "write/xact.h"

static void
on_transaction(XactEvent event, void *arg)
{
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
		case XACT_EVENT_PRE_PREPARE:
			handovers_pre_commit();
			relay_pre_commit();
			write_pre_commit(event == XACT_EVENT_PRE_PREPARE);
			node_guard_pre_commit();
			break;
		case XACT_EVENT_COMMIT:
		case XACT_EVENT_ABORT:
		case XACT_EVENT_PREPARE:
			delivery_guard_end_transaction();
			maintenance_end_transaction(event == XACT_EVENT_ABORT);
			dispatcher_end_transaction(event == XACT_EVENT_ABORT, event == XACT_EVENT_PREPARE);
			group_cache_end_transaction(event == XACT_EVENT_COMMIT);
			write_end_transaction(event == XACT_EVENT_COMMIT);
			break;
		default:
			break;
	}
}

static void
on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	switch (event)
	{
		case SUBXACT_EVENT_COMMIT_SUB:
			handovers_end_subtransaction(true, parent);
			write_end_subtransaction(true);
			break;
		case SUBXACT_EVENT_ABORT_SUB:
			handovers_end_subtransaction(false, parent);
			maintenance_abort_subtransaction();
			group_cache_abort_subtransaction();
			write_end_subtransaction(false);
			break;
		default:
			break;
	}
}

void
transaction_init(void)
{
	deferral_init();
	RegisterXactCallback(on_transaction, NULL);
	RegisterSubXactCallback(on_subtransaction, NULL);
}
