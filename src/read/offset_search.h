/*
 * offset_search.h
 *	  Finding places in a partition without reading all of it.
 *
 * Each of these answers for the reader's snapshot, and ends its current range.
 */
#ifndef TOPICS_OFFSET_SEARCH_H
#define TOPICS_OFFSET_SEARCH_H

#include "read/reader.h"
#include "read/watermark.h"

/* One past the last row that has not aborted. */
extern int64 end_offset(Reader *reader, int partition);

/* Finds the first readable record at or after the time.  Only its offset and time are valid. */
extern bool find_by_time(Reader *reader, int partition, int64 timestamp, Record *record);

/* That record's offset, or the high watermark if there is none. */
extern int64 offset_for_time(Reader *reader, int partition, TimestampTz ts);

/* What holds for all of a partition's rows in a segment; false if it has none. */
extern bool segment_summary(Reader *reader, int segment, int partition, RunningSummary *summary);

/*
 * Narrows [*from, *end) to the offsets in the segment that can hold a record
 * with min_timestamp <= timestamp <= max_timestamp.  Returns false if none can.
 */
extern bool segment_time_range(Reader *reader, int segment, int partition, int64 min_timestamp,
							   int64 max_timestamp, int64 *from, int64 *end);

#endif
