/*
 * configs.h
 *	  A topic's settings under Kafka's names and in its units.
 */
#ifndef TOPICS_KAFKA_CONFIGS_H
#define TOPICS_KAFKA_CONFIGS_H

#include "utils/jsonb.h"

#include "kafka/process/request.h"

extern Outcome handle_describe_configs(Request *request);
extern Outcome handle_alter_configs(Request *request);
extern Outcome handle_incremental_alter_configs(Request *request);

/* For use within admin_attempt: translates Kafka's settings into ours. */
extern Jsonb *config_from_kafka(const ConfigValue *values, int count, int partitions);

#endif
