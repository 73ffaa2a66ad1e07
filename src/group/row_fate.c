/*
 * row_fate.c
 *	  What a running plan does with the rows of one of its nodes.
 *
 * We follow the rows from that node up to the root.  Only the kinds of node
 * listed here are trusted to pass them on.  The answer does not depend on the
 * data, so a query that would lose records some day is refused on the first.
 */
#include "postgres.h"

#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/syscache.h"

#include "group/row_fate.h"

typedef struct FateSearch
{
	PlanState	*root;
	bool		 keep_all;
	RowFate		 fate;
	PlanState	*child;	   /* whose readers are sought */
	PlanState	*parent;   /* of the nodes being visited */
	ExprContext *econtext; /* of the call that is sought */
	bool		 running;
} FateSearch;

static RowFate fate_of_node(PlanState *root, PlanState *node, bool keep_all);

/* A generic plan keeps the node for "LIMIT $1" even when that is null. */
static RowFate
through_limit(const LimitState *state)
{
	bool is_idle = state->lstate != LIMIT_INITIAL && state->noCount && state->offset == 0;

	return is_idle ? FATE_RETURNED : FATE_LIMITED;
}

static RowFate
through_subplan(const SubPlan *subplan, bool keep_all)
{
	switch (subplan->subLinkType)
	{
		case EXISTS_SUBLINK:
			return FATE_ONLY_TESTED;
		case ANY_SUBLINK:
		case ALL_SUBLINK:
			if (!contain_var_clause(subplan->testexpr))
				return FATE_ONLY_TESTED;
			return keep_all ? FATE_JOINED : FATE_HANDLED;
		default:
			/* ARRAY takes every row, and the other kinds fail on a second one. */
			return FATE_HANDLED;
	}
}

static bool
always_has_a_row(const Plan *plan)
{
	if (plan->qual != NIL)
		return false;
	switch (nodeTag(plan))
	{
		case T_Material:
		case T_Memoize:
			return always_has_a_row(outerPlan(plan));
		case T_Result:
			return outerPlan(plan) == NULL && ((const Result *) plan)->resconstantqual == NULL;
		case T_SubqueryScan:
			return always_has_a_row(((const SubqueryScan *) plan)->subplan);
		case T_Agg:
			return ((const Agg *) plan)->aggstrategy == AGG_PLAIN;
		case T_ValuesScan:
			return true;
		case T_FunctionScan:
			return !expression_returns_set(
				linitial_node(RangeTblFunction, ((const FunctionScan *) plan)->functions)
					->funcexpr);
		default:
			return false;
	}
}

static bool
uses_inner_row(Node *node, void *context)
{
	if (node != NULL && IsA(node, Var))
		return ((Var *) node)->varno == INNER_VAR;
	return expression_tree_walker(node, uses_inner_row, context);
}

/* An EXISTS can be planned as a join although it matches nothing against its rows. */
static bool
only_tests_inner(const Join *join)
{
	return IsA(join, NestLoop) && (join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI) &&
		   ((const NestLoop *) join)->nestParams == NIL &&
		   !uses_inner_row((Node *) join->joinqual, NULL);
}

/* A join that stops early would have dropped the rows that it does not read. */
static RowFate
through_join(const Join *join, bool from_outer, bool keep_all)
{
	JoinType type = join->jointype;
	bool	 preserved = type == JOIN_FULL || type == (from_outer ? JOIN_LEFT : JOIN_RIGHT);
	bool	 unconditional =
		IsA(join, NestLoop) && join->joinqual == NIL && (type == JOIN_INNER || type == JOIN_LEFT);

	if (!from_outer && only_tests_inner(join))
		return FATE_ONLY_TESTED;
	if (keep_all && !preserved &&
		!(unconditional && (!from_outer || always_has_a_row(innerPlan(join)))))
		return FATE_JOINED;
	return type == JOIN_INNER || (preserved && type != JOIN_FULL) ? FATE_MULTIPLIED : FATE_MIXED;
}

static RowFate
through_aggregate(const AggState *state, bool keep_all)
{
	const Agg *plan = (const Agg *) state->ss.ps.plan;

	if (plan->groupingSets != NIL)
		return FATE_MIXED;
	if (plan->aggstrategy == AGG_PLAIN)
		return FATE_HANDLED;
	return keep_all && state->numaggs == 0 ? FATE_DEDUPLICATED : FATE_RETURNED;
}

/* A condition such as row_number() <= 10 ends each window partition early. */
static RowFate
through_window(const WindowAgg *plan, bool keep_all)
{
	if (plan->runCondition == NIL)
		return FATE_RETURNED;
	if (plan->partNumCols == 0)
		return FATE_LIMITED;
	return keep_all ? FATE_FILTERED : FATE_RETURNED;
}

static RowFate
through_row_locks(const LockRows *plan)
{
	ListCell *cell;

	foreach (cell, plan->rowMarks)
	{
		if (lfirst_node(PlanRowMark, cell)->waitPolicy == LockWaitSkip)
			return FATE_SKIPPED;
	}
	return FATE_RETURNED;
}

