/*
 * validate.h
 *	  Checking that a key or value is of its topic's type.
 */
#ifndef TOPICS_VALIDATE_H
#define TOPICS_VALIDATE_H

#include "catalog/pg_type_d.h"

#include "util/bytes.h"

/*
 * NULL if the bytes are of the type (text, bytea, json or jsonb), else what
 * is wrong with them.  It raises no error, and leaks nothing.
 */
extern const char *check_type(Bytes bytes, Oid type);

/* Whether every value of type "known" is also one of type "wanted". */
static inline bool
type_holds(Oid wanted, Oid known)
{
	return wanted == known || wanted == BYTEAOID || known == JSONBOID ||
		   (known == JSONOID && wanted == TEXTOID);
}

/* The stored bytes for a datum of one of those types. */
extern Bytes bytes_from_datum(Datum value, Oid type);

#endif
