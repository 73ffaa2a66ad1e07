/*
 * metadata.h
 *	  Metadata.
 */
#ifndef TOPICS_KAFKA_METADATA_H
#define TOPICS_KAFKA_METADATA_H

#include "kafka/process/identity.h"
#include "kafka/process/request.h"
#include "kafka/topics/brokers.h"

/* What the current user may do, as MAY_* bits. */
extern int32 topic_operations(const Topic *topic);
extern int32 cluster_operations(void);

extern Outcome handle_metadata(Request *request);

/* In a worker: creates the topics that a Metadata request names, then answers it. */
extern Outcome create_missing_topics(Request *request);

#endif
