/*
 * admin_topics.h
 *	  CreateTopics, CreatePartitions, DeleteTopics and DeleteRecords.
 */
#ifndef TOPICS_KAFKA_ADMIN_TOPICS_H
#define TOPICS_KAFKA_ADMIN_TOPICS_H

#include "kafka/process/request.h"

extern Outcome handle_create_topics(Request *request);
extern Outcome handle_create_partitions(Request *request);
extern Outcome handle_delete_topics(Request *request);
extern Outcome handle_delete_records(Request *request);

/* For use within admin_attempt. */
extern void create_kafka_topic(const char *name, int partitions, const ConfigValue *values,
							   int count);

#endif
