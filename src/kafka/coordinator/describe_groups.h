/*
 * describe_groups.h
 *	  DescribeGroups and ConsumerGroupDescribe.
 */
#ifndef TOPICS_KAFKA_DESCRIBE_GROUPS_H
#define TOPICS_KAFKA_DESCRIBE_GROUPS_H

#include "kafka/process/request.h"

extern Outcome handle_describe_groups(Request *request);
extern Outcome handle_consumer_group_describe(Request *request);

#endif
