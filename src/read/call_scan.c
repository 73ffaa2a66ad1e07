/*
 * call_scan.c
 *	  A plan node for read, consume and poll in FROM.
 *
 * A Function Scan forms each row into a tuple, stores it and takes it apart
 * again, which costs as much as all the rest of reading.  This node calls the
 * same function once, as a Function Scan does, and hands on its values as they
 * are.  It serves the functions whose support function is the one below.  Calls
 * whose arguments can change, and whole-row references, keep the Function Scan.
 *
 * It also serves unnest of an array of records, which is how a handler reads its batch.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "pgstat.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "read/call_scan.h"

#define SCAN_NAME "topic records"

typedef struct CallScanState
{
	CustomScanState base;
	FuncExpr	   *call;
	List		   *arguments;
	int				columns[MAX_RESULT_COLUMNS]; /* of the function, for each of the scan's */
	bool			called;
	DirectRows		direct;

	/* Another node's records come as any function's rows would. */
	Tuplestorestate *stored;
	TupleTableSlot	*stored_row;

	/* For unnest. */
	Datum	 *elements;
	bool	 *null_elements;
	int		  nelements;
	int		  next_element;
	ResultRow element;
} CallScanState;

static set_rel_pathlist_hook_type next_pathlist_hook;

static void
begin_scan(CustomScanState *node, EState *estate, int eflags)
{
	CallScanState *state = (CallScanState *) node;
	CustomScan	  *plan = (CustomScan *) node->ss.ps.plan;
	ListCell	  *cell;
	Oid			   function;
	AclResult	   allowed;

	state->call = linitial(plan->custom_exprs);
	function = state->call->funcid;
	allowed = function_aclcheck_compat(function, GetUserId(), ACL_EXECUTE);
	if (allowed != ACLCHECK_OK)
		aclcheck_error(allowed, OBJECT_FUNCTION, get_func_name(function));
	InvokeFunctionExecuteHook(function);

	state->arguments = ExecInitExprList(state->call->args, &node->ss.ps);
	foreach (cell, plan->custom_scan_tlist)
	{
		int column = castNode(Var, lfirst_node(TargetEntry, cell)->expr)->varattno - 1;

		state->columns[foreach_current_index(cell)] = column;
		state->direct.wants_headers |= column == COLUMN_HEADERS;
	}
	state->direct.desc = lookup_rowtype_tupdesc(state->call->funcresulttype, -1);
	state->direct.context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics result", ALLOCSET_DEFAULT_SIZES);
}

static void
call_function(CallScanState *state)
{
	LOCAL_FCINFO(fcinfo, FUNC_MAX_ARGS);
	ExprContext				*econtext = state->base.ss.ps.ps_ExprContext;
	TupleDesc				 desc = state->direct.desc;
	ReturnSetInfo			 result = {.type = T_ReturnSetInfo,
									   .econtext = econtext,
									   .expectedDesc = desc,
									   .allowedModes = SFRM_Materialize};
	MemoryContext			 caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	FmgrInfo				 function;
	PgStat_FunctionCallUsage usage;
	ListCell				*cell;

	fmgr_info(state->call->funcid, &function);
	fmgr_info_set_expr((Node *) state->call, &function);
	InitFunctionCallInfoData(*fcinfo, &function, list_length(state->arguments),
							 state->call->inputcollid, (Node *) state, (Node *) &result);
	foreach (cell, state->arguments)
	{
		NullableDatum *argument = &fcinfo->args[foreach_current_index(cell)];

		argument->value = ExecEvalExpr(lfirst(cell), econtext, &argument->isnull);
	}
	pgstat_init_function_usage(fcinfo, &usage);
	FunctionCallInvoke(fcinfo);
	pgstat_end_function_usage(&usage, true);
	MemoryContextSwitchTo(econtext->ecxt_per_query_memory);
	state->stored = result.setResult;
	if (state->stored != NULL)
		state->stored_row =
			ExecInitExtraTupleSlot(state->base.ss.ps.state, result.setDesc, &TTSOpsMinimalTuple);
	MemoryContextSwitchTo(caller);
	state->called = true;

	/* The executor does not tell a scrollable cursor's nodes when it pauses. */
	if (state->base.ss.ps.state->es_top_eflags & EXEC_FLAG_BACKWARD)
		direct_rows_pause(&state->direct);
}

static pg_noinline TupleTableSlot *
next_stored_row(CallScanState *state, TupleTableSlot *slot)
{
	if (!tuplestore_gettupleslot(state->stored, true, false, state->stored_row))
		return slot;
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
		slot->tts_values[i] =
			slot_getattr(state->stored_row, state->columns[i] + 1, &slot->tts_isnull[i]);
	return ExecStoreVirtualTuple(slot);
}

