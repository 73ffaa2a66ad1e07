/*
 * headers.h
 *	  A record's headers in Kafka's encoding.
 */
#ifndef TOPICS_HEADERS_H
#define TOPICS_HEADERS_H

#include "util/bytes.h"

typedef struct Header
{
	Bytes name;
	Bytes value;
} Header;

/* Iterates over encoded headers. */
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

/* The value of the last header of that name; null if there is none. */
extern Bytes headers_find(Bytes headers, const char *name);

/* No headers give length 0. */
extern Bytes headers_encode(const Header *headers, int count);

/* NULL if the encoding is sound and every name is UTF-8, else what is wrong. */
extern const char *headers_check(Bytes headers);

/* Returns a copy of "headers" with one more at the end. */
extern Bytes headers_append(Bytes headers, const char *name, Bytes value);

#endif
