/*
 * produce.h
 *	  Checking a record and buffering it until the transaction commits.
 */
#ifndef TOPICS_PRODUCE_H
#define TOPICS_PRODUCE_H

#include "batch/batch.h"
#include "catalog/topic.h"

#define ANY_PARTITION (-1)
#define CURRENT_TIME  PG_INT64_MIN /* as a record's timestamp */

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

/* Raises 22023 unless the time is finite. */
extern int64 record_timestamp(TimestampTz ts);

/*
 * Checks the record, buffers it and returns its partition.  The caller holds
 * RowExclusiveLock on the handle.  The types say what the key and the value
 * are already known to be; BYTEAOID for nothing.  record->offset is ignored.
 */
extern int produce_record(const Topic *topic, const Record *record, Oid key_type, Oid value_type,
						  int partition);

#endif
