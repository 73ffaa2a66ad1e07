/*
 * placement.h
 *	  Which node owns each partition of a distributed topic.
 *
 * src/cluster/README.md has the design.  Nodes are known by their group id in
 * Citus, which stays the same when a standby takes a node's place.
 */
#ifndef TOPICS_PLACEMENT_H
#define TOPICS_PLACEMENT_H

#include "meta/topic.h"

#define NO_NODE (-1)

/* The cluster's layer sets these as the library loads. */
extern int (*local_node_hook)(void);
extern void (*distributed_call_hook)(const Topic *topic, FunctionCallInfo fcinfo);

static inline bool
topic_is_distributed(const Topic *topic)
{
	return topic->layout.owners != NULL;
}

/* Whether this node runs the partition's log.  It does for any topic that is not distributed. */
static inline bool
layout_owns(const Layout *layout, int partition)
{
	return likely(layout->owners == NULL) || layout->owners[partition] == layout->local_node;
}

/* Raises TP005 unless this node owns the partition. */
extern void topic_check_owner(const Topic *topic, int partition);

/*
 * Keeps this node's map of the topic from changing until the transaction ends,
 * and returns the topic as of then.  Whoever routes by the map takes it shared.
 */
extern Topic *placement_lock(const Topic *topic, LOCKMODE mode);

/*
 * A move closes this gate on its source, so that consumers with long transactions end
 * before producers have to wait.  They pass it before they lock the topic's table.
 */
extern void close_consumer_gate(const Topic *topic);
extern bool pass_consumer_gate(const Topic *topic, bool wait);

/*
 * Every SQL function that names a topic passes through here, so that a call on a
 * distributed one is repeated on the other nodes, or refused.
 */
static inline void
topic_note_call(const Topic *topic, FunctionCallInfo fcinfo)
{
	if (unlikely(topic_is_distributed(topic)))
		distributed_call_hook(topic, fcinfo);
}

#endif
