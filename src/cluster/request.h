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

#include "util/bytes.h"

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

/* Whether we are running a command for another node. */
extern bool request_is_running(void);

/* At pre-commit: makes this node's writes commit or fail with those on other nodes. */
extern void require_two_phase_commit(void);

#endif
