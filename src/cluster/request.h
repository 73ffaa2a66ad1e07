/*
 * request.h
 *	  Running a command on another node, as part of this transaction.
 *
 * Commands run there as the extension's owner.  Each is one of a few fixed texts,
 * which finds its arguments in $1, a text array, and its payload in $2, a bytea.
 * request.sql offers the same to SQL.
 */
#ifndef TOPICS_REQUEST_H
#define TOPICS_REQUEST_H

#include "nodes/pg_list.h"

#include "meta/topic.h"
#include "util/bytes.h"

#define COORDINATOR_NODE 0

typedef struct NodeRequest
{
	int			node;
	const char *argument;
	Bytes		payload;
} NodeRequest;

/*
 * Sends one command to several nodes.  "last" says that the transaction
 * will do nothing more but commit, so that a lone request may commit by itself.
 */
extern void requests_send(const char *command, List *requests, bool last);

/*
 * For an SQL function that trusts its arguments, as only requests are to call it.  A grant on
 * all functions, or a default privilege, must not open it to other roles.
 */
extern void request_check_caller(void);

/* These make that check, and return what the function's first argument names. */
extern Oid	  request_role(FunctionCallInfo fcinfo);
extern Topic *request_topic(FunctionCallInfo fcinfo, TopicAccess access);

/* After become_catalog_owner: takes another role, and keeps the restrictions. */
extern void continue_as(Oid role);

/* Whether we are running a command for another node. */
extern bool request_is_running(void);

/* Calls the body as such a command, so that it keeps to this node's part of a topic. */
extern void request_run(void (*body)(void *argument), void *argument);

/* Makes a node that is only asked keep its transaction, and so its cursors, until ours ends. */
extern void keep_transactions_open(void);

/* At pre-commit: makes this node's writes commit or fail with those on other nodes. */
extern void require_two_phase_commit(void);

#endif