/* The array is copied, as a variable that holds it may change while we run. */
static void
open_array(CallScanState *state)
{
	MemoryContext caller = MemoryContextSwitchTo(state->direct.context);
	bool		  isnull;
	Datum		  array =
		ExecEvalExpr(linitial(state->arguments), state->base.ss.ps.ps_ExprContext, &isnull);

	if (!isnull)
		deconstruct_array(DatumGetArrayTypePCopy(array), state->call->funcresulttype, -1, false,
						  TYPALIGN_DOUBLE, &state->elements, &state->null_elements,
						  &state->nelements);
	MemoryContextSwitchTo(caller);
	state->called = true;
}

static const ResultRow *
next_element(CallScanState *state)
{
	HeapTupleData tuple = {0};

	if (state->next_element == state->nelements)
		return NULL;
	if (state->null_elements[state->next_element])
		memset(state->element.nulls, true, sizeof(state->element.nulls));
	else
	{
		tuple.t_data = DatumGetHeapTupleHeader(state->elements[state->next_element]);
		tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
		heap_deform_tuple(&tuple, state->direct.desc, state->element.values, state->element.nulls);
	}
	state->next_element++;
	return &state->element;
}

static TupleTableSlot *
next_row(ScanState *node)
{
	CallScanState	*state = (CallScanState *) node;
	TupleTableSlot	*slot = node->ss_ScanTupleSlot;
	bool			 is_unnest = state->call->funcid == F_UNNEST_ANYARRAY;
	const ResultRow *row;

	if (unlikely(!state->called))
		(is_unnest ? open_array : call_function)(state);

	ExecClearTuple(slot);
	if (unlikely(state->stored != NULL))
		return next_stored_row(state, slot);
	row = is_unnest ? next_element(state) : direct_rows_next(&state->direct);
	if (row == NULL)
		return slot;
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		slot->tts_values[i] = row->values[state->columns[i]];
		slot->tts_isnull[i] = row->nulls[state->columns[i]];
	}
	return ExecStoreVirtualTuple(slot);
}

/*
 * ExecScan will not do.  While an UPDATE rechecks a row, some minor releases
 * take any scan without a table for a pushed-down join, and ask it for no rows.
 */
static TupleTableSlot *
exec_scan(CustomScanState *node)
{
	PlanState *plan = &node->ss.ps;

	for (;;)
	{
		TupleTableSlot *slot;

		CHECK_FOR_INTERRUPTS();
		slot = next_row(&node->ss);
		if (TupIsNull(slot))
			return NULL;
		if (plan->qual == NULL && plan->ps_ProjInfo == NULL)
			return slot;

		ResetExprContext(plan->ps_ExprContext);
		plan->ps_ExprContext->ecxt_scantuple = slot;
		if (ExecQual(plan->qual, plan->ps_ExprContext))
			return plan->ps_ProjInfo != NULL ? ExecProject(plan->ps_ProjInfo) : slot;
		InstrCountFiltered1(plan, 1);
	}
}

/* The executor calls this at the end of each run, such as a cursor's FETCH. */
static void
pause_scan(CustomScanState *node)
{
	direct_rows_pause(&((CallScanState *) node)->direct);
}

static void
end_scan(CustomScanState *node)
{
	CallScanState *state = (CallScanState *) node;

	direct_rows_end(&state->direct);
	if (state->stored != NULL)
	{
		ExecClearTuple(state->stored_row);
		tuplestore_end(state->stored);
	}
	ReleaseTupleDesc(state->direct.desc);
}

/* The arguments have not changed, and the function has effects: it is not called again. */
static void
rescan(CustomScanState *node)
{
	CallScanState *state = (CallScanState *) node;

	ExecScanReScan(&node->ss);
	direct_rows_rewind(&state->direct);
	if (state->stored != NULL)
		tuplestore_rescan(state->stored);
	state->next_element = 0;
}

static const CustomExecMethods exec_methods = {.CustomName = SCAN_NAME,
											   .BeginCustomScan = begin_scan,
											   .ExecCustomScan = exec_scan,
											   .EndCustomScan = end_scan,
											   .ReScanCustomScan = rescan,
											   .ShutdownCustomScan = pause_scan};

/* As an aggregate's functions get their node for a context, ours get this one. */
DirectRows *
call_scan_rows(FunctionCallInfo fcinfo)
{
	CallScanState *state = (CallScanState *) fcinfo->context;

	if (state == NULL || !IsA(state, CustomScanState) || state->base.methods != &exec_methods)
		return NULL;
	return &state->direct;
}

static Node *
create_state(CustomScan *plan)
{
	CallScanState *state = (CallScanState *) newNode(sizeof(CallScanState), T_CustomScanState);

	state->base.methods = &exec_methods;
	return (Node *) state;
}

static const CustomScanMethods scan_methods = {.CustomName = SCAN_NAME,
											   .CreateCustomScanState = create_state};

static FuncExpr *
only_call(const RangeTblEntry *entry)
{
	Node *call;

	if (entry->rtekind != RTE_FUNCTION || entry->funcordinality ||
		list_length(entry->functions) != 1)
		return NULL;
	call = linitial_node(RangeTblFunction, entry->functions)->funcexpr;
	return IsA(call, FuncExpr) ? (FuncExpr *) call : NULL;
}

