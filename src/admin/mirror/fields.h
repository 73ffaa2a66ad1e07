/*
 * fields.h
 *	  The JSON objects that a mirror and its source exchange.
 *
 * Each side distrusts the other, so whatever is missing, of another type or out
 * of range raises 08P01.  A JSON null counts as missing.
 */
#ifndef TOPICS_FIELDS_H
#define TOPICS_FIELDS_H

#include "datatype/timestamp.h"
#include "utils/jsonb.h"

#include "meta/tables.h"

/* Raise it when a request or a reply changes so that the other side would misread it. */
#define MIRROR_FORMAT 1

/* No log gets this far, and offsets below it cannot overflow. */
#define MAX_MIRRORED_OFFSET (PG_INT64_MAX / 2)

/* Takes the arguments of jsonb_build_object, as SQL. */
extern Jsonb *fields_build(const char *pairs, const SqlArg *args, int nargs);
#define FIELDS(pairs, ...) fields_build(pairs, SQL_ARGS(__VA_ARGS__))

/* The one jsonb value that a query of the catalog returns, or NULL. */
extern Jsonb *fields_query(const char *sql, const SqlArg *args, int nargs);

extern void bad_field(const char *name) __attribute__((noreturn));

/* These must be present.  The last is for an object or an array. */
extern char	 *field_string(Jsonb *fields, const char *name);
extern Jsonb *field_container(Jsonb *fields, const char *name);

/* For these, a missing one is NULL, false, 0 or empty. */
extern char		  *field_optional_string(Jsonb *fields, const char *name);
extern bool		   field_flag(Jsonb *fields, const char *name);
extern int64	   field_number(Jsonb *fields, const char *name, int64 min, int64 max);
extern TimestampTz field_time(Jsonb *fields, const char *name);
extern int64	  *field_numbers(Jsonb *fields, const char *name, int *count);
extern Datum	   field_text_array(Jsonb *fields, const char *name);

/* Has an element for every partition that a topic can have. */
extern int64 *field_offsets(Jsonb *fields, const char *name);

/* The object at an index of an array. */
extern Jsonb *field_element(Jsonb *fields, const char *name, int index);

#endif
