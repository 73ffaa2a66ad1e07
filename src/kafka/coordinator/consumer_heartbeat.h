/*
 * consumer_heartbeat.h
 *	  ConsumerGroupHeartbeat, the one request of a member of the consumer protocol.
 */
#ifndef TOPICS_KAFKA_CONSUMER_HEARTBEAT_H
#define TOPICS_KAFKA_CONSUMER_HEARTBEAT_H

#include "kafka/process/request.h"

extern Outcome handle_consumer_group_heartbeat(Request *request);

#endif