/* The columns that the query uses.  Those of the result come first, which saves a projection. */
static List *
used_columns(const RelOptInfo *rel)
{
	List	  *clauses = extract_actual_clauses(rel->baserestrictinfo, false);
	List	  *vars = pull_var_clause((Node *) list_concat_copy(rel->reltarget->exprs, clauses),
									  PVC_RECURSE_PLACEHOLDERS);
	List	  *columns = NIL;
	Bitmapset *seen = NULL;
	ListCell  *cell;

	foreach (cell, vars)
	{
		Var *var = lfirst_node(Var, cell);

		if (!bms_is_member(var->varattno, seen))
			columns = add_to_flat_tlist(columns, list_make1(var));
		seen = bms_add_member(seen, var->varattno);
	}
	return columns;
}

static Plan *
create_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets, List *clauses,
			List *children)
{
	CustomScan *plan = makeNode(CustomScan);
	FuncExpr   *call = only_call(root->simple_rte_array[rel->relid]);

	plan->custom_scan_tlist = used_columns(rel);
	plan->scan.plan.targetlist = targets;
	plan->scan.plan.qual = extract_actual_clauses(clauses, false);
	plan->flags = path->flags;
	plan->custom_exprs = list_make1(call);
	plan->methods = &scan_methods;
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {.CustomName = SCAN_NAME,
											   .PlanCustomPath = create_plan};

/* A value from another part of the query, which can change between scans. */
static bool
has_changing_value(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, SubPlan) ||
		IsA(node, AlternativeSubPlan) ||
		(IsA(node, Param) && ((Param *) node)->paramkind != PARAM_EXTERN))
		return true;
	return expression_tree_walker(node, has_changing_value, context);
}

static bool
needs_whole_row(const RelOptInfo *rel)
{
	ListCell *cell;

	foreach (cell, used_columns(rel))
	{
		if (castNode(Var, lfirst_node(TargetEntry, cell)->expr)->varattno == InvalidAttrNumber)
			return true;
	}
	return false;
}

/*
 * A function names this as its support function to say that it returns its rows
 * through result_take.  The planner's call loads the library, and so our hooks.
 */
PG_FUNCTION_INFO_V1(topics_records_support);
Datum
topics_records_support(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(NULL);
}

static bool
returns_through_result(Oid function)
{
	Oid		 support = get_func_support(function);
	FmgrInfo info;

	if (!OidIsValid(support))
		return false;
	fmgr_info(support, &info);
	return info.fn_addr == topics_records_support;
}

static bool
unnests_records(const FuncExpr *call)
{
	HeapTuple	 row;
	Form_pg_type type;
	bool		 is_ours;

	if (call->funcid != F_UNNEST_ANYARRAY ||
		(row = SearchSysCache1(TYPEOID, ObjectIdGetDatum(call->funcresulttype))) == NULL)
		return false;
	type = (Form_pg_type) GETSTRUCT(row);
	is_ours = type->typtype == TYPTYPE_COMPOSITE &&
			  (strcmp(NameStr(type->typname), "record") == 0 ||
			   strcmp(NameStr(type->typname), "raw_record") == 0) &&
			  type->typnamespace == get_namespace_oid("topics", true) &&
			  superuser_arg(type->typowner) &&
			  get_element_type(exprType(linitial(call->args))) == type->oid;
	ReleaseSysCache(row);

	/* Where the extension is not installed, anyone could have given a type that name. */
	return is_ours && lookup_type_cache(call->funcresulttype, TYPECACHE_TUPDESC)->tupDesc->natts ==
						  RECORD_COLUMNS;
}

static void
add_call_path(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *entry)
{
	FuncExpr   *call = only_call(entry);
	CustomPath *path;

	if (next_pathlist_hook != NULL)
		next_pathlist_hook(root, rel, index, entry);
	if (call == NULL || !(unnests_records(call) || returns_through_result(call->funcid)) ||
		list_length(rel->pathlist) != 1 ||
		((Path *) linitial(rel->pathlist))->pathtype != T_FunctionScan ||
		rel->reloptkind != RELOPT_BASEREL || root->rowMarks != NIL ||
		!bms_is_empty(rel->lateral_relids) || has_changing_value((Node *) call->args, NULL) ||
		needs_whole_row(rel))
		return;

	/* It takes the Function Scan's place, with the same estimates. */
	path = makeNode(CustomPath);
	path->path = *(Path *) linitial(rel->pathlist);
	path->path.type = T_CustomPath;
	path->path.pathtype = T_CustomScan;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->methods = &path_methods;
	rel->pathlist = list_make1(path);
}

void
call_scan_init(void)
{
	RegisterCustomScanMethods(&scan_methods);
	next_pathlist_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_call_path;
}
