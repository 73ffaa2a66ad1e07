/*
 * locking.c
 *	  Taking a strong lock on a topic without stalling its users.
 *
 * A plain lock wait would queue every new producer behind us for as long as
 * one transaction sat idle.  So we queue only for a moment.  If that fails, we
 * wait outside the queue for those who were in the way, and try again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/resowner.h"

#include "admin/admin.h"
#include "util/args.h"
#include "write/buffer.h"

/* Attempts get longer, or a stream of slow transactions would starve us. */
#define FIRST_ATTEMPT_MS   10
#define LONGEST_ATTEMPT_MS 500

Topic *
admin_open(FunctionCallInfo fcinfo, const char *command)
{
	char *name = required_string(fcinfo, 0, "topic");

	prevent_if_read_only(command);
	return topic_get(name, GetUserId(), TOPIC_ADMIN);
}

static bool
try_lock_for(Oid relid, LOCKMODE mode, int milliseconds)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	volatile bool locked = false;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		int level = NewGUCNestLevel();

		set_config_option("lock_timeout", psprintf("%d", milliseconds), PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, 0, false);
		LockRelationOid(relid, mode);

		/* The timer can fire just as the lock is granted. */
		CHECK_FOR_INTERRUPTS();
		AtEOXact_GUC(false, level);
		ReleaseCurrentSubTransaction();
		locked = true;
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
		MemoryContextSwitchTo(context);
		CurrentResourceOwner = owner;
		if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
			ReThrowError(error);
		FreeErrorData(error);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return locked;
}

/*
 * Waits for the transactions that held the lock both before and after a failed
 * attempt.  Not for all that hold it now: a reader in a long wait takes it for
 * a moment at a time.
 */
static void
wait_for_holders(const LOCKTAG *tag, LOCKMODE mode, const VirtualTransactionId *before, int nbefore)
{
	int					  count;
	VirtualTransactionId *holders = GetLockConflicts(tag, mode, &count);

	for (int i = 0; i < count; i++)
	{
		for (int j = 0; j < nbefore; j++)
		{
			if (VirtualTransactionIdEquals(holders[i], before[j]))
				VirtualXactLock(holders[i], true);
		}
	}
	pfree(holders);
}

Topic *
admin_lock(const Topic *topic, LOCKMODE mode)
{
	int		attempt_ms = FIRST_ATTEMPT_MS;
	LOCKTAG tag;
	Topic  *locked;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, topic->relid);
	while (!ConditionalLockRelationOid(topic->relid, mode))
	{
		int					  count;
		VirtualTransactionId *holders = GetLockConflicts(&tag, mode, &count);

		if (try_lock_for(topic->relid, mode, attempt_ms))
			break;
		wait_for_holders(&tag, mode, holders, count);
		pfree(holders);
		attempt_ms = Min(attempt_ms * 3 / 2, LONGEST_ATTEMPT_MS);
	}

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
