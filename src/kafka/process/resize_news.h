/*
 * resize_news.h
 *	  What a connection has been told of topics that have grown.
 */
#ifndef TOPICS_KAFKA_RESIZE_NEWS_H
#define TOPICS_KAFKA_RESIZE_NEWS_H

#include "kafka/process/clock.h"

#define MAX_TOPICS_IN_NEWS 8

/* The listener sends this with each job.  A topic that is left out counts as not yet told. */
typedef struct ResizeNews
{
	Millis connected_at;
	bool   is_java; /* decides how it is told that a batch has been moved */
	struct
	{
		int32 topic_id;
		int32 partitions;		  /* that have been given a leader */
	} topics[MAX_TOPICS_IN_NEWS]; /* the latest first */
} ResizeNews;

/* Several topics share a bit, which at worst makes one of them wait for another. */
typedef uint64 TopicBits;

static inline TopicBits
topic_bit(int32 topic_id)
{
	return UINT64CONST(1) << (topic_id & 63);
}

#endif
