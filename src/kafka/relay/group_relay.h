/*
 * group_relay.h
 *	  In the controller's relay workers: a group's requests that concern other nodes.
 */
#ifndef TOPICS_KAFKA_GROUP_RELAY_H
#define TOPICS_KAFKA_GROUP_RELAY_H

#include "kafka/process/request.h"

extern Outcome relay_offset_commit(Request *request);
extern Outcome relay_offset_delete(Request *request);
extern Outcome relay_offset_fetch(Request *request);

/* For JoinGroup and ConsumerGroupHeartbeat. */
extern Outcome relay_admission(Request *request);

#endif
