/*
 * offset_search.c
 *	  Finding places in a partition without reading all of it.
 */
#include "postgres.h"

#include "common/int.h"

#include "read/offset_search.h"
#include "util/millis.h"

/* Puts reader->scan on the partition's last row in the segment. */
static bool
find_last_row(Reader *reader, int segment, int partition)
{
	SegmentScan *scan =
		reader_scan_segment(reader, segment, partition, 0, END_OF_LOG, BackwardScanDirection);

	return scan != NULL && segment_scan_next(scan);
}

int64
end_offset(Reader *reader, int partition)
{
	const Layout *layout = reader->layout;

	if (!reader_begin_search(reader, partition))
		return 0;
	for (int i = layout->nsegments - 1; i >= 0; i--)
	{
		if (find_last_row(reader, i, partition))
			return Max(reader->scan.row.last_offset + 1, layout->start_offsets[partition]);
	}
	return layout->start_offsets[partition];
}

bool
segment_summary(Reader *reader, int segment, int partition, RunningSummary *summary)
{
	if (!reader_begin_search(reader, partition) || !find_last_row(reader, segment, partition))
		return false;
	*summary = reader->scan.row.summary;
	return true;
}

/*
 * A search along the offsets for the first row whose running maximum reaches a
 * time.  Rows that end below "low" fall short, and those from "high" on do not.
 */
typedef struct TimeSearch
{
	SegmentScan *scan;
	int			 partition;
	int64		 timestamp;
	int64		 low;
	int64		 high;
	double		 low_time; /* the running maximum at each end */
	double		 high_time;
	int64		 row_width; /* in offsets, as last seen */
} TimeSearch;

#define ROWS_PER_PROBE 4

/*
 * A B-tree scan tests all of a page's entries before it returns the first, so
 * we try a range of a few rows before the whole rest.
 */
static bool
start_probe(TimeSearch *search, int64 from)
{
	int64 last = from + Min(search->high - 1 - from, search->row_width * ROWS_PER_PROBE);

	segment_scan_range(search->scan, search->partition, from, last, ForwardScanDirection);
	if (segment_scan_next(search->scan))
		return true;
	segment_scan_range(search->scan, search->partition, from, search->high - 1,
					   ForwardScanDirection);
	return segment_scan_next(search->scan);
}

static void
probe(TimeSearch *search, int64 from)
{
	const SegmentRow *row = &search->scan->row;

	Assert(search->low <= from && from < search->high);
	if (!start_probe(search, from))
	{
		search->high = from;
		return;
	}
	for (int i = 0; i < ROWS_PER_PROBE && (i == 0 || segment_scan_next(search->scan)); i++)
	{
		if (row->summary.max_timestamp >= search->timestamp)
		{
			search->high = from;
			search->high_time = (double) row->summary.max_timestamp;
			return;
		}
		if (from == search->low)
			search->row_width = Min(row->last_offset + 1 - from, PG_INT32_MAX);
		from = search->low = row->last_offset + 1;
		search->low_time = (double) row->summary.max_timestamp;
	}
}

/* Where the time would be at a steady rate.  We aim a little low, as a probe reads forward. */
static int64
interpolate(const TimeSearch *search)
{
	int64  span = search->high - search->low;
	double share = ((double) search->timestamp - search->low_time) /
				   (search->high_time - search->low_time + 1);
	int64 distance = (int64) (Max(Min(share, 1), 0) * (double) (span - 1));

	return search->low + Max(Min(distance, span - 1) - search->row_width * ROWS_PER_PROBE / 2, 0);
}

/*
 * One past the last row in [low, high) whose running maximum is below the
 * time.  That maximum only rises, so the offset index serves the search.
 * Every third step halves the range, in case the rate is far from steady.
 */
static int64
skip_earlier_rows(SegmentScan *scan, int partition, int64 low, int64 high, int64 high_time,
				  int64 timestamp)
{
	TimeSearch search = {scan, partition, timestamp, low, high, 0, (double) high_time, 256};

	for (int step = 0; search.low < search.high; step++)
	{
		if (step == 0)
			probe(&search, search.low);
		else if (step % 3 == 0)
			probe(&search, search.low + (search.high - search.low) / 2);
		else
			probe(&search, interpolate(&search));
	}
	return search.low;
}

bool
segment_time_range(Reader *reader, int segment, int partition, int64 min_timestamp,
				   int64 max_timestamp, int64 *from, int64 *end)
{
	const Segment *stored = &reader->layout->segments[segment];
	RunningSummary summary;
	int64		   rows_end;
	int64		   latest_needed;

	if (stored->max_timestamp < min_timestamp ||
		!segment_summary(reader, segment, partition, &summary) ||
		summary.max_timestamp < min_timestamp)
		return false;

	rows_end = reader->scan.row.last_offset + 1;
	*from = Max(*from, stored->start_offsets[partition]);
	*end = Min(*end, rows_end);
	if (min_timestamp != PG_INT64_MIN)
		*from = skip_earlier_rows(&reader->scan, partition, *from, rows_end, summary.max_timestamp,
								  min_timestamp);

	/* Once the running maximum is past the range by more than any lateness, no record can match. */
	if (summary.lateness != UNBOUNDED_LATENESS &&
		!pg_add_s64_overflow(max_timestamp, summary.lateness, &latest_needed) &&
		latest_needed < summary.max_timestamp)
	{
		int64 past = skip_earlier_rows(&reader->scan, partition, *from, rows_end,
									   summary.max_timestamp, latest_needed + 1);

		*end = Min(*end, past);
	}
	return *from < *end;
}

static bool
first_at_or_after(Reader *reader, int64 timestamp, Record *record)
{
	int64 from = reader->position;

	while (reader_next_batch(reader, false))
	{
		if (reader->batch.max_timestamp < timestamp)
			continue;
		reader_begin_batch(reader, from);
		while (reader_next_in_batch(reader, record))
		{
			if (record->timestamp >= timestamp)
				return true;
		}
	}
	return false;
}

bool
find_by_time(Reader *reader, int partition, int64 timestamp, Record *record)
{
	for (int i = 0; i < reader->layout->nsegments; i++)
	{
		int64 from = 0;
		int64 end = END_OF_LOG;

		if (!segment_time_range(reader, i, partition, timestamp, PG_INT64_MAX, &from, &end))
			continue;
		reader_seek(reader, partition, from, end);
		if (first_at_or_after(reader, timestamp, record))
			return true;
		if (TransactionIdIsValid(reader->blocker))
			break;
	}
	return false;
}

/* Rounding down finds a record by the very time that it was produced with. */
int64
offset_for_time(Reader *reader, int partition, TimestampTz ts)
{
	Record record;

	if (find_by_time(reader, partition, timestamp_to_millis(ts), &record))
		return record.offset;
	return high_watermark(reader, partition);
}
