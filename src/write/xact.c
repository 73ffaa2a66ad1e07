/*
 * xact.c
 *	  What the log does as transactions and savepoints end.
 *
 * Records get their offsets in pre-commit: deferred triggers have fired, and
 * an error still aborts cleanly.  No partition's lock is held by the time the
 * commit record is flushed, so group commit works.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "read/wakeup.h"
#include "write/buffer.h"
#include "write/named_producer.h"
#include "write/roll.h"
#include "write/writer.h"
#include "write/xact.h"

/* Where our WAL ended when the transaction had written nothing that must last. */
static XLogRecPtr expendable_to;

void
commit_need_not_wait(void)
{
	expendable_to = XactLastRecEnd;
}

static void
pre_commit(bool prepare)
{
	/* A procedure that commits keeps its own memory context. */
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	List		 *topic_ids = buffer_topic_ids();
	ListCell	 *cell;

	if (topic_ids != NIL || producers_are_pending())
	{
		/* TOAST wants one. */
		PushActiveSnapshot(GetTransactionSnapshot());
		producers_pre_commit();
		foreach (cell, topic_ids)
			buffer_flush(lfirst_int(cell), 0);
		PopActiveSnapshot();
	}
	buffer_close_files();
	roll_pre_commit(prepare);

	if (!prepare && !XLogRecPtrIsInvalid(expendable_to) && expendable_to == XactLastRecEnd)
		set_config_option("synchronous_commit", "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL,
						  true, 0, false);
	MemoryContextSwitchTo(caller);
}

static void
end_transaction(void)
{
	expendable_to = InvalidXLogRecPtr;
	wakeup_end_transaction();
	writer_end_transaction();
	buffer_end_transaction();
	producers_end_transaction();
	roll_end_transaction();
	topic_locks_released();
}

static void
on_transaction(XactEvent event, void *arg)
{
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
		case XACT_EVENT_PRE_PREPARE:
			pre_commit(event == XACT_EVENT_PRE_PREPARE);
			break;
		case XACT_EVENT_ABORT:
		case XACT_EVENT_PREPARE:
			writer_forget_tails();
			end_transaction();
			break;
		case XACT_EVENT_COMMIT:
			end_transaction();
			break;
		default:
			break;
	}
}

static void
on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	bool commit = event == SUBXACT_EVENT_COMMIT_SUB;

	if (!commit && event != SUBXACT_EVENT_ABORT_SUB)
		return;
	buffer_end_subtransaction(commit);
	producers_end_subtransaction(commit);
	roll_end_subtransaction(commit);
	if (commit)
		return;
	topic_locks_released();
	if (TransactionIdIsValid(GetCurrentTransactionIdIfAny()))
		writer_forget_tails();
}

void
commit_init(void)
{
	RegisterXactCallback(on_transaction, NULL);
	RegisterSubXactCallback(on_subtransaction, NULL);
}
