/*
 * claims.h
 *	  A Kafka group's claim on the stored group of each topic that it reads.
 *
 * The claim is a member list with a lease.  It shows the members in SQL's views and
 * keeps SQL consumers out, and it lapses if the listener stops renewing it.
 */
#ifndef TOPICS_KAFKA_CLAIMS_H
#define TOPICS_KAFKA_CLAIMS_H

#include "kafka/access.h"
#include "kafka/coordinator.h"

#define CLAIM_RENEWAL_MS 10000
#define CLAIM_LEASE_MS	 30000

/* Each may cost a look-up at every request of a member. */
#define MAX_GROUP_TOPICS 30000

#define CONSUMER_PROTOCOL_TYPE "consumer"

/* Lists of strings. */
extern int	name_position(List *names, const char *name);
extern bool same_names(List *a, List *b);

/* Sorted; NIL for a group of something other than consumers. */
extern List *subscribed_topics(const JoinGroupRequest *body);

/* Whether the group, which may be NULL, would have too many topics with this member. */
extern bool subscribes_to_too_many(const LiveGroup *group, const JoinGroupRequest *body);

/* In the listener.  Sets *topics to those that are now claimed. */
extern Bytes encode_member_list(const LiveGroup *group, List **topics);

/* In a worker.  Returns false if a lock is busy. */
extern bool store_member_list(Bytes encoded);

/*
 * Locks the topic and its group of that name, for the current user, making the
 * group if need be.  May return KAFKA_BUSY.
 */
extern KafkaError open_stored_group(const char *topic_name, const char *name, bool create,
									StoredGroup *stored);

/* Of either kind. */
extern bool stored_group_has_members(const ConsumerGroup *group);

#endif
