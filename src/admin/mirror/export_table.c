/*
 * export_table.c
 *	  The table topics.export, which answers the request in its query's WHERE clause.
 *
 * postgres_fdw cannot call a function, and a view cannot pass a condition to one.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "foreign/fdwapi.h"
#include "optimizer/pathnode.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "utils/fmgroids.h"

#include "admin/mirror/export.h"
#include "admin/mirror/fields.h"
#include "cluster/repeat.h"

/* A reply about the log fits, and a longer one goes to a file. */
#define REPLY_MEMORY_KB (16 * 1024)

typedef struct ExportScan
{
	Reply			reply; /* with no rows before the first fetch */
	TupleTableSlot *row;
} ExportScan;

static void
estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	rel->rows = 1;
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	add_path(rel, (Path *) foreignscan_path_compat(root, rel, rel->rows, 1, 1, NIL, NULL, NIL));
}

static bool
is_request(const OpExpr *clause)
{
	return IsA(clause, OpExpr) && clause->opfuncid == F_JSONB_EQ &&
		   IsA(linitial(clause->args), Var) &&
		   linitial_node(Var, clause->args)->varattno == EXPORT_REQUEST + 1 &&
		   IsA(lsecond(clause->args), Const) && !lsecond_node(Const, clause->args)->constisnull;
}

static ForeignScan *
make_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path, List *targets,
		  List *clauses, Plan *outer)
{
	List	 *request = NIL;
	List	 *others = NIL;
	ListCell *cell;

	foreach (cell, extract_actual_clauses(clauses, false))
	{
		OpExpr *clause = lfirst(cell);

		if (request == NIL && is_request(clause))
			request = list_make1(lsecond(clause->args));
		else
			others = lappend(others, clause);
	}
	return make_foreignscan(targets, others, rel->relid, NIL, request, NIL, NIL, outer);
}

static void
begin_scan(ForeignScanState *node, int flags)
{
	ExportScan *scan = palloc0(sizeof(ExportScan));
	TupleDesc	desc = node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;

	if (desc->natts != EXPORT_COLUMNS || TupleDescAttr(desc, EXPORT_FIELDS)->atttypid != JSONBOID ||
		TupleDescAttr(desc, EXPORT_BATCHES)->atttypid != BYTEAOID)
		catalog_damaged("Table \"export\" has other columns.");
	scan->reply.desc = desc;
	scan->row = ExecInitExtraTupleSlot(node->ss.ps.state, desc, &TTSOpsMinimalTuple);
	node->fdw_state = scan;
}

static void
answer(Jsonb *request, Reply *reply)
{
	Topic *topic = topic_find(field_string(request, "topic"));

	if (topic != NULL)
		refuse_if_distributed(topic, "topics.mirror()");
	export_answer(request, reply);
}

/* With no request the table is empty, for the tools that read every table. */
static TupleTableSlot *
next_row(ForeignScanState *node)
{
	ExportScan	 *scan = node->fdw_state;
	List		 *request = ((ForeignScan *) node->ss.ps.plan)->fdw_private;
	MemoryContext caller = MemoryContextSwitchTo(node->ss.ps.state->es_query_cxt);
	bool		  found;

	if (scan->reply.rows == NULL)
	{
		scan->reply.rows = tuplestore_begin_heap(false, false, REPLY_MEMORY_KB);
		if (request != NIL)
			answer(DatumGetJsonbP(linitial_node(Const, request)->constvalue), &scan->reply);
	}
	found = tuplestore_gettupleslot(scan->reply.rows, true, false, scan->row);
	MemoryContextSwitchTo(caller);
	return found ? ExecCopySlot(node->ss.ss_ScanTupleSlot, scan->row)
				 : ExecClearTuple(node->ss.ss_ScanTupleSlot);
}

static void
forget_reply(ForeignScanState *node)
{
	ExportScan *scan = node->fdw_state;

	ExecClearTuple(scan->row);
	if (scan->reply.rows != NULL)
		tuplestore_end(scan->reply.rows);
	scan->reply.rows = NULL;
}

PG_FUNCTION_INFO_V1(topics_export_handler);
Datum
topics_export_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	routine->GetForeignRelSize = estimate_size;
	routine->GetForeignPaths = add_paths;
	routine->GetForeignPlan = make_plan;
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = next_row;
	routine->ReScanForeignScan = forget_reply;
	routine->EndForeignScan = forget_reply;
	PG_RETURN_POINTER(routine);
}
