/*
 * transact.c
 *	  Running a transaction that may fail, and telling what its error means.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"

#include "util/transact.h"

typedef struct Attempt
{
	TransactionBody body;
	void		   *argument;
	MemoryContext	context; /* the caller's */
	bool			commit;	 /* the body returned true */
} Attempt;

/* After an error, the caller must roll back before it does anything else. */
static ErrorData *
catch_error(void (*work)(Attempt *), Attempt *attempt)
{
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		work(attempt);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(attempt->context);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	return error;
}

static void
call_body(Attempt *attempt)
{
	Oid user;
	int security_context;

	/* If the body fails, the rollback restores these. */
	GetUserIdAndSecContext(&user, &security_context);
	MemoryContextSwitchTo(attempt->context);
	attempt->commit = attempt->body(attempt->argument);
	SetUserIdAndSecContext(user, security_context);
}

static void
call_in_transaction(Attempt *attempt)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
	call_body(attempt);
	PopActiveSnapshot();
	if (attempt->commit)
		CommitTransactionCommand();
	else
		AbortCurrentTransaction();
}

ErrorData *
try_transaction(TransactionBody body, void *argument)
{
	Attempt	   attempt = {body, argument, CurrentMemoryContext};
	ErrorData *error;

	Assert(!IsTransactionOrTransactionBlock());
	error = catch_error(call_in_transaction, &attempt);
	if (error != NULL)
	{
		HOLD_INTERRUPTS();
		disable_all_timeouts(false);
		QueryCancelPending = false;
		AbortOutOfAnyTransaction();
		RESUME_INTERRUPTS();
	}
	MemoryContextSwitchTo(attempt.context);

	/*
	 * There is nothing left to cancel.  But SIGTERM cuts short the wait for a
	 * standby, and the caller must not acknowledge such a commit.  So does the
	 * postmaster's death, which sets ProcDiePending alone.
	 */
	QueryCancelPending = false;
	if (ProcDiePending)
		InterruptPending = true;
	CHECK_FOR_INTERRUPTS();
	return error;
}

static void
call_and_release(Attempt *attempt)
{
	call_body(attempt);
	if (attempt->commit)
		ReleaseCurrentSubTransaction();
}

static ErrorData *
attempt_subtransaction(Attempt *attempt)
{
	ResourceOwner owner = CurrentResourceOwner;
	int			  level = GetCurrentTransactionNestLevel();
	ErrorData	 *error;

	BeginInternalSubTransaction(NULL);
	error = catch_error(call_and_release, attempt);
	while (GetCurrentTransactionNestLevel() > level)
		RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(attempt->context);
	CurrentResourceOwner = owner;
	return error;
}

ErrorData *
try_subtransaction(TransactionBody body, void *argument)
{
	return attempt_subtransaction(&(Attempt){body, argument, CurrentMemoryContext});
}

static void
commit_through_spi(Attempt *attempt)
{
	SPI_commit();
}

ErrorData *
try_spi_transaction(TransactionBody body, void *argument)
{
	Attempt	   attempt = {body, argument, CurrentMemoryContext};
	ErrorData *error;

	/* A procedure can recover from an error only by rolling back a subtransaction. */
	Assert(!IsSubTransaction());
	error = attempt_subtransaction(&attempt);

	/* A commit that fails rolls back and starts the next transaction by itself. */
	if (error == NULL && attempt.commit)
		return catch_error(commit_through_spi, &attempt);
	SPI_rollback();
	return error;
}

ErrorClass
error_class(const ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED)
		return ERROR_CLASS_LOCK;
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		return ERROR_CLASS_CANCEL;
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK)
		return ERROR_CLASS_CONFLICT;
	return ERROR_CLASS_FAILURE;
}
