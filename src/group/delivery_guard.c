/*
 * delivery_guard.c
 *	  Seeing to it that the records which consume and poll take reach the query's user.
 *
 * Those functions move the group before their first row goes out.  We follow
 * the rows from there: through the plan (row_fate.c), out of any set-returning
 * functions into the queries that called them, and on to a client or to
 * procedural code.  A plan that could leave some out is refused at the call.
 * Every query that returns them gets a handover, which its runs must pay off.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "utils/memutils.h"

#include "group/delivery_guard.h"
#include "group/plpgsql_caller.h"
#include "meta/extension_version.h"

/* A query that is inside ExecutorRun or ExecutorFinish. */
typedef struct RunningQuery
{
	QueryDesc			 *query;
	Portal				  portal;  /* if it is a portal's own query */
	ErrorContextCallback *context; /* under which it runs */
	struct RunningQuery	 *caller;
} RunningQuery;

/* Records on their way out of a query. */
typedef struct Flow
{
	Delivery delivery;
	bool	 through_loop; /* procedural code had them, and may return anything */
} Flow;

static RunningQuery *innermost;

static ExecutorRun_hook_type	next_run_hook;
static ExecutorFinish_hook_type next_finish_hook;

/*
 * The library may be loaded from inside a function, when the queries around it
 * are running already.  Our hook first meets those as they finish.
 */
static bool	 loaded_in_this_transaction;
static Flow	 left_known_queries;
static List *begun_since_load; /* open queries, in that transaction only */

static const char *const fate_causes[] = {
	[FATE_LIMITED] =
		"A LIMIT, an OFFSET or a bound on a row number can leave some of its rows out.",
	[FATE_ONLY_TESTED] = "EXISTS, or IN with a fixed value, only tests for one of its rows.",
	[FATE_SKIPPED] = "SKIP LOCKED can leave some of its rows out.",
	[FATE_UNKNOWN] = "The query's plan has a step that may leave some of its rows out.",
	[FATE_FILTERED] = "A WHERE or a HAVING can leave some of its rows out.",
	[FATE_JOINED] = "A join can leave some of its rows out, unless it is a LEFT JOIN from them.",
	[FATE_DEDUPLICATED] = "DISTINCT can leave some of its rows out.",
};

static inline MemoryContext
holder_of(const QueryDesc *query)
{
	return query->estate->es_query_cxt;
}

/*
 * postgres_fdw fetches ahead for a plan that we cannot see, and commits apart
 * from it.  We know it by how it sets up its sessions and declares its cursors.
 */
static bool
is_foreign_scan(Portal portal)
{
	return portal != NULL && strcmp(namespace_search_path, "pg_catalog") == 0 &&
		   strncmp(portal->sourceText, "DECLARE c", 9) == 0 &&
		   strstr(portal->sourceText, " CURSOR FOR\n") != NULL;
}

/* Whether the query's rows may become those of the function that runs it. */
static bool
flows_to_caller(const RunningQuery *running, Flow *flow)
{
	CommandDest destination = running->query->dest->mydest;

	if (destination == DestSQLFunction)
		return true;
	if (destination == DestSPI && running->portal != NULL &&
		!plpgsql_fetches_for_itself(running->context))
		flow->through_loop = true;
	else if (destination != DestTuplestore)
		return false;

	/* Procedural code can return other rows among them. */
	flow->delivery.fate = FATE_MIXED;
	return true;
}

static RowFate
fate_in_caller(const QueryDesc *caller, const Flow *flow, bool running)
{
	return fate_of_wrappers(caller->planstate, running,
							flow->delivery.kind == DELIVERY_POLL && !flow->through_loop);
}

/* Refuses the query, or notes what it owes.  False if the records end in it. */
static bool
enter_query(const RunningQuery *running, Flow *flow, RowFate fate)
{
	Delivery *delivery = &flow->delivery;
	Handover *handover;

	if (fate == FATE_HANDLED)
		return false;
	if (fate_leaves_out(fate))
		refuse_delivery(delivery->kind, fate_causes[fate]);
	if (is_foreign_scan(running->portal))
		refuse_delivery(delivery->kind, "A foreign table's scan can leave some of its rows out.");

	delivery->fate = Min(delivery->fate, fate);
	if (delivery->records == 0)
		return true;
	handover = handover_add(holder_of(running->query), running->portal, delivery);

	/* An SQL function that returns one value stops at one row, unless its query writes. */
	handover->first_row_only = running->query->dest->mydest == DestSQLFunction &&
							   running->query->plannedstmt->hasModifyingCTE &&
							   running->caller != NULL &&
							   fate_in_caller(running->caller->query, flow, true) == FATE_HANDLED;
	return true;
}

