/*
 * lease_renewal.h
 *	  The listener's side of group leases: sending member lists to the group worker.
 */
#ifndef TOPICS_KAFKA_LEASE_RENEWAL_H
#define TOPICS_KAFKA_LEASE_RENEWAL_H

#include "kafka/coordinator/live_group.h"

/* Has the group's member list sent before the listener next sleeps. */
extern void leases_publish_soon(LiveGroup *group);

/* Sends the member lists that have changed or are due for renewal.  Returns when to call again. */
extern Millis leases_publish(void);

/* Whether some member list has yet to be sent, or stored. */
extern bool leases_have_unpublished(void);

#endif
