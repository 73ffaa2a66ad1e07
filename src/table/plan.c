/*
 * plan.c
 *	  The paths that a topic's table offers the planner, and the plan for one.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

#include "meta/placement.h"
#include "table/estimate.h"
#include "table/topic_table.h"
#include "table/wrapper.h"

/* To fetch, inflate and step over one record, in units of cpu_operator_cost. */
#define RECORD_COST 3

/* To ask another node for a partition.  postgres_fdw assumes the same. */
#define ROUND_TRIP_COST 100

/* The planner chooses a number of workers by pages, so we convert records to those. */
#define RECORDS_PER_PAGE 50

typedef struct TablePlanning
{
	const Topic *topic;
	ScanEstimate estimate;
} TablePlanning;

static void
estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	TablePlanning *planning = palloc(sizeof(TablePlanning));
	Relation	   table = table_open(relid, NoLock);

	planning->topic = topic_of_table(table);
	table_close(table, NoLock);
	planning->estimate = estimate_scan(root, rel, planning->topic);
	rel->rows = clamp_row_est(planning->estimate.returned);
	rel->fdw_private = planning;
}

/* "share" is the part of the work that falls to one process. */
static Path *
make_path(PlannerInfo *root, RelOptInfo *rel, const ScanEstimate *estimate, double share,
		  List *pathkeys, Relids outer, int flags)
{
	double	 rows = clamp_row_est(estimate->returned * share);
	QualCost filter;
	Cost	 startup;
	Cost	 run;

	cost_qual_eval(&filter, estimate->filters, root);
	startup = filter.startup + rel->reltarget->cost.startup + seq_page_cost;
	run = estimate->partitions * seq_page_cost + estimate->read * RECORD_COST * cpu_operator_cost +
		  estimate->selected * (cpu_tuple_cost + filter.per_tuple) +
		  estimate->returned * rel->reltarget->cost.per_tuple;
	if (topic_is_distributed(((TablePlanning *) rel->fdw_private)->topic))
		run += estimate->partitions * ROUND_TRIP_COST;
	if (flags & PLAN_OFFSETS_DESCEND)
		run += estimate->selected * cpu_operator_cost;

	return (Path *) foreignscan_path_compat(root, rel, rows, startup, startup + run * share,
											pathkeys, outer, list_make1_int(flags));
}

/* NIL if nothing in the query is sorted or joined by the column. */
static List *
column_pathkey(PlannerInfo *root, RelOptInfo *rel, RecordColumn column, bool descending)
{
	Oid	 type = column == COLUMN_PARTITION ? INT4OID : INT8OID;
	Oid	 less = column == COLUMN_PARTITION ? Int4LessOperator : Int8LessOperator;
	Var *var = makeVar((int) rel->relid, (AttrNumber) (column + 1), type, -1, InvalidOid, 0);

	return expression_pathkey_compat(root, (Expr *) var, descending ? get_commutator(less) : less,
									 rel->relids);
}

static bool
is_constant(List *pathkey)
{
	return pathkey != NIL && EC_MUST_BE_REDUNDANT(linitial_node(PathKey, pathkey)->pk_eclass);
}

/* The part of the order in *flags that the query can use.  It may add PLAN_SOLE_PARTITION. */
static List *
order_pathkeys(PlannerInfo *root, RelOptInfo *rel, int *flags)
{
	const TablePlanning *planning = rel->fdw_private;
	List *partition = column_pathkey(root, rel, COLUMN_PARTITION, *flags & PLAN_PARTITIONS_DESCEND);
	List *offset = column_pathkey(root, rel, COLUMN_OFFSET, *flags & PLAN_OFFSETS_DESCEND);

	if (is_constant(offset))
		offset = NIL;
	if (is_constant(partition))
		return truncate_useless_pathkeys(root, rel, offset);
	if (partition != NIL)
		return truncate_useless_pathkeys(root, rel, list_concat(partition, offset));
	if (planning->topic->layout.width > 1)
		return NIL;

	offset = truncate_useless_pathkeys(root, rel, offset);
	if (offset != NIL)
		*flags |= PLAN_SOLE_PARTITION;
	return offset;
}

static void
add_ordered_paths(PlannerInfo *root, RelOptInfo *rel)
{
	const TablePlanning *planning = rel->fdw_private;

	for (int order = 0; order <= (PLAN_PARTITIONS_DESCEND | PLAN_OFFSETS_DESCEND); order++)
	{
		int	  flags = order;
		List *pathkeys = order_pathkeys(root, rel, &flags);

		if (order == 0 || pathkeys != NIL)
			add_path(rel, make_path(root, rel, &planning->estimate, 1, pathkeys,
									rel->lateral_relids, flags));
	}
}

static bool
member_is_column(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *class,
				 EquivalenceMember *member, void *column)
{
	Var *var = (Var *) member->em_expr;

	return IsA(var, Var) && var->varno == (int) rel->relid &&
		   var->varattno == *(RecordColumn *) column + 1;
}

