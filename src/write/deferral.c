/*
 * deferral.c
 *	  Whether work can still be left to our pre-commit callback.
 *
 * PostgreSQL runs the newest callback first, so that of a library which was loaded
 * before ours comes later.  If it produces, nothing of ours will run again before
 * the commit record.  It may even be what loads us, and then our callback does not
 * run at all.  So in the transaction that loads us, we rely on the callback only
 * once we have seen a client's statement running.
 */
#include "postgres.h"

#include "access/xact.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"

#include "write/deferral.h"

static enum
{
	CALLBACK_TO_COME,
	CALLBACK_IN_DOUBT, /* we were loaded during this transaction */
	CALLBACK_RAN_FOR_COMMIT,
	CALLBACK_RAN_FOR_PREPARE
} stage;

/*
 * Just before the callbacks, a commit drops every portal but that of a
 * procedure which is committing.  From that one it takes these two fields.
 */
static bool
portal_is_running(Portal portal)
{
	return portal != NULL && portal->status == PORTAL_ACTIVE &&
		   (portal->resowner != NULL || portal->portalSnapshot != NULL);
}

/* A callback can open a cursor too, but only the client's portals have its query. */
static bool
client_statement_is_running(void)
{
	return portal_is_running(GetPortalByName("")) ||
		   (portal_is_running(ActivePortal) && debug_query_string != NULL &&
			strcmp(ActivePortal->sourceText, debug_query_string) == 0);
}

void
deferral_init(void)
{
	if (IsTransactionState() && !client_statement_is_running())
		stage = CALLBACK_IN_DOUBT;
}

bool
can_defer_to_commit(void)
{
	if (unlikely(stage == CALLBACK_IN_DOUBT) && client_statement_is_running())
		stage = CALLBACK_TO_COME;
	return stage == CALLBACK_TO_COME;
}

bool
transaction_is_preparing(void)
{
	return stage == CALLBACK_RAN_FOR_PREPARE;
}

void
deferral_pre_commit(bool prepare)
{
	stage = prepare ? CALLBACK_RAN_FOR_PREPARE : CALLBACK_RAN_FOR_COMMIT;
}

void
deferral_end_transaction(void)
{
	stage = CALLBACK_TO_COME;
}
