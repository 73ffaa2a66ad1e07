/*
 * row_fate.h
 *	  What a running plan does with the rows of one of its nodes.
 */
#ifndef TOPICS_ROW_FATE_H
#define TOPICS_ROW_FATE_H

#include "nodes/execnodes.h"

/* From worst to best. */
typedef enum RowFate
{
	/* Some may be left out. */
	FATE_LIMITED,
	FATE_ONLY_TESTED, /* by EXISTS, or an IN that is not a join */
	FATE_SKIPPED,	  /* by SKIP LOCKED */
	FATE_UNKNOWN,
	FATE_FILTERED, /* this and the next two only if "keep_all" is asked for */
	FATE_JOINED,
	FATE_DEDUPLICATED,

	/* They are in the query's result. */
	FATE_MIXED,		 /* among rows from elsewhere */
	FATE_MULTIPLIED, /* each as any number of rows */
	FATE_RETURNED,	 /* each as at most one row */

	/* All of them go into one value, or are written to a table. */
	FATE_HANDLED
} RowFate;

static inline bool
fate_leaves_out(RowFate fate)
{
	return fate < FATE_MIXED;
}

/*
 * The fate of the rows of the node that has this expression context.  With
 * "keep_all", not even a WHERE or a join may drop one.
 */
extern RowFate fate_of_call(PlanState *root, ExprContext *econtext, bool keep_all);

/*
 * The worst fate of the rows of set-returning functions that are not in C, and
 * so may pass on another query's rows.  FATE_HANDLED if there is none.  With
 * "running", those that cannot be in the middle of their call do not count.
 */
extern RowFate fate_of_wrappers(PlanState *root, bool running, bool keep_all);

#endif
