/*
 * identity.h
 *	  What clients know this cluster and this broker by.
 *
 * A server is a cluster of one broker until its database has had a distributed
 * topic.  From then on each node of Citus is a broker.
 */
#ifndef TOPICS_KAFKA_IDENTITY_H
#define TOPICS_KAFKA_IDENTITY_H

#include "cluster/request.h"
#include "kafka/process/settings.h"

/* The controller is Citus's coordinator, or the only server. */
#define CONTROLLER_NODE COORDINATOR_NODE

/* A node keeps its id when a standby takes its place, so its broker does too. */
static inline int32
broker_of_node(int node)
{
	return node + 1;
}

/* What the last survey found of a node. */
typedef struct NodeStatus
{
	int		node;
	int32	timeline;
	bool	is_up; /* it answered, and runs a listener */
	Address address;
} NodeStatus;

/* These need a transaction, and their answers last as long as it does. */
extern bool				 is_clustered(void);
extern const NodeStatus *cluster_nodes(int *count);
extern const NodeStatus *node_status(int node); /* NULL if it has never answered */

static inline bool
node_is_up(int node)
{
	const NodeStatus *status = node_status(node);

	return status != NULL && status->is_up;
}

/* Outside a transaction, these give what the last one found. */
extern int		   this_node(void);
extern const char *cluster_id(void); /* NULL until the controller has answered */

/* The controller's system identifier, or 0 until it has answered.  Once known, it is not looked up. */
extern uint64 cluster_system_id(void);

/* Needs no transaction.  If it is false, a look at the catalog can be spared. */
extern bool may_be_clustered(void);
extern bool citus_is_loaded(void);

static inline bool
is_controller(void)
{
	return this_node() == CONTROLLER_NODE;
}

#endif
