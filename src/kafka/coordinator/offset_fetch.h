/*
 * offset_fetch.h
 *	  OffsetFetch, which the listener answers.
 */
#ifndef TOPICS_KAFKA_OFFSET_FETCH_H
#define TOPICS_KAFKA_OFFSET_FETCH_H

#include "kafka/process/request.h"

extern Outcome handle_offset_fetch(Request *request);

#endif
