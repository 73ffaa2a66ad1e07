/*
 * estimate.h
 *	  How many records a scan will read and return, for the planner.
 */
#ifndef TOPICS_ESTIMATE_H
#define TOPICS_ESTIMATE_H

#include "table/selection.h"

typedef struct ScanEstimate
{
	double partitions;		/* that it looks at */
	double busy_partitions; /* that it reads */
	double read;			/* records that it decodes */
	double selected;		/* those that meet the pushed-down conditions */
	double returned;		/* those that meet the other clauses too */
	List  *filters;			/* the other clauses */
} ScanEstimate;

/* Applies the table's own clauses, looking into the log.  Sets rel->tuples. */
extern ScanEstimate estimate_scan(PlannerInfo *root, RelOptInfo *rel, const Topic *topic);

/* Applies further clauses, whose values are not known yet. */
extern ScanEstimate estimate_with_clauses(PlannerInfo *root, RelOptInfo *rel, const Topic *topic,
										  ScanEstimate estimate, List *clauses);

#endif
