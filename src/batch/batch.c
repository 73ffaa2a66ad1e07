/*
 * batch.c
 *	  A batch's header, in the stored form and in Kafka's.
 *
 * The stored form is a byte of flags and the checksum; varints for the
 * attributes, the count and the base timestamp; varints for the fields that
 * the flags name; and then the records.
 */
#include "postgres.h"

#include "port/pg_bswap.h"

#include "batch/batch.h"
#include "batch/crc32c.h"
#include "batch/varint.h"

#define HAS_LAST_OFFSET_DELTA 0x01 /* else it is one below the count */
#define HAS_MAX_TIMESTAMP	  0x02 /* as a distance from the base timestamp */
#define HAS_PRODUCER		  0x04 /* its id, epoch and base sequence */
#define RECORDS_APART		  0x08 /* only their length is here; they are in chunks */
#define KNOWN_FLAGS			  0x0f

#define STORED_FIXED_SIZE 5

StaticAssertDecl(MAX_STORED_HEADER_SIZE ==
					 STORED_FIXED_SIZE + 6 * MAX_VARINT_SIZE + 3 * MAX_VARLONG_SIZE,
				 "a packed header must have room for every field");

/* Where the fields are in Kafka's header. */
enum
{
	AT_BASE_OFFSET = 0,
	AT_LENGTH = 8,
	AT_LEADER_EPOCH = 12,
	AT_MAGIC = 16,
	AT_CRC = 17,
	AT_ATTRIBUTES = 21,
	AT_LAST_OFFSET_DELTA = 23,
	AT_BASE_TIMESTAMP = 27,
	AT_MAX_TIMESTAMP = 35,
	AT_PRODUCER_ID = 43,
	AT_PRODUCER_EPOCH = 51,
	AT_BASE_SEQUENCE = 53,
	AT_COUNT = 57
};

#define KAFKA_MAGIC 2

static const char *const bad_header = "invalid batch header";

static inline void
put_big_endian(char *pos, int64 value, size_t size)
{
	uint64 bytes = pg_hton64((uint64) value << (64 - 8 * size));

	memcpy(pos, &bytes, size);
}

static inline int64
get_big_endian(const char *pos, size_t size)
{
	uint64 bytes = 0;

	memcpy(&bytes, pos, size);
	return (int64) (pg_ntoh64(bytes) >> (64 - 8 * size));
}

/* Fills in the part of Kafka's header that the checksum covers. */
static void
put_checksummed_fields(const Batch *batch, char *header)
{
	put_big_endian(header + AT_ATTRIBUTES, batch->attributes, sizeof(int16));
	put_big_endian(header + AT_LAST_OFFSET_DELTA, batch->last_offset_delta, sizeof(int32));
	put_big_endian(header + AT_BASE_TIMESTAMP, batch->base_timestamp, sizeof(int64));
	put_big_endian(header + AT_MAX_TIMESTAMP, batch->max_timestamp, sizeof(int64));
	put_big_endian(header + AT_PRODUCER_ID, batch->producer_id, sizeof(int64));
	put_big_endian(header + AT_PRODUCER_EPOCH, batch->producer_epoch, sizeof(int16));
	put_big_endian(header + AT_BASE_SEQUENCE, batch->base_sequence, sizeof(int32));
	put_big_endian(header + AT_COUNT, batch->count, sizeof(int32));
}

static uint32
compute_crc(const Batch *batch)
{
	char	  header[KAFKA_BATCH_HEADER_SIZE];
	pg_crc32c crc;

	put_checksummed_fields(batch, header);
	INIT_CRC32C(crc);
	COMP_CRC32C(crc, header + AT_ATTRIBUTES, sizeof(header) - AT_ATTRIBUTES);
	crc = crc32c_add(crc, batch->records);
	FIN_CRC32C(crc);
	return crc;
}

void
batch_set_crc(Batch *batch)
{
	batch->crc = compute_crc(batch);
}

void
batch_inherit_header(Batch *batch, const Batch *original)
{
	batch->attributes = (int16) (batch->attributes | (original->attributes & ~BATCH_CODEC_MASK));
	batch->last_offset_delta = original->last_offset_delta;
	batch->producer_id = original->producer_id;
	batch->producer_epoch = original->producer_epoch;
	batch->base_sequence = original->base_sequence;
	batch_set_crc(batch);
}

