/*
 * records.c
 *	  The records inside a batch.
 *
 * A record is its length, an unused byte of attributes, its timestamp and
 * offset as distances from the batch's, its key, its value and its headers.
 */
#include "postgres.h"

#include "common/int.h"

#include "batch/codec.h"
#include "batch/records.h"
#include "batch/varint.h"

void
batch_builder_init(BatchBuilder *builder)
{
	initStringInfo(&builder->raw);
	batch_builder_reset(builder);
}

void
batch_builder_reset(BatchBuilder *builder)
{
	resetStringInfo(&builder->raw);
	builder->count = 0;
	builder->last_offset_delta = 0;
	builder->base_timestamp = -1;
	builder->min_timestamp = -1;
	builder->max_timestamp = -1;
}

void
batch_builder_add(BatchBuilder *builder, const Record *record, int32 offset_delta)
{
	StringInfo raw = &builder->raw;
	int64	   timestamp = record->timestamp;
	int64	   time_delta;
	int64	   size;
	char	  *pos;

	Assert(builder->count == 0 ? offset_delta >= 0 : offset_delta > builder->last_offset_delta);

	if (builder->count == 0)
		builder->base_timestamp = builder->min_timestamp = builder->max_timestamp = timestamp;
	if (unlikely(pg_sub_s64_overflow(timestamp, builder->base_timestamp, &time_delta)))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("record timestamp is out of range"),
				errhint("Write records whose times are that far apart in separate transactions."));

	size = 1 + varint_size(time_delta) + varint_size(offset_delta) + sized_bytes_size(record->key) +
		   sized_bytes_size(record->value) + Max(record->headers.len, 1);

	/* A larger batch could be stored, but never read. */
	if (unlikely(raw->len + size + MAX_VARINT_SIZE > MAX_BATCH_RAW_BYTES))
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("record batch would be larger than %d bytes", MAX_BATCH_RAW_BYTES),
			errhint(
				"Make the record smaller, or store its value elsewhere and publish a reference."));
	if (unlikely(raw->len + size + MAX_VARINT_SIZE >= raw->maxlen))
		enlargeStringInfo(raw, (int) size + MAX_VARINT_SIZE);

	builder->count++;
	builder->last_offset_delta = offset_delta;
	builder->min_timestamp = Min(builder->min_timestamp, timestamp);
	builder->max_timestamp = Max(builder->max_timestamp, timestamp);

	pos = put_varint(raw->data + raw->len, size);
	*pos++ = 0;
	pos = put_varint(pos, time_delta);
	pos = put_varint(pos, offset_delta);
	pos = put_sized_bytes(pos, record->key);
	pos = put_sized_bytes(pos, record->value);
	if (record->headers.len <= 0)
		*pos++ = 0;
	else
	{
		memcpy(pos, record->headers.data, record->headers.len);
		pos += record->headers.len;
	}
	Assert(pos - raw->data == raw->len + varint_size(size) + size);
	raw->len = (int) (pos - raw->data);
}

void
batch_builder_finish(BatchBuilder *builder, Codec codec, StringInfo scratch, Batch *batch)
{
	*batch = (Batch){
		.attributes = CODEC_NONE,
		.last_offset_delta = builder->last_offset_delta,
		.count = builder->count,
		.base_timestamp = builder->base_timestamp,
		.max_timestamp = builder->max_timestamp,
		.producer_id = -1,
		.producer_epoch = -1,
		.base_sequence = -1,
		.records = {builder->raw.data, builder->raw.len},
	};
	if (codec_compress(codec, batch->records, scratch))
	{
		batch->attributes = (int16) codec;
		batch->records = (Bytes){scratch->data, scratch->len};
	}
	batch_set_crc(batch);
}

