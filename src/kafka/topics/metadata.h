/*
 * metadata.h
 *	  Metadata and FindCoordinator.
 */
#ifndef TOPICS_KAFKA_METADATA_H
#define TOPICS_KAFKA_METADATA_H

#include "kafka/process/request.h"

extern Outcome handle_metadata(Request *request);
extern Outcome handle_find_coordinator(Request *request);

/* In a worker: creates the topics that a Metadata request names, then answers it. */
extern Outcome create_missing_topics(Request *request);

#endif
