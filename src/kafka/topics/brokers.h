/*
 * brokers.h
 *	  The brokers of this cluster, and which of them has each partition.
 */
#ifndef TOPICS_KAFKA_BROKERS_H
#define TOPICS_KAFKA_BROKERS_H

#include "kafka/records/topic_access.h"

typedef struct Brokers
{
	Broker *items;
	int		count;
	int32	controller;
} Brokers;

/* Those that are up. */
extern Brokers cluster_brokers(void);
extern Broker *this_broker(void);
extern Broker *controller_broker(void); /* NULL if it is down */

/* Of the topics that are not distributed, clients see the controller's. */
extern bool is_served(const Topic *topic);

extern MetadataPartition place_partition(const Topic *topic, int partition);

/* Kafka's name for how a client reaches this broker, such as SASL_SSL. */
extern const char *listener_name(bool with_sasl);

#endif