/* What the node does with the rows that it reads from its child, apart from its own qual. */
static RowFate
through_node(PlanState *node, PlanState *child, bool keep_all)
{
	Plan *plan = node->plan;

	switch (nodeTag(plan))
	{
		case T_CteScan:
		case T_Hash:
		case T_IncrementalSort:
		case T_Material:
		case T_Memoize:
		case T_Result:
		case T_Sort:
		case T_SubqueryScan:
			return FATE_RETURNED;
		case T_Append:
		case T_MergeAppend:
		case T_RecursiveUnion:
			return FATE_MIXED;
		case T_ModifyTable:
			return FATE_HANDLED;
		case T_Limit:
			return through_limit((LimitState *) node);
		case T_HashJoin:
		case T_MergeJoin:
		case T_NestLoop:
			return through_join((Join *) plan, child == outerPlanState(node), keep_all);
		case T_ProjectSet:
			return keep_all ? FATE_JOINED : FATE_MULTIPLIED;
		case T_SetOp:
			return keep_all ? FATE_JOINED : FATE_MIXED;
		case T_Group:
		case T_Unique:
			return keep_all ? FATE_DEDUPLICATED : FATE_RETURNED;
		case T_Agg:
			return through_aggregate((AggState *) node, keep_all);
		case T_WindowAgg:
			return through_window((WindowAgg *) plan, keep_all);
		case T_LockRows:
			return through_row_locks((LockRows *) plan);
		default:
			return FATE_UNKNOWN;
	}
}

static const SubPlan *
find_subplan(List *subplans, const PlanState *top)
{
	ListCell *cell;

	foreach (cell, subplans)
	{
		if (lfirst_node(SubPlanState, cell)->planstate == top)
			return lfirst_node(SubPlanState, cell)->subplan;
	}
	return NULL;
}

/* A CTE has several readers, and it is enough that one of them gets every row. */
static void
note_reader(FateSearch *search, PlanState *reader)
{
	const SubPlan *subplan = find_subplan(reader->initPlan, search->child);
	RowFate		   fate;

	if (subplan == NULL)
		subplan = find_subplan(reader->subPlan, search->child);
	if (subplan == NULL || subplan->subLinkType == CTE_SUBLINK)
	{
		/* A CTE's plan hangs from some node, but only its CTE Scans read it. */
		if (subplan != NULL && !(IsA(reader, CteScanState) &&
								 ((CteScanState *) reader)->cteplanstate == search->child))
			return;
		fate = through_node(reader, search->child, search->keep_all);
	}
	else
		fate = through_subplan(subplan, search->keep_all);

	if (!fate_leaves_out(fate) && fate != FATE_HANDLED)
	{
		RowFate above = fate_of_node(search->root, reader, search->keep_all);

		fate = above == FATE_HANDLED ? above : Min(fate, above);
	}
	search->fate = Max(search->fate, fate);
}

static bool
find_readers(PlanState *node, void *context)
{
	FateSearch *search = context;
	PlanState  *parent = search->parent;

	if (node == search->child)
	{
		note_reader(search, parent);
		return false;
	}
	if (IsA(node, CteScanState) && ((CteScanState *) node)->cteplanstate == search->child)
		note_reader(search, node);
	search->parent = node;
	planstate_tree_walker(node, find_readers, search);
	search->parent = parent;
	return false;
}

static RowFate
fate_of_node(PlanState *root, PlanState *node, bool keep_all)
{
	FateSearch search = {.root = root, .keep_all = keep_all, .fate = FATE_LIMITED, .child = node};

	if (keep_all && node->plan->qual != NIL)
		return FATE_FILTERED;
	if (node == root)
		return FATE_RETURNED;
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	find_readers(root, &search);
	return search.fate;
}

static bool
find_call(PlanState *node, void *context)
{
	FateSearch *search = context;

	if (node->ps_ExprContext != search->econtext)
		return planstate_tree_walker(node, find_call, search);
	search->fate = fate_of_node(search->root, node, search->keep_all);
	return true;
}

RowFate
fate_of_call(PlanState *root, ExprContext *econtext, bool keep_all)
{
	FateSearch search = {
		.root = root, .keep_all = keep_all, .fate = FATE_UNKNOWN, .econtext = econtext};

	find_call(root, &search);
	return search.fate;
}

static bool
calls_wrapper(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcretset)
	{
		Oid language = GetSysCacheOid1(PROCOID, Anum_pg_proc_prolang,
									   ObjectIdGetDatum(((FuncExpr *) node)->funcid));

		return language != INTERNALlanguageId && language != ClanguageId;
	}
	return expression_tree_walker(node, calls_wrapper, context);
}

static bool
find_wrappers(PlanState *node, void *context)
{
	FateSearch *search = context;
	List	   *calls = NIL;

	/* A Function Scan that has a row has finished its call. */
	if (IsA(node, FunctionScanState) &&
		(!search->running || TTS_EMPTY(((ScanState *) node)->ss_ScanTupleSlot)))
		calls = ((FunctionScan *) node->plan)->functions;
	else if (IsA(node, ProjectSetState))
		calls = node->plan->targetlist;

	if (calls_wrapper((Node *) calls, NULL))
	{
		RowFate fate = fate_of_node(search->root, node, search->keep_all);

		search->fate = Min(search->fate, fate);
	}
	return planstate_tree_walker(node, find_wrappers, search);
}

RowFate
fate_of_wrappers(PlanState *root, bool running, bool keep_all)
{
	FateSearch search = {
		.root = root, .keep_all = keep_all, .fate = FATE_HANDLED, .running = running};

	find_wrappers(root, &search);
	return search.fate;
}
