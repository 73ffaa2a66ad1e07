/*
 * produce.h
 *	  Checking a record and buffering it until the transaction commits.
 */
#ifndef TOPICS_PRODUCE_H
#define TOPICS_PRODUCE_H

#include "batch/batch.h"
#include "meta/topic.h"
#include "write/validate.h"

#define ANY_PARTITION (-1)
#define CURRENT_TIME  PG_INT64_MIN /* as a record's timestamp */

/* Raises 22023 unless the time is finite. */
extern int64 record_timestamp(TimestampTz ts);

/* Raises the error that produce_record would, if the topic cannot take the record. */
extern void record_require(const Topic *topic, const Record *record, Oid key_type, Oid value_type);

/*
 * Checks the record, buffers it and returns its partition.  The caller holds
 * RowExclusiveLock on the topic's table.  The types are as for record_check.
 * record->offset is ignored.
 */
extern int produce_record(const Topic *topic, const Record *record, Oid key_type, Oid value_type,
						  int partition);

#endif
