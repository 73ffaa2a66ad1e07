/*
 * find_coordinator.h
 *	  FindCoordinator.
 */
#ifndef TOPICS_KAFKA_FIND_COORDINATOR_H
#define TOPICS_KAFKA_FIND_COORDINATOR_H

#include "kafka/process/request.h"

extern Outcome handle_find_coordinator(Request *request);

#endif
