/*
 * citus.h
 *	  What Citus says of this node and of the current transaction.
 *
 * We reach Citus through its SQL alone, so nothing is linked.
 */
#ifndef TOPICS_CITUS_H
#define TOPICS_CITUS_H

extern void citus_init(void);

/* This node's group id, or NO_NODE in a database without Citus. */
extern int citus_local_node(void);

/* Whether another node opened this connection, and so commits its transactions. */
extern bool citus_is_participant(void);

/* Whether this transaction has begun transactions on other nodes. */
extern bool citus_is_coordinating(void);

#endif
