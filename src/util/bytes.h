/*
 * bytes.h
 *	  Nullable byte strings, and their conversion from and to text.
 *
 * Text is hashed and stored as UTF-8, whatever the database's encoding.
 */
#ifndef TOPICS_BYTES_H
#define TOPICS_BYTES_H

typedef struct Bytes
{
	const char *data;
	int32		len; /* -1 for NULL */
} Bytes;

#define NULL_BYTES ((Bytes){NULL, -1})

static inline bool
bytes_is_null(Bytes bytes)
{
	return bytes.len < 0;
}

/* A null equals nothing. */
static inline bool
bytes_equal(Bytes left, Bytes right)
{
	return left.len == right.len && left.len >= 0 && memcmp(left.data, right.data, left.len) == 0;
}

/* The compiler maps this to the processor's vectors, or to words where it has none. */
typedef int8 ByteVector __attribute__((vector_size(16)));

static pg_attribute_always_inline ByteVector
scan_vector(Bytes bytes, int at, char *copy)
{
	ByteVector chunk;

	memcpy(&chunk, bytes.data + at, sizeof(chunk));
	if (copy != NULL)
		memcpy(copy + at, &chunk, sizeof(chunk));
	return chunk <= 0;
}

/* A byte's high bit is set in the result if it, or one before it, is not from 1 to 127. */
static pg_attribute_always_inline uint64
scan_word(Bytes bytes, int at, char *copy)
{
	uint64 word;

	memcpy(&word, bytes.data + at, sizeof(word));
	if (copy != NULL)
		memcpy(copy + at, &word, sizeof(word));
	return word | (word - UINT64CONST(0x0101010101010101));
}

/*
 * Whether the bytes are ASCII with no zero byte, which reads the same in UTF-8
 * and in every server encoding.  Copies them in the same pass, if asked to.
 */
static pg_attribute_always_inline bool
scan_plain_ascii(Bytes bytes, char *copy)
{
	uint64 flags = 0;

	if (bytes.len >= 16)
	{
		ByteVector unusual = scan_vector(bytes, bytes.len - 16, copy);
		uint64	   halves[2];

		for (int at = 0; at < bytes.len - 16; at += 16)
			unusual |= scan_vector(bytes, at, copy);
		memcpy(halves, &unusual, sizeof(halves));
		flags = halves[0] | halves[1];
	}
	else if (bytes.len >= 8)
		flags = scan_word(bytes, 0, copy) | scan_word(bytes, bytes.len - 8, copy);
	else
	{
		for (int at = 0; at < bytes.len; at++)
		{
			flags |= (uint8) bytes.data[at] | (uint8) (bytes.data[at] - 1);
			if (copy != NULL)
				copy[at] = bytes.data[at];
		}
	}
	return (flags & UINT64CONST(0x8080808080808080)) == 0;
}

/* These detoast, and copy only when they must. */
extern Bytes bytes_from_bytea(Datum value);
extern Bytes bytes_from_text(Datum value);

/* The same for a string in the database's encoding. */
extern Bytes bytes_from_string(const char *string, int len);

extern bytea *bytes_to_bytea(Bytes bytes);

/* Returns NULL if the bytes are not text that this database can hold. */
extern text *bytes_to_text(Bytes bytes);

/* Whether the bytes are valid UTF-8 with no zero byte. */
extern bool bytes_are_utf8(Bytes bytes);

#endif
