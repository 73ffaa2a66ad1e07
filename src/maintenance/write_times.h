/*
 * write_times.h
 *	  When a record was written, whatever timestamp its producer gave it.
 */
#ifndef TOPICS_WRITE_TIMES_H
#define TOPICS_WRITE_TIMES_H

#include "maintenance/task.h"
#include "read/reader.h"

typedef struct WriteTimes WriteTimes;

/* The result is for the reader's topic, and lasts until the reader is closed. */
extern WriteTimes *write_times_load(Reader *reader);

/* "timestamp" is the record's own.  The answer is never in the future. */
extern TimestampTz write_time(WriteTimes *times, int partition, int64 offset, int64 timestamp);

/* When the topic was last written to, or 0 if that is not known. */
extern TimestampTz last_write_time(WriteTimes *times);

/* For maintenance: stores the topic's open span, if that is due. */
extern void write_span_store_if_due(Task *task);

#endif
