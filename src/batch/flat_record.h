/*
 * flat_record.h
 *	  A record laid out in one piece, for keeping it in memory or a temporary file.
 */
#ifndef TOPICS_FLAT_RECORD_H
#define TOPICS_FLAT_RECORD_H

#include "batch/batch.h"

/* The key, value and headers follow.  It need not be aligned. */
typedef struct FlatRecord
{
	int64 offset;
	int64 timestamp;
	int32 key_length;
	int32 value_length;
	int32 headers_length;
} FlatRecord;

#define FLAT_HEADER_BYTES ((int) (offsetof(FlatRecord, headers_length) + sizeof(int32)))

static inline int
flat_record_size(const Record *record)
{
	return FLAT_HEADER_BYTES + Max(record->key.len, 0) + Max(record->value.len, 0) +
		   Max(record->headers.len, 0);
}

static inline char *
flat_put_bytes(char *out, Bytes bytes)
{
	if (bytes.len <= 0)
		return out;
	memcpy(out, bytes.data, bytes.len);
	return out + bytes.len;
}

static inline const char *
flat_get_bytes(const char *in, int32 length, Bytes *bytes)
{
	*bytes = (Bytes){length < 0 ? NULL : in, length};
	return in + Max(length, 0);
}

/* Both return where the next record starts. */
static inline char *
flat_record_put(char *out, const Record *record)
{
	FlatRecord flat = {record->offset, record->timestamp, record->key.len, record->value.len,
					   record->headers.len};

	memcpy(out, &flat, FLAT_HEADER_BYTES);
	out = flat_put_bytes(out + FLAT_HEADER_BYTES, record->key);
	return flat_put_bytes(flat_put_bytes(out, record->value), record->headers);
}

static inline const char *
flat_record_get(const char *in, Record *record)
{
	FlatRecord flat;

	memcpy(&flat, in, FLAT_HEADER_BYTES);
	record->offset = flat.offset;
	record->timestamp = flat.timestamp;
	in = flat_get_bytes(in + FLAT_HEADER_BYTES, flat.key_length, &record->key);
	in = flat_get_bytes(in, flat.value_length, &record->value);
	return flat_get_bytes(in, flat.headers_length, &record->headers);
}

#endif
