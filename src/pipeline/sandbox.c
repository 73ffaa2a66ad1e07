/*
 * sandbox.c
 *	  Running one role's code in a session that other roles use before and after.
 *
 * PostgreSQL's own way, a security-restricted operation, forbids deferred
 * constraints and temporary tables, which ordinary handlers need.  So we allow
 * those two and clean up after them, and forbid the rest ourselves.  The README
 * lists what a session can keep, and what becomes of each.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "commands/sequence.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"

#include "pipeline/dblink_cleanup.h"
#include "pipeline/owner_settings.h"
#include "pipeline/sandbox.h"

static ProcessUtility_hook_type next_utility_hook;
static bool						in_sandbox;

/* The advisory locks that the session had before it ran any handler, as LockInstanceData. */
static List *session_locks;

static bool
outlasts_transaction(Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_PrepareStmt:
		case T_DeallocateStmt:
		case T_DiscardStmt:
		case T_ListenStmt:
		case T_UnlistenStmt:
			return true;
		case T_DeclareCursorStmt:
			return (((DeclareCursorStmt *) statement)->options & CURSOR_OPT_HOLD) != 0;
		case T_ClosePortalStmt:
			return ((ClosePortalStmt *) statement)->portalname == NULL;
		case T_VariableSetStmt:
			return ((VariableSetStmt *) statement)->kind == VAR_RESET_ALL;
		default:
			return false;
	}
}

static void
check_utility(PlannedStmt *statement, const char *text, bool read_only_tree,
			  ProcessUtilityContext context, ParamListInfo parameters,
			  QueryEnvironment *environment, DestReceiver *destination, QueryCompletion *completion)
{
	if (unlikely(in_sandbox) && outlasts_transaction(statement->utilityStmt))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("cannot execute this %s in a subscription's handler",
							   CreateCommandName(statement->utilityStmt)),
						errdetail("It would change the session, which other roles share."),
						errhint("Use only what ends with the transaction.")));
	(next_utility_hook != NULL ? next_utility_hook : standard_ProcessUtility)(
		statement, text, read_only_tree, context, parameters, environment, destination, completion);
}

void
sandbox_init(void)
{
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = check_utility;
}

/* They are told by their rows in pg_depend, which this transaction has written. */
static void
drop_new_temporary_objects(void)
{
	ObjectAddresses *objects = new_object_addresses();
	Oid				 schema;
	Oid				 toast_schema;
	Relation		 dependencies;
	ScanKeyData		 keys[2];
	SysScanDesc		 scan;
	HeapTuple		 row;

	CommandCounterIncrement();
	GetTempNamespaceState(&schema, &toast_schema);
	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(NamespaceRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(schema));
	dependencies = table_open(DependRelationId, AccessShareLock);
	scan = systable_beginscan(dependencies, DependReferenceIndexId, true, NULL, 2, keys);
	while ((row = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend dependency = (Form_pg_depend) GETSTRUCT(row);

		if (TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row->t_data)))
			add_exact_object_address(&(ObjectAddress){dependency->classid, dependency->objid},
									 objects);
	}
	systable_endscan(scan);
	table_close(dependencies, AccessShareLock);
	performMultipleDeletions(objects, DROP_CASCADE,
							 PERFORM_DELETION_INTERNAL | PERFORM_DELETION_QUIETLY);
}

/* The last role could otherwise choose what random(), currval() and lastval() give the next. */
static void
forget_other_roles(Oid role)
{
	static Oid last_role;
	int32	   seed;

	if (role == last_role)
		return;
	if (!pg_strong_random(&seed, sizeof(seed)))
		elog(ERROR, "could not generate a random seed");
	DirectFunctionCall1(setseed, Float8GetDatum(seed / -(double) PG_INT32_MIN));
	ResetSequenceCaches();
	dblink_close_connections();
	last_role = role;
}

void
sandbox_run(Oid role, void (*body)(void *), void *argument)
{
	Oid	 session_user = GetSessionUserId();
	bool session_is_superuser = superuser_arg(session_user);
	Oid	 user;
	int	 security_context;

	GetUserIdAndSecContext(&user, &security_context);
	Assert(security_context == 0 && !in_sandbox);
	if (MyBackendType == B_BG_WORKER)
		forget_other_roles(role);
	owner_settings_apply(role);

	/* The flag refuses SET ROLE and SET SESSION AUTHORIZATION, and their RESET. */
	SetSessionAuthorization(role, superuser_arg(role));
	SetUserIdAndSecContext(role, SECURITY_LOCAL_USERID_CHANGE);
	in_sandbox = true;
	PG_TRY();
	{
		int settings = NewGUCNestLevel();

		body(argument);

		/* The commit would run these as the session's user. */
		CommandCounterIncrement();
		AfterTriggerFireDeferred();
		AtEOXact_GUC(false, settings);
		if (MyXactFlags & XACT_FLAGS_ACCESSEDTEMPNAMESPACE)
			drop_new_temporary_objects();
	}
	PG_FINALLY();
	{
		in_sandbox = false;
		SetUserIdAndSecContext(user, 0);
		SetSessionAuthorization(session_user, session_is_superuser);
		SetUserIdAndSecContext(user, security_context);
	}
	PG_END_TRY();
}

static List *
held_advisory_locks(void)
{
	LockData *all = GetLockStatusData();
	List	 *held = NIL;

	for (LockInstanceData *lock = all->locks; lock < all->locks + all->nelements; lock++)
	{
		if (lock->pid == MyProcPid && lock->locktag.locktag_type == LOCKTAG_ADVISORY)
			held = lappend(held, lock);
	}
	return held;
}

void
sandbox_note_session_locks(void)
{
	session_locks = held_advisory_locks();
}

static LOCKMASK
modes_held(List *locks, const LOCKTAG *tag)
{
	ListCell *cell;

	foreach (cell, locks)
	{
		const LockInstanceData *lock = lfirst(cell);

		if (memcmp(&lock->locktag, tag, sizeof(LOCKTAG)) == 0)
			return lock->holdMask;
	}
	return 0;
}

void
sandbox_restore_session_locks(void)
{
	List	 *held;
	ListCell *cell;

	if (session_locks == NIL)
	{
		LockReleaseSession(USER_LOCKMETHOD);
		return;
	}
	held = held_advisory_locks();
	foreach (cell, list_concat_copy(held, session_locks))
	{
		const LOCKTAG *tag = &((LockInstanceData *) lfirst(cell))->locktag;

		for (LOCKMODE mode = ShareLock; mode <= ExclusiveLock; mode++)
		{
			bool wanted = (modes_held(session_locks, tag) & LOCKBIT_ON(mode)) != 0;

			if (wanted && !lock_held_by_me_compat(tag, mode))
				(void) LockAcquire(tag, mode, true, false);
			while (!wanted && lock_held_by_me_compat(tag, mode) && LockRelease(tag, mode, true))
				;
		}
	}
}
