/*
 * kafka_partitioner.h
 *	  How Kafka producers place a topic's keys, and which resizes that allows.
 */
#ifndef TOPICS_KAFKA_PARTITIONER_H
#define TOPICS_KAFKA_PARTITIONER_H

#include "meta/topic.h"

/*
 * How long a Kafka client can go on using what it once learned of a topic.  By
 * default clients ask again within five minutes, and keep a batch for five more.
 */
#define KAFKA_CLIENT_MEMORY (15 * USECS_PER_MINUTE)

/* These extend enum Partitioner. */
#define PARTITIONER_COUNT	(PARTITIONER_FNV1A + 1)
#define PARTITIONER_OTHER	PARTITIONER_COUNT		/* none fits the keys */
#define PARTITIONER_UNKNOWN (PARTITIONER_COUNT + 1) /* several do, or there are too few keys */

typedef struct KafkaProducers
{
	TimestampTz first_seen_at; /* DT_NOEND if none has written */
	TimestampTz last_seen_at;  /* to five minutes */
	int			partitioner;   /* the topic's, unless they are known to use only others */
	bool		mixed;		   /* some of them do not use that one */
} KafkaProducers;

extern KafkaProducers kafka_producers_of(const Topic *topic);

/* The caller keeps other transactions from doing this for the same topic. */
extern void kafka_partitioner_note(const Topic *topic, int partitioner);

/* Says why that resize could reorder the keys of Kafka producers, or returns NULL. */
extern const char *kafka_order_problem(const Topic *topic, int partitions);

#endif
