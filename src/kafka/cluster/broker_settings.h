/*
 * broker_settings.h
 *	  The settings of all that is not a topic, under Kafka's names.  Clients cannot change them.
 */
#ifndef TOPICS_KAFKA_BROKER_SETTINGS_H
#define TOPICS_KAFKA_BROKER_SETTINGS_H

#include "kafka/protocol/protocol.h"

typedef struct ConfigList
{
	DescribedConfig *items;
	int				 count;
} ConfigList;

extern ConfigList broker_settings(void);
extern ConfigList logger_settings(void);
extern ConfigList group_settings(void);
extern ConfigList client_metrics_settings(void);

#endif
