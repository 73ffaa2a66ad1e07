/*
 * lease_copy.h
 *	  Keeping a node's group leases like the controller's.
 */
#ifndef TOPICS_KAFKA_LEASE_COPY_H
#define TOPICS_KAFKA_LEASE_COPY_H

#include "nodes/pg_list.h"

/* In a transaction: this node's leases on distributed topics. */
extern List *leases_held(void);

/*
 * Outside one: takes and renews the leases in the controller's describe_cluster().
 * Gives up the others among those that we held before we asked for it.
 */
extern void leases_copy(List *held, const char *description);

#endif
