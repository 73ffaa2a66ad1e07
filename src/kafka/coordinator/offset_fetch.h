/*
 * offset_fetch.h
 *	  OffsetFetch, which the listener answers.
 */
#ifndef TOPICS_KAFKA_OFFSET_FETCH_H
#define TOPICS_KAFKA_OFFSET_FETCH_H

#include "kafka/process/request.h"

extern Outcome handle_offset_fetch(Request *request);
extern void	   refuse_offset_fetch(Request *request, KafkaError error);

/* Call it after changing the response's groups, as older versions have the only one apart. */
extern void offset_fetch_conclude(Request *request);

#endif
