/*
 * offset_store.h
 *	  Kafka's committed offsets, kept in the positions that SQL groups use.
 *
 * Nothing here waits.  KAFKA_BUSY means that a lock is not free.
 */
#ifndef TOPICS_KAFKA_OFFSET_STORE_H
#define TOPICS_KAFKA_OFFSET_STORE_H

#include "group/position_store.h"
#include "kafka/coordinator/stored_group.h"

/* What a partition of another node gets, until its owner has answered.  Clients try again. */
#define COMMIT_ELSEWHERE KAFKA_COORDINATOR_LOAD_IN_PROGRESS
#define FETCH_ELSEWHERE	 KAFKA_UNSTABLE_OFFSET_COMMIT

/* Whether the partition exists, and has its positions on this node. */
extern KafkaError check_position(const Topic *topic, int partition);

/* As open_stored_group, but refuses a group that SQL's members or a filter are using. */
extern KafkaError open_group_to_commit(const char *topic_name, const char *name, bool create,
									   StoredGroup *stored);

/* Whether the partition exists, and the metadata is not too long. */
extern KafkaError check_offset(const Topic *topic, const CommitPartition *commit);

/* Checks and stores one offset.  A negative one leaves the partition with none. */
extern KafkaError store_offset(PositionStore *positions, const Topic *topic,
							   const CommitPartition *commit);

/* Fills in the offset, leader epoch and metadata of the partition out->index. */
extern void read_offset(PositionStore *positions, const Topic *topic, CommittedPartition *out);

#endif
