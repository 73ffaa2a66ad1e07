/*
 * varint.h
 *	  Kafka's zigzag varints, and byte strings that start with one as length.
 *
 * Writers assume room and return the next position.  Readers advance *pos,
 * never past "end", and return false on bad bytes.
 */
#ifndef TOPICS_VARINT_H
#define TOPICS_VARINT_H

#include "port/pg_bitutils.h"

#include "util/bytes.h"

#define MAX_VARINT_SIZE	 5
#define MAX_VARLONG_SIZE 10

static inline uint64
zigzag(int64 value)
{
	return (uint64) value << 1 ^ (value < 0 ? PG_UINT64_MAX : 0);
}

static inline int64
unzigzag(uint64 bits)
{
	return (int64) (bits >> 1 ^ (0 - (bits & 1)));
}

static inline int
varint_size(int64 value)
{
	/* A byte holds seven bits.  Multiplying by 9/64 divides by 7 closely enough, and faster. */
	return (pg_leftmost_one_pos64(zigzag(value) | 1) * 9 + 73) >> 6;
}

static inline char *
put_varint(char *pos, int64 value)
{
	uint64 bits = zigzag(value);

	for (; bits >= 0x80; bits >>= 7)
		*pos++ = (char) (bits | 0x80);
	*pos++ = (char) bits;
	return pos;
}

static pg_attribute_always_inline bool
get_zigzag_bits(const char **pos, const char *end, int max_size, uint64 *bits)
{
	const uint8 *bytes = (const uint8 *) *pos;
	ptrdiff_t	 available = end - *pos;

	/* Nearly all are of one or two bytes. */
	if (likely(available >= 1 && bytes[0] < 0x80))
	{
		*bits = bytes[0];
		*pos += 1;
		return true;
	}
	if (likely(available >= 2 && bytes[1] < 0x80))
	{
		*bits = (bytes[0] & 0x7f) | (uint64) bytes[1] << 7;
		*pos += 2;
		return true;
	}
	*bits = 0;
	for (int i = 0; i < Min(available, max_size); i++)
	{
		*bits |= (uint64) (bytes[i] & 0x7f) << (7 * i);
		if (bytes[i] < 0x80)
		{
			*pos += i + 1;
			return i < MAX_VARLONG_SIZE - 1 || bytes[i] <= 1;
		}
	}
	return false;
}

static pg_attribute_always_inline bool
get_varlong(const char **pos, const char *end, int64 *value)
{
	uint64 bits;
	bool   found = get_zigzag_bits(pos, end, MAX_VARLONG_SIZE, &bits);

	*value = unzigzag(bits);
	return found;
}

static pg_attribute_always_inline bool
get_varint(const char **pos, const char *end, int32 *value)
{
	uint64 bits;
	bool   found = get_zigzag_bits(pos, end, MAX_VARINT_SIZE, &bits);

	*value = (int32) unzigzag(bits);
	return found && bits <= PG_UINT32_MAX;
}

static inline int64
sized_bytes_size(Bytes bytes)
{
	return (int64) varint_size(bytes.len) + Max(bytes.len, 0);
}

static inline char *
put_sized_bytes(char *pos, Bytes bytes)
{
	pos = put_varint(pos, bytes.len);
	if (bytes.len <= 0)
		return pos;
	memcpy(pos, bytes.data, bytes.len);
	return pos + bytes.len;
}

static pg_attribute_always_inline bool
get_sized_bytes(const char **pos, const char *end, Bytes *bytes)
{
	int32 len;

	if (unlikely(!get_varint(pos, end, &len) || len < -1 || len > end - *pos))
		return false;
	*bytes = len < 0 ? NULL_BYTES : (Bytes){*pos, len};
	*pos += Max(len, 0);
	return true;
}

#endif
