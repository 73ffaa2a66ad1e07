/*
 * partitioner.h
 *	  From a key's bytes to its partition, as Kafka's clients compute it.
 */
#ifndef TOPICS_PARTITIONER_H
#define TOPICS_PARTITIONER_H

#include "fmgr.h"

#define MAX_PARTITIONS 10000

typedef enum Partitioner
{
	PARTITIONER_MURMUR2, /* the Java client and KafkaJS */
	PARTITIONER_CRC32,	 /* librdkafka */
	PARTITIONER_FNV1A	 /* Sarama */
} Partitioner;

/* By Partitioner, then a NULL. */
extern const char *const partitioner_names[];

extern int32 murmur2(const char *key, int len);

/* A key's partition is this value modulo the number of partitions. */
extern uint32 partitioner_hash(Partitioner partitioner, const char *key, int len);

static inline int
partition_for_key(Partitioner partitioner, const char *key, int len, int partitions)
{
	return (int) (partitioner_hash(partitioner, key, len) % (uint32) partitions);
}

/* Ignores letter case; raises 22023 on an unknown name. */
extern Partitioner partitioner_from_name(const char *name);

/* Raises 22023 unless the count is from 1 to MAX_PARTITIONS. */
extern void check_partition_count(int partitions);

/* Raises 22023 unless it is a valid number of partitions. */
extern int partition_count_arg(FunctionCallInfo fcinfo, int n, const char *name);

#endif