static List *
join_clauses(PlannerInfo *root, RelOptInfo *rel)
{
	RecordColumn columns[] = {COLUMN_PARTITION, COLUMN_OFFSET, COLUMN_KEY, COLUMN_TS};
	List		*clauses = list_copy(rel->joininfo);

	for (size_t i = 0; rel->has_eclass_joins && i < lengthof(columns); i++)
		clauses = list_concat(
			clauses, generate_implied_equalities_for_column(root, rel, member_is_column,
															&columns[i], rel->lateral_referencers));
	return clauses;
}

static void
add_parameterized_path(PlannerInfo *root, RelOptInfo *rel, ParamPathInfo *parameters)
{
	const TablePlanning *planning = rel->fdw_private;
	ScanEstimate estimate = estimate_with_clauses(root, rel, planning->topic, planning->estimate,
												  parameters->ppi_clauses);

	parameters->ppi_rows = clamp_row_est(estimate.returned);
	add_path(rel, make_path(root, rel, &estimate, 1, NIL, parameters->ppi_req_outer, 0));
}

/* Adds a path for each set of tables that can supply a condition's value, and one for all. */
static void
add_parameterized_paths(PlannerInfo *root, RelOptInfo *rel)
{
	List	 *choices = NIL;
	Relids	  all = NULL;
	ListCell *cell;

	foreach (cell, join_clauses(root, rel))
	{
		RestrictInfo *clause = lfirst(cell);
		Condition	  condition;
		Relids		  outer;

		if (!join_clause_is_movable_to(clause, rel) ||
			!condition_from_clause(root, rel, clause, &condition))
			continue;
		outer = bms_union(clause->clause_relids, rel->lateral_relids);
		outer = bms_del_member(outer, (int) rel->relid);
		if (bms_is_empty(outer))
			continue;
		choices = list_append_unique_ptr(choices, get_baserel_parampathinfo(root, rel, outer));
		all = bms_add_members(all, outer);
	}
	if (all != NULL)
		choices = list_append_unique_ptr(choices, get_baserel_parampathinfo(root, rel, all));
	foreach (cell, choices)
		add_parameterized_path(root, rel, lfirst(cell));
}

/* Each process takes whole partitions. */
static void
add_parallel_path(PlannerInfo *root, RelOptInfo *rel)
{
	const ScanEstimate *estimate = &((TablePlanning *) rel->fdw_private)->estimate;
	int					workers;
	Path			   *path;

	if (!rel->consider_parallel || !bms_is_empty(rel->lateral_relids))
		return;
	workers = compute_parallel_worker(
		rel, estimate->read / RECORDS_PER_PAGE, -1,
		Min(max_parallel_workers_per_gather, (int) estimate->busy_partitions - 1));
	if (workers <= 0)
		return;

	path = make_path(root, rel, estimate, 1.0 / (workers + parallel_leader_participation), NIL,
					 NULL, 0);
	path->parallel_aware = true;
	path->parallel_workers = workers;
	add_partial_path(rel, path);
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	add_ordered_paths(root, rel);
	add_parameterized_paths(root, rel);
	add_parallel_path(root, rel);
}

/* The plan's target list will not do: it often has every column, to save a projection. */
static int
needed_columns(RelOptInfo *rel, List *filters)
{
	Bitmapset *used = NULL;
	int		   columns = 0;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &used);
	pull_varattnos((Node *) filters, rel->relid, &used);
	if (bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, used))
		return ALL_COLUMNS;
	for (int column = 0; column < RECORD_COLUMNS; column++)
	{
		if (bms_is_member(column + 1 - FirstLowInvalidHeapAttributeNumber, used))
			columns |= 1 << column;
	}
	return columns;
}

static ForeignScan *
make_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path, List *target_list,
		  List *clauses, Plan *outer_plan)
{
	List	 *filters = NIL;
	List	 *pushed = NIL;
	List	 *conditions = NIL;
	List	 *values = NIL;
	List	 *items;
	ListCell *cell;

	foreach (cell, clauses)
	{
		RestrictInfo *clause = lfirst(cell);
		Condition	  condition;

		if (condition_from_clause(root, rel, clause, &condition))
		{
			pushed = lappend(pushed, clause->clause);
			conditions = lappend(conditions, condition_pack(&condition));
			values = lappend(values, copyObject(condition.value));
		}
		else if (!clause->pseudoconstant)
			filters = lappend(filters, clause->clause);
	}
	items = list_make3(makeInteger(linitial_int(path->fdw_private)),
					   makeInteger(needed_columns(rel, filters)), conditions);
	return make_foreignscan(target_list, filters, rel->relid, values, items, NIL, pushed,
							outer_plan);
}

static bool
is_parallel_safe(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry)
{
	Topic *topic = topic_find_by_relid(entry->relid);

	return topic == NULL || !topic_is_distributed(topic);
}

void
add_plan_routines(FdwRoutine *routine)
{
	routine->GetForeignRelSize = estimate_size;
	routine->GetForeignPaths = add_paths;
	routine->GetForeignPlan = make_plan;
	routine->IsForeignScanParallelSafe = is_parallel_safe;
}
