/*
 * topic_partitions.h
 *	  DescribeTopicPartitions: the topics in order of name, a page at a time.
 */
#ifndef TOPICS_KAFKA_TOPIC_PARTITIONS_H
#define TOPICS_KAFKA_TOPIC_PARTITIONS_H

#include "kafka/process/request.h"

extern Outcome handle_describe_topic_partitions(Request *request);

#endif
