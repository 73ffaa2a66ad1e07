/*
 * move.h
 *	  Moving a partition, for procedures that commit as they go.
 *
 * These run inside a non-atomic SPI connection.
 */
#ifndef TOPICS_MOVE_H
#define TOPICS_MOVE_H

#include "meta/topic.h"
#include "util/transact.h"

/* Checks that the procedure may commit and write, and connects. */
extern void begin_procedure(FunctionCallInfo fcinfo, const char *command);

/* Runs the body in a transaction of its own, again and again while it meets locks or conflicts. */
extern void run_with_retries(TransactionBody body, void *argument);

/* Finds it for its owner, or raises an error. */
extern Topic *get_distributed_topic(const char *name);

/* These give a node a shard of the table of routes, and a new node the topic. */
extern void add_route(int node);
extern void spread_topic(const char *name);

/* Returns once the partition is on that node, which has a route and the topic. */
extern void move_partition(const char *topic, int partition, int target);

#endif
