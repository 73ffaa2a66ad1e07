/*
 * not_coordinator.h
 *	  What a broker other than the controller answers about groups and transactions.
 */
#ifndef TOPICS_KAFKA_NOT_COORDINATOR_H
#define TOPICS_KAFKA_NOT_COORDINATOR_H

#include "kafka/process/request.h"

/* Returns false, having done nothing, for a request that is about neither. */
extern bool answer_not_coordinator(Request *request);

#endif
