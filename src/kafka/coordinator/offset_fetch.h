/*
 * offset_fetch.h
 *	  OffsetFetch, which the listener answers.
 */
#ifndef TOPICS_KAFKA_OFFSET_FETCH_H
#define TOPICS_KAFKA_OFFSET_FETCH_H

#include "kafka/coordinator/stored_group.h"
#include "kafka/process/request.h"

/* If set, says whether an open transaction has an offset for the partition. */
extern bool (*offset_is_pending)(const StoredGroup *stored, int partition);

extern Outcome handle_offset_fetch(Request *request);

#endif