static bool
is_known(const QueryDesc *query)
{
	for (const RunningQuery *running = innermost; running != NULL; running = running->caller)
	{
		if (running->query == query)
			return true;
	}
	return false;
}

/* Refuses a run that takes rows out of a portal, but not to its user. */
static void
check_portal_run(Portal portal, DeliveryKind kind)
{
	if (portal->holdStore == NULL)
	{
		if (portal->queryDesc->dest->mydest == DestNone)
			refuse_delivery(kind, "The cursor was moved over some of its rows.");
	}
	else if (!portal->portalPinned)
		refuse_delivery(kind, "A cursor WITH HOLD would keep some of its rows past the commit.");

	/* A worker may commit each of a poll's records in its loop: they are not done until acked. */
	else if (kind == DELIVERY_CONSUME)
		refuse_delivery(kind, "A loop over its rows ends the transaction before their end.");
}

/* Why a query's rows go where nobody sees them, or NULL.  "caller" is the query around it. */
static const char *
discarding_cause(const QueryDesc *query, const RunningQuery *caller)
{
	CommandDest destination = query->dest->mydest;

	if (destination == DestSPI && query->estate->es_processed > 1 &&
		plpgsql_keeps_one_row(error_context_stack))
		return "INTO takes only the first of its rows.";
	if (destination == DestNone && query->instrument_options != 0 &&
		(plpgsql_executes_or_fetches(error_context_stack) ||
		 (caller == NULL && ActivePortal != NULL && ActivePortal->commandTag == CMDTAG_EXPLAIN)))
		return "EXPLAIN ANALYZE discards its rows, so it must be rolled back.";
	return NULL;
}

/* Of the queries that began before the library was loaded, we can reach only a portal's. */
static void
leave_known_queries(Flow *flow)
{
	RunningQuery outer = {.portal = ActivePortal};

	/* A later call that finds nothing does not cancel what an earlier one took. */
	if (flow->delivery.records > 0)
	{
		int64 earlier = left_known_queries.delivery.records;

		left_known_queries = *flow;
		left_known_queries.delivery.records += earlier;
	}
	outer.query = ActivePortal != NULL ? ActivePortal->queryDesc : NULL;
	if (outer.query != NULL && !is_known(outer.query) &&
		enter_query(&outer, flow, fate_in_caller(outer.query, flow, true)) &&
		flow->delivery.records > 0)
		check_portal_run(outer.portal, flow->delivery.kind);
}

void
guard_delivery(FunctionCallInfo fcinfo, DeliveryKind kind, int records)
{
	ExprContext		   *econtext = castNode(ReturnSetInfo, fcinfo->resultinfo)->econtext;
	const RunningQuery *running = innermost;
	Flow				flow = {.delivery = {kind, records, FATE_RETURNED}};
	RowFate				fate;

	/* The recheck of an updated row has called us again, and drops what the first call gave. */
	if (econtext->ecxt_estate != NULL && econtext->ecxt_estate->es_epq_active != NULL)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("could not take a group's records again after a concurrent update"),
						errhint("Retry the transaction, or take the records in a WITH query.")));
	if (running == NULL)
		refuse_delivery(kind, fate_causes[FATE_UNKNOWN]);

	fate = fate_of_call(running->query->planstate, econtext, kind == DELIVERY_POLL);
	while (enter_query(running, &flow, fate) && flows_to_caller(running, &flow))
	{
		running = running->caller;
		if (running == NULL)
		{
			if (loaded_in_this_transaction)
				leave_known_queries(&flow);
			return;
		}
		fate = fate_in_caller(running->query, &flow, true);
	}
}

