/*
 * millis.h
 *	  Between timestamptz and a record's milliseconds since 1970.
 */
#ifndef TOPICS_MILLIS_H
#define TOPICS_MILLIS_H

#include "datatype/timestamp.h"

#define USECS_PER_MSEC 1000

/* Rounds down to a millisecond; the infinities become the extremes of int64. */
extern int64	   timestamp_to_millis(TimestampTz ts);
extern TimestampTz timestamp_from_millis(int64 millis);

/* The first millisecond at or after the time. */
extern int64 timestamp_to_millis_up(TimestampTz ts);

#endif
