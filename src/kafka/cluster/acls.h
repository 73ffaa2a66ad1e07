/*
 * acls.h
 *	  DescribeAcls: the grants on the topics that the client can see, in Kafka's terms.
 */
#ifndef TOPICS_KAFKA_ACLS_H
#define TOPICS_KAFKA_ACLS_H

#include "kafka/process/request.h"

extern Outcome handle_describe_acls(Request *request);

#endif
