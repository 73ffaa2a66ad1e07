/*
 * millis.c
 *	  Between timestamptz and a record's milliseconds since 1970.
 */
#include "postgres.h"

#include "util/millis.h"

#define EPOCH_MILLIS ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY * 1000)

int64
timestamp_to_millis(TimestampTz ts)
{
	if (TIMESTAMP_NOT_FINITE(ts))
		return TIMESTAMP_IS_NOBEGIN(ts) ? PG_INT64_MIN : PG_INT64_MAX;
	return ts / USECS_PER_MSEC - (ts % USECS_PER_MSEC < 0) + EPOCH_MILLIS;
}

int64
timestamp_to_millis_up(TimestampTz ts)
{
	return timestamp_to_millis(ts) + (!TIMESTAMP_NOT_FINITE(ts) && ts % USECS_PER_MSEC != 0);
}

/* A Kafka client can send times that timestamptz cannot hold. */
TimestampTz
timestamp_from_millis(int64 millis)
{
	if (millis < MIN_TIMESTAMP / USECS_PER_MSEC + EPOCH_MILLIS)
		return DT_NOBEGIN;
	if (millis >= END_TIMESTAMP / USECS_PER_MSEC + EPOCH_MILLIS)
		return DT_NOEND;
	return (millis - EPOCH_MILLIS) * USECS_PER_MSEC;
}