/*
 * For a query that will not be run again: whether it is known to have no more
 * rows.  We look only where that just reads a function's stored result.  With
 * the qual and projection gone and interrupts held, closing a cursor stays safe.
 */
static bool
has_no_more_rows(QueryDesc *query)
{
	PlanState	   *root = query->planstate;
	TupleTableSlot *row;

	if (!IsA(root, FunctionScanState))
		return false;
	root->qual = NULL;
	root->ps_ProjInfo = NULL;
	query->estate->es_direction = ForwardScanDirection;
	HOLD_INTERRUPTS();
	row = root->ExecProcNodeReal(root);
	RESUME_INTERRUPTS();
	return TupIsNull(row);
}

/* We did not see its runs, so we go by where its scan stands, or by the one row of an INTO. */
static bool
was_cut_short(QueryDesc *query, const Flow *flow)
{
	if (IsA(query->planstate, FunctionScanState))
		return !TTS_EMPTY(((ScanState *) query->planstate)->ss_ScanTupleSlot) &&
			   !has_no_more_rows(query);
	return flow->delivery.records > 1 && query->dest == CreateDestReceiver(DestSPI) &&
		   query->estate->es_processed == 1;
}

/* Checks a query that began before the library was loaded.  It must not fail. */
static void
check_unknown_query(QueryDesc *query)
{
	Flow	   *flow = &left_known_queries;
	RowFate		fate = fate_in_caller(query, flow, false);
	const char *loss = NULL;

	if (fate_leaves_out(fate))
		loss = fate_causes[fate];
	else if (fate != FATE_HANDLED && was_cut_short(query, flow))
		loss = "A cursor, a row limit or INTO stopped before its last row.";
	else if (fate != FATE_HANDLED)
		loss = discarding_cause(query, innermost);
	if (loss != NULL)
		handover_add(holder_of(query), NULL, &flow->delivery)->loss = loss;
}

/*
 * FETCH, EXECUTE and a SELECT with a WITH that writes put all their rows in a
 * portal's store, from which the client may take only some.
 */
static void
pass_to_store(const RunningQuery *running, Handover *handover, int64 rows)
{
	Portal	  store = ActivePortal;
	Handover *stored;

	if (running->portal != NULL)
	{
		store = GetPortalByName("");
		if (store == NULL || store->status != PORTAL_ACTIVE || store->holdStore == NULL)
			refuse_delivery(handover->owed.kind,
							"The rows of this FETCH or EXECUTE may be read only in part.");
	}
	else if (store == NULL || store->holdStore == NULL ||
			 !list_member_ptr(store->stmts, running->query->plannedstmt))
		return;

	stored = handover_add(store->holdContext, store,
						  &(Delivery){handover->owed.kind, rows, FATE_RETURNED});
	stored->taken_in = handover->taken_in;

	/* We do not see the fetches from a store, so cannot tell whether a loop used its last. */
	if (store->portalPinned && rows > 1)
		refuse_delivery(handover->owed.kind,
						"A loop over a query whose WITH writes could be left before their end.");
}

/* Refuses a run whose rows, which the user has not had before, go where nobody sees them. */
static void
check_destination(const RunningQuery *running, Handover *handover, int64 rows)
{
	DeliveryKind kind = handover->owed.kind;
	CommandDest	 destination = running->query->dest->mydest;
	Portal		 portal = running->portal;
	const char	*cause = discarding_cause(running->query, running->caller);

	if (portal != NULL)
		check_portal_run(portal, kind);
	if (destination == DestTuplestore && (portal == NULL || portal->holdStore == NULL))
		pass_to_store(running, handover, rows);
	else if (rows > 1 && handover->first_row_only)
		refuse_delivery(kind, "The function returns only the first of its rows.");
	else if (cause != NULL && destination == DestSPI)
		refuse_delivery(kind, cause);
	else if (cause != NULL)
		handover->loss = cause;
}

