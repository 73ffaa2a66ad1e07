/*
 * node_guard.h
 *	  Keeping Citus from removing or emptying a node that has partitions.
 */
#ifndef TOPICS_NODE_GUARD_H
#define TOPICS_NODE_GUARD_H

extern void node_guard_pre_commit(void);

#endif
