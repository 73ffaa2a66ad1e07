/*
 * describe_configs.h
 *	  DescribeConfigs and ListConfigResources.
 */
#ifndef TOPICS_KAFKA_DESCRIBE_CONFIGS_H
#define TOPICS_KAFKA_DESCRIBE_CONFIGS_H

#include "kafka/process/request.h"

extern Outcome handle_describe_configs(Request *request);
extern Outcome handle_list_config_resources(Request *request);

#endif
