/*
 * node_rows.c
 *	  The rows that each node has for a distributed topic in a status view.
 *
 * It takes no placement lock, so that monitoring never waits for a move.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "cluster/call.h"
#include "meta/tables.h"
#include "util/monitor.h"

typedef struct Question
{
	FunctionCallInfo fcinfo;
	const Topic		*topic;
	char			*query;
	int				 node;
} Question;

static bool
ask(void *argument)
{
	const Question *question = argument;

	add_query_rows(
		question->fcinfo,
		psprintf(
			"SELECT * FROM topics_data.call_nodes('{%d}', topics_data.describe_call(%s, %s, %s), false)",
			question->node, quote_literal_cstr(GetUserNameFromId(GetUserId(), false)),
			quote_literal_cstr(question->query), quote_literal_cstr(question->topic->name)));
	return true;
}

PG_FUNCTION_INFO_V1(topics_node_rows);
Datum
topics_node_rows(PG_FUNCTION_ARGS)
{
	char	 *view = psprintf("node_%s", TextDatumGetCString(PG_GETARG_DATUM(0)));
	Topic	 *topic = topic_find(TextDatumGetCString(PG_GETARG_DATUM(1)));
	Question  question = {fcinfo, topic};
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	if (topic == NULL || !topic_is_distributed(topic) || topic->layout.local_node == NO_NODE ||
		!(topic_allows(topic, GetUserId(), TOPIC_DESCRIBE) || user_is_monitor()))
		return 0;
	question.query = psprintf("SELECT * FROM topics_report.%s WHERE topic = %s",
							  quote_identifier(view), quote_literal_cstr(topic->name));
	foreach (cell, catalog_query_ids("SELECT topics_data.nodes_of($1 || $2::bigint)",
									 SQL_ARGS(INT8S_ARG(topic->layout.owners, topic->layout.width),
											  INT4_ARG(topic->layout.local_node))))
	{
		question.node = lfirst_int(cell);
		try_node(question.node, ask, &question);
	}
	return 0;
}
