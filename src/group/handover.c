/*
 * handover.c
 *	  Records that a query has taken from a group, and still owes to its user.
 *
 * A cursor or portal can be closed at any time, even on the way to a ROLLBACK,
 * so closing never fails.  What it leaves unread fails the commit instead.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "group/handover.h"

/* In the transaction's memory.  One that can no longer go wrong is dropped at once. */
static List *handovers;

Handover *
handover_find(MemoryContext holder)
{
	for (int i = list_length(handovers) - 1; i >= 0; i--)
	{
		Handover *handover = list_nth(handovers, i);

		if (handover->holder == holder)
			return handover;
	}
	return NULL;
}

/*
 * A caller that asks for exactly as many rows as there are never learns that
 * they have ended.  Counting settles that, if rows correspond to records.
 */
bool
handover_is_complete(const Handover *handover)
{
	const Delivery *owed = &handover->owed;

	if (handover->prefetched)
		return false;
	return handover->ended ||
		   (handover->returned >= owed->records &&
			(owed->fate == FATE_RETURNED || (owed->fate == FATE_MULTIPLIED && owed->records == 1)));
}

/* Whether neither a fetch nor a rollback can still make it a loss. */
static bool
is_finished_with(const Handover *handover)
{
	return handover->holder == NULL &&
		   (handover->undone ||
			(handover->loss == NULL && handover->used_in == handover->taken_in));
}

/* This runs during aborts too, perhaps after the list has gone, and must not fail. */
static void
close_handover(void *holder)
{
	Handover *handover = handover_find(holder);

	if (handover == NULL)
		return;

	/* A portal outlives its memory, and knows of fetches that our hook did not see. */
	if (handover->portal != NULL)
	{
		handover->ended |= handover->portal->atEnd;
		handover->returned = Max(handover->returned, (int64) handover->portal->portalPos);
	}
	if (handover->loss == NULL && !handover_is_complete(handover))
		handover->loss = handover->prefetched
							 ? "A loop over its rows was left before their end."
							 : "A cursor, a row limit or a function stopped before its last row.";
	handover->holder = NULL;
	handover->portal = NULL;
	if (is_finished_with(handover))
	{
		handovers = list_delete_ptr(handovers, handover);
		pfree(handover);
	}
}

static Handover *
open_handover(MemoryContext holder, Portal portal, const Delivery *delivery)
{
	MemoryContextCallback *callback = MemoryContextAlloc(holder, sizeof(MemoryContextCallback));
	MemoryContext		   caller = MemoryContextSwitchTo(TopTransactionContext);
	Handover			  *handover = palloc(sizeof(Handover));

	*handover = (Handover){.owed = {delivery->kind, 0, delivery->fate},
						   .portal = portal,
						   .taken_in = GetCurrentSubTransactionId(),
						   .holder = holder};
	handovers = lappend(handovers, handover);
	MemoryContextSwitchTo(caller);

	*callback = (MemoryContextCallback){.func = close_handover, .arg = holder};
	MemoryContextRegisterResetCallback(holder, callback);
	return handover;
}

Handover *
handover_add(MemoryContext holder, Portal portal, const Delivery *delivery)
{
	Handover *handover = handover_find(holder);

	Assert(delivery->records > 0);
	if (handover == NULL)
		handover = open_handover(holder, portal, delivery);
	if (delivery->kind == DELIVERY_CONSUME)
		handover->owed.kind = DELIVERY_CONSUME;
	handover->owed.records += delivery->records;
	handover->owed.fate = Min(handover->owed.fate, delivery->fate);
	handover->used_in = GetCurrentSubTransactionId();
	handover->ended = false;
	return handover;
}

void
refuse_delivery(DeliveryKind kind, const char *cause)
{
	if (kind == DELIVERY_CONSUME)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("topics.consume() would move its group past unseen records"),
				 errdetail_internal("%s", cause),
				 errhint("Read all of its rows before you commit, and use max_records to get "
						 "fewer. To look without consuming, use topics.peek().")));
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("topics.poll() would spend attempts on unseen records"),
					errdetail_internal("%s", cause),
					errhint("Read all of its rows. Use max_records to get fewer, or the group's "
							"\"filter\" setting to choose among them.")));
}

/* PostgreSQL has closed or stored every portal by now. */
void
handovers_pre_commit(void)
{
	ListCell *cell;

	foreach (cell, handovers)
	{
		const Handover *handover = lfirst(cell);

		if (handover->loss != NULL && !handover->undone)
			refuse_delivery(handover->owed.kind, handover->loss);
	}
}

void
handovers_end_transaction(void)
{
	handovers = NIL;
}

/* Ids of subtransactions only rise, so those within one are the ones from its own id up. */
void
handovers_end_subtransaction(bool commit, SubTransactionId parent)
{
	SubTransactionId ending = GetCurrentSubTransactionId();
	ListCell		*cell;

	foreach (cell, handovers)
	{
		Handover *handover = lfirst(cell);

		if (!commit && handover->taken_in >= ending)
			handover->undone = true;
		else if (!commit && handover->used_in >= ending && handover->owed.kind == DELIVERY_CONSUME)
			handover->loss = "Some of its rows were fetched in a savepoint that was rolled back.";

		if (handover->taken_in >= ending)
			handover->taken_in = parent;
		if (handover->used_in >= ending)
			handover->used_in = parent;
		if (is_finished_with(handover))
		{
			handovers = foreach_delete_current(handovers, cell);
			pfree(handover);
		}
	}
}
