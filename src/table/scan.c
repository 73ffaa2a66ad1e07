/*
 * scan.c
 *	  Executing and explaining a scan of a topic's table.
 *
 * The executor has checked privileges, as the view's owner where there is one.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "meta/placement.h"
#include "table/cluster_scan.h"
#include "table/prune.h"
#include "table/topic_table.h"
#include "table/wrapper.h"

typedef struct TableScan
{
	RowFormat	  format;
	int32		  row_space[1024]; /* for the current row's key and value */
	int			  flags;
	int			  nconditions;
	Condition	 *conditions;
	List		 *values; /* an ExprState for each condition */
	MemoryContext selection_context;
	Selection	  selection;
	PrunedScan	 *pruned;  /* NULL for a plain EXPLAIN */
	ClusterScan	 *cluster; /* NULL unless the topic is distributed */
	bool		  started;
} TableScan;

static void
begin_scan(ForeignScanState *node, int eflags)
{
	ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	Relation	 table = node->ss.ss_currentRelation;
	List		*packed = list_nth(plan->fdw_private, PLAN_CONDITIONS);
	int			 columns = intVal(list_nth(plan->fdw_private, PLAN_COLUMNS));
	TableScan	*scan = palloc0(sizeof(TableScan));

	node->fdw_state = scan;
	scan->format = topic_table_row_format(table, topic_of_table(table), columns);
	scan->flags = intVal(list_nth(plan->fdw_private, PLAN_FLAGS));
	scan->nconditions = list_length(packed);
	scan->conditions = palloc(sizeof(Condition) * scan->nconditions);
	for (int i = 0; i < scan->nconditions; i++)
		scan->conditions[i] = condition_unpack(list_nth(packed, i), list_nth(plan->fdw_exprs, i));
	scan->values = ExecInitExprList(plan->fdw_exprs, &node->ss.ps);
	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	scan->selection_context =
		AllocSetContextCreate(CurrentMemoryContext, "topic selection", ALLOCSET_SMALL_SIZES);
	scan->pruned = pruned_scan_open(scan->format.topic, node->ss.ps.state->es_snapshot);
	scan->pruned->order.partitions_descend = (scan->flags & PLAN_PARTITIONS_DESCEND) != 0;
	scan->pruned->order.offsets_descend = (scan->flags & PLAN_OFFSETS_DESCEND) != 0;
	scan->pruned->offsets_only = (columns & ~(1 << COLUMN_PARTITION | 1 << COLUMN_OFFSET)) == 0;
	if (topic_is_distributed(scan->format.topic))
	{
		scan->cluster = cluster_scan_open(scan->pruned, columns);

		/* Parallel mode forbids what asking a node takes.  A Gather then runs with no workers. */
		node->ss.ps.state->es_plannedstmt->parallelModeNeeded = false;
	}
}

static void
apply_condition(ForeignScanState *node, int n, Selection *selection)
{
	TableScan *scan = node->fdw_state;
	bool	   isnull;
	Datum	   value =
		ExecEvalExprSwitchContext(list_nth(scan->values, n), node->ss.ps.ps_ExprContext, &isnull);

	selection_restrict(selection, &scan->conditions[n], value, isnull);
}

/*
 * The plan relies on there being one partition.  A resize does not wait for
 * readers, so it can fall between planning and the snapshot.
 */
static void
check_sole_partition(PrunedScan *pruned)
{
	const Layout *layout = pruned->reader->layout;

	for (int partition = 1; partition < layout->width; partition++)
	{
		if (pruned_scan_watermark(pruned, partition) > 0)
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("topic \"%s\" was resized after the query was planned",
						   pruned->reader->topic->name),
					errhint("Retry the transaction."));
	}
}

static pg_noinline void
start_scan(ForeignScanState *node)
{
	TableScan	 *scan = node->fdw_state;
	MemoryContext caller = MemoryContextSwitchTo(scan->selection_context);

	MemoryContextReset(scan->selection_context);
	selection_init(&scan->selection, scan->format.topic);
	for (int i = 0; i < scan->nconditions; i++)
		apply_condition(node, i, &scan->selection);

	MemoryContextSwitchTo(node->ss.ps.state->es_query_cxt);
	if (scan->flags & PLAN_SOLE_PARTITION)
		check_sole_partition(scan->pruned);
	if (scan->cluster != NULL)
		cluster_scan_start(scan->cluster, &scan->selection);
	else
		pruned_scan_start(scan->pruned, &scan->selection);
	scan->started = true;
	MemoryContextSwitchTo(caller);
}

static TupleTableSlot *
next_row(ForeignScanState *node)
{
	TableScan	   *scan = node->fdw_state;
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;
	Record			record;

	if (unlikely(!scan->started))
		start_scan(node);
	ExecClearTuple(slot);
	if (!(likely(scan->cluster == NULL) ? pruned_scan_next(scan->pruned, &record)
										: cluster_scan_next(scan->cluster, &record)))
		return slot;
	scan->format.space = (char *) scan->row_space;
	scan->format.space_left = sizeof(scan->row_space);
	record_to_values(&scan->format, scan->pruned->partition, &record, slot->tts_values,
					 slot->tts_isnull);
	return ExecStoreVirtualTuple(slot);
}

static void
restart_scan(ForeignScanState *node)
{
	((TableScan *) node->fdw_state)->started = false;
}

static void
end_scan(ForeignScanState *node)
{
	TableScan *scan = node->fdw_state;

	if (scan != NULL && scan->cluster != NULL)
		cluster_scan_close(scan->cluster);
	if (scan != NULL && scan->pruned != NULL)
		pruned_scan_close(scan->pruned);
}

