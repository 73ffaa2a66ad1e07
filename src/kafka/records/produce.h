/*
 * produce.h
 *	  Produce: checking each batch, and storing it as it was sent.
 */
#ifndef TOPICS_KAFKA_PRODUCE_H
#define TOPICS_KAFKA_PRODUCE_H

#include "kafka/process/request.h"

extern Outcome handle_produce(Request *request);
extern Outcome refuse_produce(Request *request, bool timed_out, const char *message);

#endif
