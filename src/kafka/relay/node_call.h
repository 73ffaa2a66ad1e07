/*
 * node_call.h
 *	  Asking another node, from a worker of the listener's.
 *
 * Call these outside a transaction.  Each question is one statement there, which
 * commits by itself, so no node is left waiting for one that has stopped.
 */
#ifndef TOPICS_KAFKA_NODE_CALL_H
#define TOPICS_KAFKA_NODE_CALL_H

#include "kafka/process/request.h"

#define NODE_TIMEOUT_MS 5000

/* The value of a query of one text column, or NULL.  Sets *error if the node did not answer. */
extern char *node_query(int node, const char *query, ErrorData **error);

/*
 * Has the node answer a request as its client, and fills in the zeroed response.
 * Returns false if there is no answer, though the request may have taken effect.
 */
extern bool node_call(int node, Request *request, int timeout_ms);

#endif