const char *
batch_decoder_open(BatchDecoder *decoder, const Batch *batch, int64 base_offset, StringInfo scratch)
{
	Codec codec = (Codec) (batch->attributes & BATCH_CODEC_MASK);
	bool  append_time = (batch->attributes & BATCH_APPEND_TIME) != 0;
	Bytes raw = batch->records;

	/* After a failure the decoder yields nothing. */
	*decoder = (BatchDecoder){
		.previous_delta = -1,
		.last_offset_delta = batch->last_offset_delta,
		.base_offset = base_offset,
		.base_timestamp = append_time ? batch->max_timestamp : batch->base_timestamp,
		.append_time = append_time,
	};
	if (base_offset >= PG_INT64_MAX - batch->last_offset_delta)
		return decoder->error = "offsets are out of range";

	if (codec != CODEC_NONE)
	{
		decoder->error = codec_inflate(codec, batch->records, scratch);
		if (decoder->error != NULL)
			return decoder->error;
		raw = (Bytes){scratch->data, scratch->len};
	}
	else if (raw.len > MAX_BATCH_RAW_BYTES)
		return decoder->error = "records are larger than the size limit";

	decoder->next = raw.data;
	decoder->end = raw.data + raw.len;
	decoder->remaining = batch->count;
	return NULL;
}

static pg_noinline bool
decoder_fail(BatchDecoder *decoder, const char *problem)
{
	decoder->error = problem;
	decoder->remaining = 0;
	decoder->next = decoder->end;
	return false;
}

/* What precedes a record's key. */
typedef struct RecordStart
{
	const char *key;
	const char *end;
	int64		time_delta;
	int32		offset_delta;
} RecordStart;

static pg_attribute_always_inline bool
peek_record(BatchDecoder *decoder, RecordStart *start)
{
	const char *pos = decoder->next;
	int32		size;

	if (unlikely(decoder->remaining == 0))
		return pos != decoder->end && decoder_fail(decoder, "data follows the last record");
	if (unlikely(!get_varint(&pos, decoder->end, &size) || size < 1 || size > decoder->end - pos))
		return decoder_fail(decoder, "record is cut short");

	start->end = pos + size;
	pos++; /* attributes */
	if (unlikely(!get_varlong(&pos, start->end, &start->time_delta) ||
				 !get_varint(&pos, start->end, &start->offset_delta)))
		return decoder_fail(decoder, "invalid record timestamp or offset");
	if (unlikely(start->offset_delta <= decoder->previous_delta ||
				 start->offset_delta > decoder->last_offset_delta))
		return decoder_fail(decoder, "record offsets are out of order or out of range");
	start->key = pos;
	return true;
}

static inline void
pass_record(BatchDecoder *decoder, const RecordStart *start)
{
	decoder->next = start->end;
	decoder->previous_delta = start->offset_delta;
	decoder->remaining--;
}

bool
batch_decoder_next(BatchDecoder *decoder, Record *record)
{
	RecordStart start = {0};
	const char *pos;

	if (!peek_record(decoder, &start))
		return false;

	pos = start.key;
	if (unlikely(!get_sized_bytes(&pos, start.end, &record->key) ||
				 !get_sized_bytes(&pos, start.end, &record->value) || pos == start.end))
		return decoder_fail(decoder, "key or value does not fit its record");
	record->headers = (Bytes){pos, (int32) (start.end - pos)};
	if (record->headers.len == 1 && *pos == 0)
		record->headers.len = 0;

	if (unlikely(pg_add_s64_overflow(decoder->base_timestamp,
									 decoder->append_time ? 0 : start.time_delta,
									 &record->timestamp)))
		return decoder_fail(decoder, "record timestamp is out of range");
	record->offset = decoder->base_offset + start.offset_delta;
	pass_record(decoder, &start);
	return true;
}

void
batch_decoder_skip_to(BatchDecoder *decoder, int64 offset)
{
	RecordStart start = {0};

	while (peek_record(decoder, &start) && decoder->base_offset + start.offset_delta < offset)
		pass_record(decoder, &start);
}
