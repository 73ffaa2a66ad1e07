/*
 * headers.h
 *	  A record's headers, between Kafka's encoding and a JSON object.
 *
 * In the object a header's value is a string, null, or {"base64": "..."} for
 * bytes that are not text.  A repeated name has an array of those, in order.
 * A name that the database's encoding cannot hold is shown as "base64:...".
 */
#ifndef TOPICS_HEADERS_H
#define TOPICS_HEADERS_H

#include "utils/jsonb.h"

#include "util/bytes.h"

typedef struct Header
{
	Bytes name;
	Bytes value;
} Header;

/* Walks encoded headers. */
typedef struct HeaderReader
{
	const char *next;
	const char *end;
	int32		remaining;
	const char *error; /* set on meeting bad bytes */
} HeaderReader;

extern void header_reader_open(HeaderReader *reader, Bytes headers);

/* Returns false at the end, or on bad bytes. */
extern bool header_reader_next(HeaderReader *reader, Header *header);

/* No headers give length 0. */
extern Bytes headers_encode(const Header *headers, int count);

/* Raises 22023 on any other shape.  An empty object gives length 0. */
extern Bytes headers_from_jsonb(Jsonb *object);

/* NULL if the encoding is sound and every name is UTF-8, else what is wrong. */
extern const char *headers_check(Bytes headers);

/* "headers" must have passed headers_check and not be empty. */
extern Jsonb *headers_to_jsonb(Bytes headers);

/* Returns a copy of "headers" with one more at the end. */
extern Bytes headers_append(Bytes headers, const char *name, Bytes value);

#endif
