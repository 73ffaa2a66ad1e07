/*
 * protocol.h
 *	  The APIs that we serve, and request and response framing.
 */
#ifndef TOPICS_KAFKA_PROTOCOL_H
#define TOPICS_KAFKA_PROTOCOL_H

#include "kafka/protocol/errors.h"
#include "kafka/protocol/wire.h"

#define NEVER_FLEXIBLE PG_INT16_MAX

/* Above every key that Kafka has. */
#define API_KEY_LIMIT 128

/* clang-format off */
typedef enum ApiKey
{
#define API(name, key, ...) API_##name = (key),
#include "kafka/protocol/messages.def"
} ApiKey;
/* clang-format on */

typedef struct Api
{
	const char *name; /* NULL for a key that we do not serve */
	int16		min_version;
	int16		max_version;
	int16		first_flexible;
	WireLayout	request;
	Size		request_size;
	WireLayout	response;
	Size		response_size;
} Api;

extern const Api kafka_apis[API_KEY_LIMIT];

/*
 * Reads a frame's content into *header and a new *body.  Returns NULL, or what
 * is wrong.  If an ApiVersions request is newer than we know, *body is NULL and
 * the version becomes 0, because clients expect the refusal in that version.
 */
extern const char *protocol_read_request(Bytes frame, RequestHeader *header, void **body);

/* Appends a whole frame. */
extern void protocol_write_response(StringInfo out, Patchwork *borrower,
									const RequestHeader *header, const void *response);

#endif
