/*
 * topic_access.h
 *	  Topics as a Kafka client sees them.  Nothing here waits.
 */
#ifndef TOPICS_KAFKA_TOPIC_ACCESS_H
#define TOPICS_KAFKA_TOPIC_ACCESS_H

#include "kafka/process/identity.h"
#include "kafka/protocol/protocol.h"
#include "meta/placement.h"
#include "read/reader.h"

/* Kafka's numbers for operations, as bits. */
#define MAY_READ			 (1 << 3)
#define MAY_WRITE			 (1 << 4)
#define MAY_CREATE			 (1 << 5)
#define MAY_DELETE			 (1 << 6)
#define MAY_ALTER			 (1 << 7)
#define MAY_DESCRIBE		 (1 << 8)
#define MAY_DESCRIBE_CONFIGS (1 << 10)
#define MAY_ALTER_CONFIGS	 (1 << 11)

/* The isolation level at which Kafka hides open transactions. */
#define READ_COMMITTED_LEVEL 1

/* What an "authorized operations" field holds when it says nothing. */
#define OPERATIONS_OMITTED PG_INT32_MIN

/* Looks a topic up and checks the current user's privilege; takes no lock. */
extern KafkaError find_topic(const char *name, TopicAccess access, Topic **topic);

/* Kafka's id for a topic.  No other topic has had it, in this database or an earlier one. */
extern KafkaUuid topic_uuid(const Topic *topic);

/* As find_topic, but an unknown topic gets KAFKA_UNKNOWN_TOPIC_ID. */
extern KafkaError find_topic_by_uuid(KafkaUuid uuid, TopicAccess access, Topic **topic);

/* For requests whose later versions have ids instead of names: a NULL name means by id. */
extern KafkaError find_topic_by_name_or_uuid(const char *name, KafkaUuid uuid, TopicAccess access,
											 Topic **topic);

/* Orders two topics of one request, which both have a name or both have none. */
static inline int
compare_names_or_uuids(const char *name, KafkaUuid uuid, const char *other_name, KafkaUuid other)
{
	return name != NULL ? strcmp(name, other_name) : memcmp(&uuid, &other, sizeof(KafkaUuid));
}

/* Locks a topic that was found, and refreshes it.  May return KAFKA_BUSY. */
extern KafkaError lock_topic(Topic **topic, LOCKMODE mode);

/* This never falls, as a producer fails the records that it has queued for a partition that goes. */
extern int advertised_partitions(const Topic *topic);

extern int32 local_timeline(void);

/* A leader epoch is the owner's timeline, plus a base that each move raises to the last epoch. */
static inline int32
epoch_base(const Topic *topic, int partition)
{
	return topic_is_distributed(topic) ? (int32) topic->layout.epoch_bases[partition] : 0;
}

/* Of a partition that this node owns. */
static inline int32
leader_epoch(const Topic *topic, int partition)
{
	return epoch_base(topic, partition) + local_timeline();
}

static inline bool
partition_exists(const Topic *topic, int partition)
{
	return partition >= 0 && partition < topic->layout.width;
}

/* Checks that a partition is this broker's, and the leader epoch that the client gave (-1: any). */
extern KafkaError check_partition(const Topic *topic, int partition, int32 believed_epoch);

/* Keeps the topic's partitions where it says they are.  False if one is moving, or just has. */
extern bool hold_placement(const Topic *topic);

#define NO_TRANSACTIONS_MESSAGE "Kafka's transactions do not work on a distributed topic."

/* Finds and locks the topic, and opens a reader on the active snapshot.  May return KAFKA_BUSY. */
extern KafkaError open_reader(const char *name, Reader **reader);

#endif