static void
account_for_run(const RunningQuery *running, Handover *handover, ScanDirection direction,
				uint64 count)
{
	Portal portal = running->portal;
	int64  rows = (int64) running->query->estate->es_processed;

	if (ScanDirectionIsForward(direction))
	{
		if (rows > 0 && !handover_is_complete(handover))
			check_destination(running, handover, rows);
		if (portal != NULL)
			handover->returned = Max(handover->returned, (int64) portal->portalPos + rows);
		else
			handover->returned += rows;
		handover->ended |= count == 0 || rows < (int64) count;
	}

	/* PL/pgSQL pins the portal of a FOR loop, and fetches again only when it has used every row. */
	handover->prefetched =
		portal != NULL && portal->portalPinned && portal->holdStore == NULL && rows > 1;

	/* Without a portal, SPI does not come back for more. */
	if (portal == NULL && running->query->dest->mydest == DestSPI &&
		!handover_is_complete(handover))
	{
		if (!has_no_more_rows(running->query))
			refuse_delivery(handover->owed.kind, "INTO takes only the first of its rows.");
		handover->ended = true;
	}
}

static void
prepare_for_run(Handover *handover)
{
	if (handover->undone)
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_CURSOR_STATE),
			 errmsg("cannot fetch records whose delivery was rolled back"),
			 errdetail("The cursor's first fetch was in a savepoint that was rolled back, so its "
					   "group will get them again."),
			 errhint("Fetch outside the savepoint or exception block, as a FOR loop does.")));

	/* A fetch is only asked for when the rows before it have been used. */
	handover->prefetched = false;
	if (!handover_is_complete(handover))
		handover->used_in = GetCurrentSubTransactionId();
}

static void
run_query(QueryDesc *query, ScanDirection direction, uint64 count EXECUTE_ONCE_PARAMETER)
{
	RunningQuery running = {.query = query, .context = error_context_stack, .caller = innermost};
	Handover	*handover = handover_find(holder_of(query));

	if (ActivePortal != NULL && ActivePortal->queryDesc == query)
		running.portal = ActivePortal;
	if (handover != NULL)
		prepare_for_run(handover);
	if (loaded_in_this_transaction && !query->already_executed)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		begun_since_load = list_append_unique_ptr(begun_since_load, query);
		MemoryContextSwitchTo(caller);
	}

	innermost = &running;
	PG_TRY();
	{
		if (next_run_hook != NULL)
			next_run_hook(query, direction, count EXECUTE_ONCE_ARGUMENT);
		else
			standard_ExecutorRun(query, direction, count EXECUTE_ONCE_ARGUMENT);
	}
	PG_FINALLY();
	{
		innermost = running.caller;
	}
	PG_END_TRY();

	handover = handover_find(holder_of(query));
	if (handover != NULL)
		account_for_run(&running, handover, direction, count);
}

/* A WITH that writes, and that nothing has read, runs here. */
static void
finish_query(QueryDesc *query)
{
	RunningQuery running = {.query = query, .context = error_context_stack, .caller = innermost};
	Handover	*handover = handover_find(holder_of(query));

	if (handover != NULL && !handover->undone && !handover_is_complete(handover))
		handover->ended |= has_no_more_rows(query);
	if (list_member_ptr(begun_since_load, query))
		begun_since_load = list_delete_ptr(begun_since_load, query);
	else if (handover == NULL && left_known_queries.delivery.records > 0 && query->already_executed)
		check_unknown_query(query);

	innermost = &running;
	PG_TRY();
	{
		if (next_finish_hook != NULL)
			next_finish_hook(query);
		else
			standard_ExecutorFinish(query);
	}
	PG_FINALLY();
	{
		innermost = running.caller;
	}
	PG_END_TRY();
}

/* A database that is still at 0.1.0 plans consume with this, and must learn how to update. */
PG_FUNCTION_INFO_V1(topics_consume_support);
Datum
topics_consume_support(PG_FUNCTION_ARGS)
{
	check_extension_version();
	PG_RETURN_POINTER(NULL);
}

void
delivery_guard_end_transaction(void)
{
	loaded_in_this_transaction = false;
	left_known_queries.delivery.records = 0;
	begun_since_load = NIL;
	handovers_end_transaction();
}

void
delivery_guard_init(void)
{
	loaded_in_this_transaction = IsTransactionState();
	next_run_hook = ExecutorRun_hook;
	ExecutorRun_hook = run_query;
	next_finish_hook = ExecutorFinish_hook;
	ExecutorFinish_hook = finish_query;
}
