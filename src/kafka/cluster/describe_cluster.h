/*
 * describe_cluster.h
 *	  Short answers about the cluster: its brokers, its quorum, and what it has none of.
 */
#ifndef TOPICS_KAFKA_DESCRIBE_CLUSTER_H
#define TOPICS_KAFKA_DESCRIBE_CLUSTER_H

#include "kafka/process/request.h"

extern Outcome handle_describe_cluster(Request *request);
extern Outcome handle_describe_quorum(Request *request);
extern Outcome handle_describe_quotas(Request *request);
extern Outcome handle_describe_tokens(Request *request);
extern Outcome handle_list_reassignments(Request *request);

#endif
