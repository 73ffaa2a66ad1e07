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
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "cluster/request.h"
#include "read/wakeup.h"
#include "write/buffer.h"
#include "write/deferral.h"
#include "write/flush.h"
#include "write/forward.h"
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

void
write_pre_commit(bool prepare)
{
	/* A procedure that commits keeps its own memory context. */
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	List		 *topic_ids = buffer_topic_ids();
	ListCell	 *cell;

	deferral_pre_commit(prepare);
	if (topic_ids != NIL || producers_are_pending())
	{
		/* TOAST wants one. */
		PushActiveSnapshot(GetTransactionSnapshot());
		producers_pre_commit();
		foreach (cell, topic_ids)
			buffer_flush(lfirst_int(cell), FLUSH_AT_COMMIT);
		PopActiveSnapshot();
	}
	buffer_close_files();
	roll_pre_commit();
	if (!forward_send(true) && transaction_has_used_topics && !prepare)
		require_two_phase_commit();

	/*
	 * A commit waits for the disk and for standbys only if this is set.  Unlike
	 * turning synchronous_commit off, clearing it is undone by any later write,
	 * such as one in another library's callback.
	 */
	if (!prepare && expendable_to == XactLastRecEnd)
		XactLastRecEnd = InvalidXLogRecPtr;
	MemoryContextSwitchTo(caller);
}

void
write_end_transaction(bool commit)
{
	if (!commit)
		writer_forget_tails();
	expendable_to = InvalidXLogRecPtr;
	transaction_has_used_topics = false;
	forward_forget();
	deferral_end_transaction();
	wakeup_end_transaction();
	writer_end_transaction();
	buffer_end_transaction();
	producers_end_transaction();
	roll_end_transaction();
	topic_locks_released();
}

void
write_end_subtransaction(bool commit)
{
	buffer_end_subtransaction(commit);
	producers_end_subtransaction(commit);
	roll_end_subtransaction(commit);
	if (commit)
		return;
	forward_forget();
	topic_locks_released();
	if (TransactionIdIsValid(GetCurrentTransactionIdIfAny()))
		writer_forget_tails();
}
