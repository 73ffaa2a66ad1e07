/*
 * offset_search.c
 *	  Finding places in a partition without reading all of it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/int.h"

#include "read/offset_search.h"
#include "util/millis.h"

/* Ends the reader's range.  False if the snapshot predates the partition. */
static bool
take_reader(Reader *reader, int partition)
{
	bool exists;

	reader_resume(reader, partition, 0, 0);
	exists = !reader->finished;
	reader->finished = true;
	return exists;
}

/* NULL if the segment has nothing of the partition that is still retained. */
static SegmentScan *
scan_segment(Reader *reader, int segment, int partition, int64 lowest, int64 highest,
			 ScanDirection direction)
{
	const Layout *layout = reader->layout;
	int64		  start = layout->segments[segment].start_offsets[partition];
	SegmentScan	 *scan;

	if (layout_segment_end(layout, segment, partition) <=
		Max(start, layout->start_offsets[partition]))
		return NULL;
	scan = reader_use_segment(reader, segment);
	if (scan != NULL)
		segment_scan_range(scan, partition, lowest, highest, direction);
	return scan;
}

/* A writer counts its own rows: whoever trusts its saved watermark sees them committed. */
static bool
is_settled(Reader *reader, bool for_writer)
{
	SegmentScan *scan = &reader->scan;

	if (for_writer)
		return scan->state == ROW_COMMITTED || TransactionIdIsCurrentTransactionId(scan->xmin);
	if (scan->state != ROW_COMMITTED)
		return false;
	reader_await_durable(reader, scan->xmin);
	return true;
}

static int64
last_saved_watermark(Reader *reader, int partition, int64 lowest, int64 below, bool for_writer)
{
	int64 start = reader->layout->start_offsets[partition];

	for (int i = layout_find_segment(reader->layout, partition, below); i >= 0; i--)
	{
		SegmentScan *scan = scan_segment(reader, i, partition, Max(start, lowest), below - 1,
										 BackwardScanDirection);

		while (scan != NULL && segment_scan_next(scan))
		{
			if (scan->row.saved_watermark != NO_WATERMARK && is_settled(reader, for_writer))
				return Max(scan->row.saved_watermark, start);
		}
		if (reader->layout->segments[i].start_offsets[partition] <= lowest)
			break;
	}
	return NO_WATERMARK;
}

/*
 * Back to a known watermark, then forward.  The first undecided row's offset
 * would not do: if it and the row before it abort, lower offsets come again.
 */
static int64
find_watermark(Reader *reader, int partition, int64 below, int64 guess, bool for_writer)
{
	const Layout *layout = reader->layout;
	int64		  watermark = NO_WATERMARK;
	int			  last;

	if (!take_reader(reader, partition))
		return 0;
	if (guess >= 0)
		watermark = last_saved_watermark(reader, partition, guess, guess + 1, for_writer);
	if (watermark == NO_WATERMARK)
		watermark = last_saved_watermark(reader, partition, 0, below, for_writer);
	if (watermark == NO_WATERMARK)
		watermark = layout->start_offsets[partition];
	last = layout_find_segment(layout, partition, below);
	for (int i = layout_find_segment(layout, partition, watermark); i <= last; i++)
	{
		SegmentScan *scan =
			scan_segment(reader, i, partition, watermark, below - 1, ForwardScanDirection);

		while (scan != NULL && segment_scan_next(scan))
		{
			if (!is_settled(reader, for_writer))
			{
				reader->blocker = scan->xmin;
				return watermark;
			}
			watermark = scan->row.last_offset + 1;
		}
	}
	return watermark;
}

int64
high_watermark(Reader *reader, int partition)
{
	return find_watermark(reader, partition, END_OF_LOG, -1, false);
}

int64
high_watermark_below(Reader *reader, int partition, int64 below)
{
	return find_watermark(reader, partition, below, -1, false);
}

int64
watermark_for_writer(Reader *reader, int partition, int64 guess)
{
	int64 watermark;

	/* A commit must not queue behind, say, VACUUM FULL of a sealed segment. */
	reader->impatient = true;
	watermark = find_watermark(reader, partition, END_OF_LOG, guess, true);
	return reader->gave_up ? NO_WATERMARK : watermark;
}

/* Puts reader->scan on the partition's last row in the segment. */
static bool
find_last_row(Reader *reader, int segment, int partition)
{
	SegmentScan *scan =
		scan_segment(reader, segment, partition, 0, END_OF_LOG, BackwardScanDirection);

	return scan != NULL && segment_scan_next(scan);
}

int64
end_offset(Reader *reader, int partition)
{
	const Layout *layout = reader->layout;

	if (!take_reader(reader, partition))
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
	if (!take_reader(reader, partition) || !find_last_row(reader, segment, partition))
		return false;
	*summary = reader->scan.row.summary;
	return true;
}

/* The rows that end below "low" are earlier than the time; those from "high" on are not. */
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

/* A B-tree tests a whole page's entries at once, unless the range ends sooner. */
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

/* Where the time would be at a steady rate, less a little, as probes go forward. */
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

	/* Once the running maximum is further ahead than any record is late, we are past. */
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
		reader_decode_batch(reader);
		while (batch_decoder_next(&reader->decoder, record))
		{
			if (record->offset >= from && record->timestamp >= timestamp)
				return true;
		}
		if (reader->decoder.error != NULL)
			reader_corrupt(reader, reader->decoder.error);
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

int64
count_records(Reader *reader, int partition, int64 from, int max_batches)
{
	int64  count = 0;
	int64  position;
	Record record;

	/* The first batch may be partly behind us. */
	reader_seek(reader, partition, from, END_OF_LOG);
	while (reader_next(reader, &record))
	{
		count++;
		if (reader->decoder.remaining == 0)
			break;
	}
	if (count == 0)
		return 0;

	for (int i = 0; i < max_batches; i++)
	{
		if (!reader_next_batch(reader, true))
			return count;
		count += reader->batch.count;
	}
	position = reader->position;
	return count + high_watermark(reader, partition) - position;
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
