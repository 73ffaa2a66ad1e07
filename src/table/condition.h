/*
 * condition.h
 *	  The clauses that can be pushed down into a scan.
 */
#ifndef TOPICS_CONDITION_H
#define TOPICS_CONDITION_H

#include "access/stratnum.h"
#include "nodes/pathnodes.h"

#include "read/record_values.h"

/* "column <strategy> value", or "column = ANY (value)". */
typedef struct Condition
{
	RecordColumn   column;
	StrategyNumber strategy;
	bool		   is_array;
	Oid			   type; /* of the value, or of its elements */
	Expr		  *value;
} Condition;

/* False if the clause is not one that a selection can stand for. */
extern bool condition_from_clause(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *clause,
								  Condition *condition);

/* For a plan's fdw_private.  The value goes in fdw_exprs, where the planner can fix it up. */
extern List		*condition_pack(const Condition *condition);
extern Condition condition_unpack(List *packed, Expr *value);

#endif
