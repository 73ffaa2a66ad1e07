/*
 * batch.h
 *	  Record batches: building, storing and decoding.
 *
 * A batch's records are in Kafka's record-batch v2 encoding, compressed as
 * one unit.  The stored form is a packed header of about 14 bytes followed by
 * those bytes.  Kafka's 61-byte header, checksum included, is rebuilt from it
 * without touching the records.  The stored form holds no absolute offset, so
 * a batch is finished before its place in the log is known.
 *
 * All input is untrusted.  Functions that parse it return NULL on success,
 * else a static phrase that says what is wrong; the caller names the batch.
 */
#ifndef TOPICS_BATCH_H
#define TOPICS_BATCH_H

#include "lib/stringinfo.h"

#include "util/bytes.h"

/* A batch may inflate to a little more than a record, so a dead letter's headers always fit. */
#define MAX_RECORD_BYTES		(64 * 1024 * 1024)
#define MAX_BATCH_RAW_BYTES		(MAX_RECORD_BYTES + 1024 * 1024)
#define KAFKA_BATCH_HEADER_SIZE 61
#define MAX_STORED_HEADER_SIZE	65

/* Numbered as in a batch's attributes. */
typedef enum Codec
{
	CODEC_NONE,
	CODEC_GZIP,
	CODEC_SNAPPY,
	CODEC_LZ4,
	CODEC_ZSTD
} Codec;

#define BATCH_CODEC_MASK	0x07
#define BATCH_APPEND_TIME	0x08
#define BATCH_TRANSACTIONAL 0x10

typedef struct Record
{
	int64 offset;
	int64 timestamp; /* milliseconds since 1970 */
	Bytes key;
	Bytes value;
	Bytes headers; /* their count and encoding; length 0 when there are none */
} Record;

typedef struct Batch
{
	uint32 crc; /* Kafka's CRC-32C, from the attributes to the end */
	int16  attributes;
	int32  last_offset_delta;
	int32  count; /* compaction can leave fewer records than offsets, or none */
	int64  base_timestamp;
	int64  max_timestamp;
	int64  producer_id; /* -1 for none, like the next two */
	int16  producer_epoch;
	int32  base_sequence;
	Bytes  records; /* compressed as the attributes say; not owned */
} Batch;

/* True if the records are stored apart from the header, which has only their length. */
static inline bool
batch_lacks_records(const Batch *batch)
{
	return batch->records.data == NULL;
}

static inline bool
batch_is_transactional(const Batch *batch)
{
	return (batch->attributes & BATCH_TRANSACTIONAL) != 0;
}

/* Gives a batch of fewer records the identity of the one that it replaces. */
extern void batch_inherit_header(Batch *batch, const Batch *original);

/* Leaves nothing of a batch but the offsets that it takes. */
extern void batch_make_empty(Batch *batch);

/* Whether a stored batch has BATCH_TRANSACTIONAL.  It is cheap for a batch from SQL. */
extern bool stored_is_transactional(Bytes stored);

/* The stored form.  batch_unpack leaves the checksum to batch_check_crc. */
extern void		   batch_pack(const Batch *batch, StringInfo out);
extern const char *batch_unpack(Bytes stored, Batch *batch);
extern const char *batch_check_crc(const Batch *batch);

/* Kafka's form.  "wire" must be exactly one batch; its checksum is verified. */
extern const char *batch_from_kafka(Bytes wire, Batch *batch, int64 *base_offset);
extern void		   batch_to_kafka(const Batch *batch, int64 base_offset, int32 leader_epoch,
								  StringInfo out);

/* The first KAFKA_BATCH_HEADER_SIZE bytes of that, for which the records need not be loaded. */
extern void batch_kafka_header(const Batch *batch, int64 base_offset, int32 leader_epoch,
							   char *header);

/* Where batch_to_kafka will want the records.  If they are there already, it copies nothing. */
extern char *batch_place_in_kafka(const Batch *batch, StringInfo out);

/* Recomputes the checksum, after a change to the header's fields. */
extern void batch_set_crc(Batch *batch);

#endif
