/*
 * polite_lock.c
 *	  Locking a relation without stalling its other users.
 *
 * A plain lock wait would queue every new producer behind us for as long as
 * one transaction sat idle.  So a caller that can come back later only polls.
 * One that must succeed would starve that way, as a busy table is never free.
 * It queues for a moment, and if that fails, waits outside the queue for those
 * who were in the way.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/guc.h"

#include "util/polite_lock.h"
#include "util/transact.h"

#define POLL_MS 5

/* Turns in the queue get longer, or a stream of slow transactions would starve us. */
#define FIRST_TURN_MS	10
#define LONGEST_TURN_MS 500

typedef struct LockRequest
{
	Oid		 relid;
	LOCKMODE mode;
	int		 turn_ms;
} LockRequest;

static bool
lock_with_timeout(void *argument)
{
	const LockRequest *request = argument;
	int				   level = NewGUCNestLevel();

	set_config_option("lock_timeout", psprintf("%d", request->turn_ms), PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	LockRelationOid(request->relid, request->mode);

	/* The timer can fire just as the lock is granted. */
	CHECK_FOR_INTERRUPTS();
	AtEOXact_GUC(false, level);
	return true;
}

/*
 * Waits for the transactions that held the lock both before and after our turn.
 * It must not wait for all that hold it now, because a reader in a long wait
 * takes the lock again and again, for a moment each time.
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

/* Returns whether we got the lock.  If not, it is time for another try. */
static bool
queue_briefly(LockRequest *request)
{
	LOCKTAG				  tag;
	int					  count;
	VirtualTransactionId *holders;
	ErrorData			 *error;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, request->relid);
	holders = GetLockConflicts(&tag, request->mode, &count);
	error = try_subtransaction(lock_with_timeout, request);
	if (error == NULL)
		return true;
	if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		ReThrowError(error);
	FreeErrorData(error);

	wait_for_holders(&tag, request->mode, holders, count);
	pfree(holders);
	request->turn_ms = Min(request->turn_ms * 3 / 2, LONGEST_TURN_MS);
	return false;
}

bool
lock_politely(Oid relid, LOCKMODE mode, int patience_ms)
{
	LockRequest request = {relid, mode, FIRST_TURN_MS};
	int			polled_ms = 0;

	while (!ConditionalLockRelationOid(relid, mode))
	{
		if (patience_ms == ENDLESS_PATIENCE)
		{
			if (queue_briefly(&request))
				break;
		}
		else if (polled_ms < patience_ms)
		{
			pg_usleep(POLL_MS * 1000L);
			polled_ms += POLL_MS;
			CHECK_FOR_INTERRUPTS();
		}
		else
			return false;
	}
	return true;
}

bool
holds_relation_lock(Oid relid, LOCKMODE mode)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
	return lock_held_by_me_compat(&tag, mode);
}
