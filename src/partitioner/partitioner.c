/*
 * partitioner.c
 *	  The hashes that Kafka's clients apply to keys, and their SQL functions.
 */
#include "postgres.h"

#include <zlib.h>

#include "fmgr.h"
#include "utils/builtins.h"

#include "partitioner/partitioner.h"
#include "util/args.h"
#include "util/bytes.h"

#define MURMUR2_SEED	   0x9747b28cU
#define MURMUR2_MULTIPLIER 0x5bd1e995U
#define FNV1A_BASIS		   0x811c9dc5U
#define FNV1A_PRIME		   0x01000193U

const char *const partitioner_names[] = {
	[PARTITIONER_MURMUR2] = "murmur2",
	[PARTITIONER_CRC32] = "crc32",
	[PARTITIONER_FNV1A] = "fnv1a",
	NULL,
};

static inline uint32
load_little_endian(const uint8 *bytes)
{
	return bytes[0] | (uint32) bytes[1] << 8 | (uint32) bytes[2] << 16 | (uint32) bytes[3] << 24;
}

int32
murmur2(const char *key, int len)
{
	const uint8 *bytes = (const uint8 *) key;
	uint32		 hash = MURMUR2_SEED ^ (uint32) len;

	for (; len >= 4; bytes += 4, len -= 4)
	{
		uint32 word = load_little_endian(bytes) * MURMUR2_MULTIPLIER;

		word = (word ^ word >> 24) * MURMUR2_MULTIPLIER;
		hash = (hash * MURMUR2_MULTIPLIER) ^ word;
	}
	if (len > 0)
	{
		for (int i = 0; i < len; i++)
			hash ^= (uint32) bytes[i] << (8 * i);
		hash *= MURMUR2_MULTIPLIER;
	}
	hash = (hash ^ hash >> 13) * MURMUR2_MULTIPLIER;
	return (int32) (hash ^ hash >> 15);
}

/* Sarama reads the hash as signed and drops the sign, even of 0x80000000. */
static uint32
fnv1a_magnitude(const char *key, int len)
{
	uint32 hash = FNV1A_BASIS;

	for (int i = 0; i < len; i++)
		hash = (hash ^ (uint8) key[i]) * FNV1A_PRIME;
	return (int32) hash < 0 ? 0U - hash : hash;
}

uint32
partitioner_hash(Partitioner partitioner, const char *key, int len)
{
	switch (partitioner)
	{
		case PARTITIONER_MURMUR2:
			return (uint32) murmur2(key, len) & PG_INT32_MAX;
		case PARTITIONER_CRC32:
			return (uint32) crc32(0, (const Bytef *) key, len);
		case PARTITIONER_FNV1A:
			return fnv1a_magnitude(key, len);
	}
	pg_unreachable();
}

Partitioner
partitioner_from_name(const char *name)
{
	for (int i = 0; partitioner_names[i] != NULL; i++)
	{
		if (pg_strcasecmp(name, partitioner_names[i]) == 0)
			return (Partitioner) i;
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unknown partitioner \"%s\"", name),
			errhint("Use murmur2 (Java clients), crc32 (librdkafka) or fnv1a (Sarama)."));
}

void
check_partition_count(int partitions)
{
	if (partitions < 1 || partitions > MAX_PARTITIONS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("number of partitions is out of range: %d", partitions),
				errhint("A topic has from 1 to %d partitions.", MAX_PARTITIONS));
}

int
partition_count_arg(FunctionCallInfo fcinfo, int n, const char *name)
{
	int partitions = DatumGetInt32(required_arg(fcinfo, n, name));

	check_partition_count(partitions);
	return partitions;
}

PG_FUNCTION_INFO_V1(topics_murmur2_text);
Datum
topics_murmur2_text(PG_FUNCTION_ARGS)
{
	Bytes key = bytes_from_text(PG_GETARG_DATUM(0));

	PG_RETURN_INT32(murmur2(key.data, key.len));
}

PG_FUNCTION_INFO_V1(topics_murmur2_bytea);
Datum
topics_murmur2_bytea(PG_FUNCTION_ARGS)
{
	Bytes key = bytes_from_bytea(PG_GETARG_DATUM(0));

	PG_RETURN_INT32(murmur2(key.data, key.len));
}

static Datum
partition_for(FunctionCallInfo fcinfo, Bytes key)
{
	int			partitions = PG_GETARG_INT32(1);
	Partitioner partitioner = partitioner_from_name(text_to_cstring(PG_GETARG_TEXT_PP(2)));

	check_partition_count(partitions);
	PG_RETURN_INT32(partition_for_key(partitioner, key.data, key.len, partitions));
}

PG_FUNCTION_INFO_V1(topics_partition_for_text);
Datum
topics_partition_for_text(PG_FUNCTION_ARGS)
{
	return partition_for(fcinfo, bytes_from_text(PG_GETARG_DATUM(0)));
}

PG_FUNCTION_INFO_V1(topics_partition_for_bytea);
Datum
topics_partition_for_bytea(PG_FUNCTION_ARGS)
{
	return partition_for(fcinfo, bytes_from_bytea(PG_GETARG_DATUM(0)));
}