void
batch_make_empty(Batch *batch)
{
	*batch = (Batch){.last_offset_delta = batch->last_offset_delta,
					 .base_timestamp = batch->max_timestamp,
					 .max_timestamp = batch->max_timestamp,
					 .producer_id = -1,
					 .producer_epoch = -1,
					 .base_sequence = -1,
					 .records = {"", 0}};
	batch_set_crc(batch);
}

const char *
batch_check_crc(const Batch *batch)
{
	if (batch_lacks_records(batch))
		return "records are missing";
	return batch->crc == compute_crc(batch) ? NULL : "checksum does not match";
}

static const char *
check_fields(const Batch *batch)
{
	if ((batch->attributes & BATCH_CODEC_MASK) > CODEC_ZSTD)
		return "unknown compression codec";
	if (batch->count < 0 || batch->last_offset_delta < 0 ||
		batch->count - 1 > batch->last_offset_delta)
		return "record count does not fit the range of offsets";
	return NULL;
}

void
batch_pack(const Batch *batch, StringInfo out)
{
	bool  apart = batch_lacks_records(batch);
	char  flags = 0;
	char *start;
	char *pos;

	enlargeStringInfo(out, MAX_STORED_HEADER_SIZE + (apart ? 0 : batch->records.len));
	start = out->data + out->len;
	put_big_endian(start + 1, batch->crc, sizeof(uint32));
	pos = put_varint(start + STORED_FIXED_SIZE, batch->attributes);
	pos = put_varint(pos, batch->count);
	pos = put_varint(pos, batch->base_timestamp);
	if (batch->last_offset_delta != batch->count - 1)
	{
		flags |= HAS_LAST_OFFSET_DELTA;
		pos = put_varint(pos, batch->last_offset_delta);
	}
	if (batch->max_timestamp != batch->base_timestamp)
	{
		/* The distance may wrap around; it wraps back when unpacked. */
		flags |= HAS_MAX_TIMESTAMP;
		pos = put_varint(pos, (int64) ((uint64) batch->max_timestamp - batch->base_timestamp));
	}
	if (batch->producer_id != -1 || batch->producer_epoch != -1 || batch->base_sequence != -1)
	{
		flags |= HAS_PRODUCER;
		pos = put_varint(pos, batch->producer_id);
		pos = put_varint(pos, batch->producer_epoch);
		pos = put_varint(pos, batch->base_sequence);
	}
	if (apart)
	{
		flags |= RECORDS_APART;
		pos = put_varint(pos, batch->records.len);
	}
	*start = flags;
	Assert(pos - start <= MAX_STORED_HEADER_SIZE);
	out->len += (int) (pos - start);
	if (!apart)
		appendBinaryStringInfo(out, batch->records.data, batch->records.len);
}

static bool
get_small_varint(const char **pos, const char *end, int16 *value)
{
	int32 wide;
	bool  found = get_varint(pos, end, &wide);

	*value = (int16) wide;
	return found && *value == wide;
}

const char *
batch_unpack(Bytes stored, Batch *batch)
{
	const char *pos;
	const char *end;
	int64		time_span = 0;
	uint8		flags;

	if (stored.len < STORED_FIXED_SIZE)
		return bad_header;
	flags = (uint8) stored.data[0];
	if (flags & ~KNOWN_FLAGS)
		return "unknown batch format";

	batch->crc = (uint32) get_big_endian(stored.data + 1, sizeof(uint32));
	pos = stored.data + STORED_FIXED_SIZE;
	end = stored.data + stored.len;
	if (!get_small_varint(&pos, end, &batch->attributes) || !get_varint(&pos, end, &batch->count) ||
		batch->count < 0 || !get_varlong(&pos, end, &batch->base_timestamp))
		return bad_header;

	batch->last_offset_delta = batch->count - 1;
	if ((flags & HAS_LAST_OFFSET_DELTA) && !get_varint(&pos, end, &batch->last_offset_delta))
		return bad_header;

	if ((flags & HAS_MAX_TIMESTAMP) && !get_varlong(&pos, end, &time_span))
		return bad_header;
	batch->max_timestamp = (int64) ((uint64) batch->base_timestamp + time_span);

	batch->producer_id = -1;
	batch->producer_epoch = -1;
	batch->base_sequence = -1;
	if ((flags & HAS_PRODUCER) && (!get_varlong(&pos, end, &batch->producer_id) ||
								   !get_small_varint(&pos, end, &batch->producer_epoch) ||
								   !get_varint(&pos, end, &batch->base_sequence)))
		return bad_header;

	batch->records = (Bytes){pos, (int32) (end - pos)};
	if (flags & RECORDS_APART)
	{
		batch->records.data = NULL;
		if (!get_varint(&pos, end, &batch->records.len) || pos != end || batch->records.len <= 0 ||
			batch->records.len > MAX_BATCH_RAW_BYTES)
			return bad_header;
	}
	return check_fields(batch);
}

