/*
 * rebalance.h
 *	  Joining, leaving and rebalancing in Kafka's classic groups.
 */
#ifndef TOPICS_KAFKA_REBALANCE_H
#define TOPICS_KAFKA_REBALANCE_H

#include "kafka/coordinator/live_group.h"

/*
 * Finds a member by its instance id if one is given, and otherwise by its
 * member id.  Then checks the member id and the generation, unless they are
 * NULL.  Success counts as a heartbeat.
 */
extern KafkaError coordinator_identify(LiveGroup *group, const char *member_id,
									   const char *instance_id, const int32 *generation,
									   GroupMember **member);

/*
 * These return an error, or else hold the request and return KAFKA_OK.  They
 * may have answered it already.  "new_id" is NULL for a client that says it is
 * a member already.  A join with no group founds one.
 */
extern KafkaError coordinator_join(Request *request, LiveGroup *group, const char *new_id);
extern KafkaError coordinator_sync(Request *request, LiveGroup *group, GroupMember *member);

extern void coordinator_remove(LiveGroup *group, GroupMember *member);

/* Removes every member.  They then ask to join again. */
extern void coordinator_dissolve(LiveGroup *group);

/* Removes silent members, and ends rebalances that have run out of time. */
extern void	  coordinator_expire(void);
extern Millis coordinator_next_expiry(void);

#endif
