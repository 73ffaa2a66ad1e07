/*
 * fetch_step.h
 *	  One transaction of a Fetch, which reads some partitions of one topic.
 */
#ifndef TOPICS_KAFKA_FETCH_STEP_H
#define TOPICS_KAFKA_FETCH_STEP_H

#include "kafka/records/fetch_partition.h"

/* Reads partitions from request->part on, and moves that past those that are complete. */
extern void fetch_step(Fetch *fetch, int end);

#endif
