/*
 * group_lease.h
 *	  A Kafka group's lease on the stored group of each topic that it reads.
 *
 * A group lease is a stored member list with an expiry time.  It shows the members
 * in SQL's views and keeps SQL consumers out, and it lapses if the listener stops
 * renewing it.
 */
#ifndef TOPICS_KAFKA_GROUP_LEASE_H
#define TOPICS_KAFKA_GROUP_LEASE_H

#include "kafka/coordinator/stored_group.h"
#include "kafka/process/request.h"

#define GROUP_LEASE_RENEWAL_MS 10000
#define GROUP_LEASE_MS		   30000

/* In the group worker: takes the leases that a JoinGroup or ConsumerGroupHeartbeat needs, and approves it. */
extern Outcome admit_to_group(Request *request);
extern Outcome refuse_join_group(Request *request, bool timed_out, const char *message);

/* The names of the topics that such a request subscribes to, and the error in its response. */
extern List		 *admission_topics(const Request *request);
extern KafkaError admission_error(const Request *request);

/* When a lease that is taken now ends. */
extern TimestampTz group_lease_end(void);

/* Returns false if a lock is busy. */
extern bool group_lease_release(const StoredGroup *stored);

/* In the group worker: renews or gives up a group's leases. */
extern Outcome store_member_list(Request *request, Bytes encoded);

#endif
