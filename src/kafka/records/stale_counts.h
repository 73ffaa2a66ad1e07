/*
 * stale_counts.h
 *	  The earlier partition counts that a client may still hash its keys over.
 */
#ifndef TOPICS_KAFKA_STALE_COUNTS_H
#define TOPICS_KAFKA_STALE_COUNTS_H

#include "kafka/process/request.h"
#include "meta/topic.h"

/* Whether the last resize was so recent that some clients may not know of it. */
extern bool topic_was_just_resized(const Topic *topic);

/* A list of integers, in rising order, all below the count that clients are told. */
extern List *stale_counts(const Topic *topic, const ResizeNews *news);

/*
 * How many partitions a Metadata response may give a leader.  Each call can move
 * the connection on by one grow.  "listing" means that it asks for all topics.
 */
extern int partitions_with_leader(Request *request, const Topic *topic, bool listing);

#endif