bool
stored_is_transactional(Bytes stored)
{
	Batch batch;

	return stored.len > 0 && (stored.data[0] & HAS_PRODUCER) &&
		   batch_unpack(stored, &batch) == NULL && batch_is_transactional(&batch);
}

const char *
batch_from_kafka(Bytes wire, Batch *batch, int64 *base_offset)
{
	const char *header = wire.data;
	const char *problem;

	/* Older formats have shorter headers, with the version in the same place. */
	if (wire.len > AT_MAGIC && header[AT_MAGIC] != KAFKA_MAGIC)
		return "batch format is not version 2";
	if (wire.len < KAFKA_BATCH_HEADER_SIZE)
		return bad_header;
	if (get_big_endian(header + AT_LENGTH, sizeof(int32)) != wire.len - AT_LEADER_EPOCH)
		return "batch length does not match the data";

	*base_offset = get_big_endian(header + AT_BASE_OFFSET, sizeof(int64));
	batch->crc = (uint32) get_big_endian(header + AT_CRC, sizeof(uint32));
	batch->attributes = (int16) get_big_endian(header + AT_ATTRIBUTES, sizeof(int16));
	batch->last_offset_delta = (int32) get_big_endian(header + AT_LAST_OFFSET_DELTA, sizeof(int32));
	batch->base_timestamp = get_big_endian(header + AT_BASE_TIMESTAMP, sizeof(int64));
	batch->max_timestamp = get_big_endian(header + AT_MAX_TIMESTAMP, sizeof(int64));
	batch->producer_id = get_big_endian(header + AT_PRODUCER_ID, sizeof(int64));
	batch->producer_epoch = (int16) get_big_endian(header + AT_PRODUCER_EPOCH, sizeof(int16));
	batch->base_sequence = (int32) get_big_endian(header + AT_BASE_SEQUENCE, sizeof(int32));
	batch->count = (int32) get_big_endian(header + AT_COUNT, sizeof(int32));
	batch->records = (Bytes){header + KAFKA_BATCH_HEADER_SIZE, wire.len - KAFKA_BATCH_HEADER_SIZE};

	problem = batch_check_crc(batch);
	return problem != NULL ? problem : check_fields(batch);
}

void
batch_kafka_header(const Batch *batch, int64 base_offset, int32 leader_epoch, char *header)
{
	put_big_endian(header + AT_BASE_OFFSET, base_offset, sizeof(int64));
	put_big_endian(header + AT_LENGTH,
				   (int64) batch->records.len + KAFKA_BATCH_HEADER_SIZE - AT_LEADER_EPOCH,
				   sizeof(int32));
	put_big_endian(header + AT_LEADER_EPOCH, leader_epoch, sizeof(int32));
	header[AT_MAGIC] = KAFKA_MAGIC;
	put_big_endian(header + AT_CRC, batch->crc, sizeof(uint32));
	put_checksummed_fields(batch, header);
}

void
batch_to_kafka(const Batch *batch, int64 base_offset, int32 leader_epoch, StringInfo out)
{
	/* appendBinaryStringInfo adds a zero byte, which would overwrite records that are in place. */
	enlargeStringInfo(out, KAFKA_BATCH_HEADER_SIZE);
	batch_kafka_header(batch, base_offset, leader_epoch, out->data + out->len);
	out->len += KAFKA_BATCH_HEADER_SIZE;
	if (batch->records.data == out->data + out->len)
		out->len += batch->records.len;
	else
		appendBinaryStringInfo(out, batch->records.data, batch->records.len);
}

char *
batch_place_in_kafka(const Batch *batch, StringInfo out)
{
	enlargeStringInfo(out, KAFKA_BATCH_HEADER_SIZE + batch->records.len);
	return out->data + out->len + KAFKA_BATCH_HEADER_SIZE;
}
