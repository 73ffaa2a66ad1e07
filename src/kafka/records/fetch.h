/*
 * fetch.h
 *	  Fetch: stored batches, with Kafka's header put back on them.
 */
#ifndef TOPICS_KAFKA_FETCH_H
#define TOPICS_KAFKA_FETCH_H

#include "kafka/process/request.h"

extern Outcome handle_fetch(Request *request);

#endif
