/*
 * migration.h
 *	  Groups whose members are changing from one protocol to the other.
 */
#ifndef TOPICS_KAFKA_MIGRATION_H
#define TOPICS_KAFKA_MIGRATION_H

#include "kafka/coordinator/live_group.h"

/* Turns a classic group into one of the consumer protocol.  Returns NULL, or why it cannot. */
extern const char *upgrade_group(LiveGroup *group);

/* These serve the classic members of a consumer-protocol group, and fill in the response. */
extern KafkaError mixed_join(Request *request, LiveGroup *group, const char *new_id);
extern KafkaError mixed_sync(Request *request, GroupMember *member);
extern KafkaError mixed_heartbeat(LiveGroup *group, GroupMember *member);

#endif
