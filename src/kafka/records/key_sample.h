/*
 * key_sample.h
 *	  Finding out which partitioner a topic's Kafka producers use.
 */
#ifndef TOPICS_KAFKA_KEY_SAMPLE_H
#define TOPICS_KAFKA_KEY_SAMPLE_H

#include "meta/topic.h"
#include "util/bytes.h"

typedef struct KeySample KeySample;

/* This process's sample of the topic, which lasts until the next call. */
extern KeySample *key_sample_of(const Topic *topic);

/* How many keys of the next batch it wants, which is nearly always none. */
extern int	key_sample_room(const KeySample *sample);
extern void key_sample_add(KeySample *sample, const Topic *topic, Bytes key, int partition);

/* Call it after storing batches.  Now and then it writes its finding to the catalog and the log. */
extern void key_sample_report(KeySample *sample, const Topic *topic);

#endif