static Size
shared_size(ForeignScanState *node, ParallelContext *parallel)
{
	return sizeof(pg_atomic_uint32);
}

static void
attach_shared(ForeignScanState *node, shm_toc *toc, void *shared)
{
	((TableScan *) node->fdw_state)->pruned->shared_partition = shared;
}

static void
reset_shared(ForeignScanState *node, ParallelContext *parallel, void *shared)
{
	pg_atomic_init_u32(shared, 0);
	attach_shared(node, NULL, shared);
}

/* Whether the value comes from another part of the plan, or is not supplied. */
static bool
has_parameter(Node *node, void *context)
{
	return node != NULL && (IsA(node, Param) || expression_tree_walker(node, has_parameter, NULL));
}

static void
explain_conditions(const TableScan *scan, ExplainState *explain)
{
	static const char *const operators[] = {NULL, "<", "<=", "=", ">=", ">"};
	StringInfoData			 text;

	initStringInfo(&text);
	for (int i = 0; i < scan->nconditions; i++)
	{
		const Condition *condition = &scan->conditions[i];
		Node			*value = (Node *) condition->value;

		/* To name a parameter we would need the plan above us, which EXPLAIN does not pass. */
		appendStringInfo(&text, condition->is_array ? "%s%s %s ANY (%s)" : "%s%s %s %s",
						 i > 0 ? " AND " : "",
						 quote_identifier(topic_table_column_names[condition->column]),
						 operators[condition->strategy],
						 has_parameter(value, NULL) ? "<parameter>"
													: deparse_expression(value, NIL, false, false));
	}
	ExplainPropertyText("Pushed Down", text.data, explain);
}

static void
explain_columns(const TableScan *scan, ExplainState *explain)
{
	List *names = NIL;

	for (int column = 0; column < RECORD_COLUMNS; column++)
	{
		if (scan->format.columns & (1 << column))
			names = lappend(names, pstrdup(topic_table_column_names[column]));
	}
	ExplainPropertyList("Decoded Columns", names, explain);
}

/* Prunes as a run would, with the values that are known without running. */
static void
explain_pruning(ForeignScanState *node, ExplainState *explain)
{
	TableScan	 *scan = node->fdw_state;
	PrunedScan	 *pruned = pruned_scan_open(scan->format.topic, node->ss.ps.state->es_snapshot);
	const Layout *layout = pruned->reader->layout;
	Bitmapset	 *segments = NULL;
	Selection	  selection;
	int64		  offsets = 0;

	selection_init(&selection, scan->format.topic);
	for (int i = 0; i < scan->nconditions; i++)
	{
		if (!has_parameter((Node *) scan->conditions[i].value, NULL))
			apply_condition(node, i, &selection);
	}
	pruned_scan_start(pruned, &selection);
	while (pruned_scan_next_span(pruned))
	{
		segments = bms_add_member(segments, pruned->segment);
		offsets += pruned->end - pruned->from;
	}

	if (explain->format == EXPLAIN_FORMAT_TEXT)
		ExplainPropertyText("After Pruning",
							psprintf("%d of %d partitions, %d of %d segments, %lld offsets",
									 (int) pruned->counts.partitions, layout->width,
									 bms_num_members(segments), layout->nsegments,
									 (long long) offsets),
							explain);
	else
	{
		ExplainPropertyInteger("Partitions", NULL, layout->width, explain);
		ExplainPropertyInteger("Partitions After Pruning", NULL, pruned->counts.partitions,
							   explain);
		ExplainPropertyInteger("Segments", NULL, layout->nsegments, explain);
		ExplainPropertyInteger("Segments After Pruning", NULL, bms_num_members(segments), explain);
		ExplainPropertyInteger("Offsets After Pruning", NULL, offsets, explain);
	}
	pruned_scan_close(pruned);
}

static void
explain_scan(ForeignScanState *node, ExplainState *explain)
{
	TableScan *scan = node->fdw_state;

	if (scan->nconditions > 0)
		explain_conditions(scan, explain);
	if (scan->flags & (PLAN_PARTITIONS_DESCEND | PLAN_OFFSETS_DESCEND))
		ExplainPropertyText("Order",
							psprintf("partition%s, \"offset\"%s",
									 scan->flags & PLAN_PARTITIONS_DESCEND ? " DESC" : "",
									 scan->flags & PLAN_OFFSETS_DESCEND ? " DESC" : ""),
							explain);
	if (topic_is_distributed(scan->format.topic))
		ExplainPropertyBool("Distributed", true, explain);
	else
		explain_pruning(node, explain);
	if (explain->verbose)
		explain_columns(scan, explain);

	/* Parallel workers do not report their counts, so ours would be too low. */
	if (explain->analyze && scan->pruned != NULL && scan->cluster == NULL &&
		!node->ss.ps.plan->parallel_aware)
		ExplainPropertyInteger("Batches Read", NULL, scan->pruned->counts.batches, explain);
}

void
add_scan_routines(FdwRoutine *routine)
{
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = next_row;
	routine->ReScanForeignScan = restart_scan;
	routine->EndForeignScan = end_scan;
	routine->ExplainForeignScan = explain_scan;
	routine->EstimateDSMForeignScan = shared_size;
	routine->InitializeDSMForeignScan = reset_shared;
	routine->ReInitializeDSMForeignScan = reset_shared;
	routine->InitializeWorkerForeignScan = attach_shared;
}
