/*
 * headers_json.h
 *	  A record's headers, between Kafka's encoding and a JSON object.
 *
 * In the object a header's value is a string, null, or {"base64": "..."} for
 * bytes that are not text.  A repeated name has an array of those, in order.
 * A name that the database's encoding cannot hold is shown as "base64:...".
 */
#ifndef TOPICS_HEADERS_JSON_H
#define TOPICS_HEADERS_JSON_H

#include "utils/jsonb.h"

#include "batch/headers.h"

/* Raises 22023 on any other shape.  An empty object gives length 0. */
extern Bytes headers_from_jsonb(Jsonb *object);

/* "headers" must have passed headers_check and not be empty. */
extern Jsonb *headers_to_jsonb(Bytes headers);

#endif
