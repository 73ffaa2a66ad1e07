/*
 * init_producer.h
 *	  InitProducerId.
 */
#ifndef TOPICS_KAFKA_INIT_PRODUCER_H
#define TOPICS_KAFKA_INIT_PRODUCER_H

#include "kafka/process/request.h"

/* In the listener: answers a producer with no transactional id, and forwards the others. */
extern Outcome handle_init_producer_id(Request *request);

extern Outcome handle_init_transactional_id(Request *request);
extern Outcome refuse_init_producer_id(Request *request, bool timed_out, const char *message);

#endif
