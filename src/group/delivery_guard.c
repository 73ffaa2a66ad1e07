/*
 * delivery_guard.c
 *	  Refuses queries that would drop records which consume has handed out.
 */
#include "postgres.h"

#include "fmgr.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"

static bool
drops_rows(const Node *clause)
{
	return clause != NULL && !(IsA(clause, Const) && ((const Const *) clause)->constisnull);
}

/* The planner calls this for each call of consume in a query. */
PG_FUNCTION_INFO_V1(topics_consume_support);
Datum
topics_consume_support(PG_FUNCTION_ARGS)
{
	Node		*request = (Node *) PG_GETARG_POINTER(0);
	PlannerInfo *root;
	Query		*query;

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);
	root = ((SupportRequestSimplify *) request)->root;
	query = root != NULL ? root->parse : NULL;

	/* An aggregate over all the records has seen them all. */
	if (query != NULL && (drops_rows(query->limitCount) || drops_rows(query->limitOffset)) &&
		!(query->hasAggs && query->groupClause == NIL))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot use LIMIT or OFFSET directly over topics.consume()"),
						errdetail("The records that it left out would be consumed unseen."),
						errhint("Use the max_records argument.")));
	PG_RETURN_POINTER(NULL);
}
