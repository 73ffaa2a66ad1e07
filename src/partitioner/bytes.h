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
