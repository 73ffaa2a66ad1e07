/*
 * call.h
 *	  Making the current SQL function's call on other nodes, as the calling role.
 *
 * There the same C function runs as a request, and keeps to that node's part.
 */
#ifndef TOPICS_CALL_H
#define TOPICS_CALL_H

#include "cluster/request.h"
#include "meta/placement.h"

typedef enum CallKind
{
	CALL_READS,
	CALL_WRITES
} CallKind;

/* Whether a function must answer for more than this node's part of the topic. */
static inline bool
call_spans_nodes(const Topic *topic)
{
	return unlikely(topic_is_distributed(topic)) && !request_is_running();
}

/* Drops the results.  With no topic, it goes to every node that has a distributed one. */
extern void call_other_nodes(const Topic *topic, FunctionCallInfo fcinfo);

/*
 * For what cannot be prepared: runs a command on the other owners, each in a transaction of
 * its own.  Its %L stands for the topic's name.  A failure is reported at the given level.
 * "past_owners" adds the other nodes that have the topic, where moves may have left rows.
 */
extern void run_on_owners(const Topic *topic, const char *command, int level, bool past_owners);

/* The function returns what these return. */
extern Datum call_node(const Topic *topic, FunctionCallInfo fcinfo, CallKind kind, int node);
extern Datum call_owner(const Topic *topic, FunctionCallInfo fcinfo, CallKind kind, int partition);

/*
 * Calls every node, this one too.  "merge" is a query on "parts", which has all their
 * rows, each with its "node".  A lone value is in the column "result".
 */
extern Datum call_all_nodes(const Topic *topic, FunctionCallInfo fcinfo, CallKind kind,
							const char *merge);

/*
 * Runs a query as the extension's owner on the transaction's snapshot, and adds its
 * rows to the function's materialized result.
 */
extern void add_query_rows(FunctionCallInfo fcinfo, const char *sql);

/*
 * Calls a body that asks one node.  If the node cannot be reached this warns, once in a
 * statement, and returns false.
 */
extern bool try_node(int node, bool (*body)(void *argument), void *argument);

#endif
