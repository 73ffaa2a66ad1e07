/*
 * watermark.c
 *	  Finding a partition's high watermark.
 */
#include "postgres.h"

#include "access/xact.h"

#include "read/watermark.h"

/*
 * A writer counts its own rows too.  Its saved watermark is only used by those
 * who see its row committed, and they see these rows committed as well, unless
 * they belong to a Kafka transaction.
 */
static bool
counts_as_committed(Reader *reader, bool for_writer)
{
	SegmentScan *scan = &reader->scan;

	if (for_writer)
		return scan->state == ROW_COMMITTED || (TransactionIdIsCurrentTransactionId(scan->xmin) &&
												!stored_is_transactional(segment_scan_bytes(scan)));
	if (scan->state != ROW_COMMITTED)
		return false;
	reader_await_durable(reader, scan->xmin);
	return true;
}

/* A saved watermark holds once its inserter has committed, whatever Kafka's transaction does. */
static bool
has_usable_watermark(Reader *reader, bool for_writer)
{
	SegmentScan *scan = &reader->scan;

	if (scan->row.saved_watermark == NO_WATERMARK)
		return false;
	if (scan->fate != BATCH_OPEN)
		return counts_as_committed(reader, for_writer);
	if (!for_writer)
		reader_await_durable(reader, scan->xmin);
	return true;
}

static int64
last_saved_watermark(Reader *reader, int partition, int64 lowest, int64 below, bool for_writer)
{
	int64 start = reader->layout->start_offsets[partition];

	for (int i = layout_find_segment(reader->layout, partition, below); i >= 0; i--)
	{
		SegmentScan *scan = reader_scan_segment(reader, i, partition, Max(start, lowest), below - 1,
												BackwardScanDirection);

		while (scan != NULL && segment_scan_next(scan))
		{
			if (has_usable_watermark(reader, for_writer))
				return Max(scan->row.saved_watermark, start);
		}
		if (reader->layout->segments[i].start_offsets[partition] <= lowest)
			break;
	}
	return NO_WATERMARK;
}

/*
 * Goes back to a saved watermark, then forward to the first undecided row.  The
 * result is one past the last committed row, and not where the undecided row
 * begins: if that aborts, and the row before it has, lower offsets come again.
 */
static int64
find_watermark(Reader *reader, int partition, int64 below, int64 guess, bool for_writer)
{
	const Layout *layout = reader->layout;
	int64		  watermark = NO_WATERMARK;
	int			  last;

	if (!reader_begin_search(reader, partition))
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
			reader_scan_segment(reader, i, partition, watermark, below - 1, ForwardScanDirection);

		while (scan != NULL && segment_scan_next(scan))
		{
			if (!counts_as_committed(reader, for_writer))
			{
				reader->blocker = scan->xmin;
				return watermark;
			}

			/* A damaged row is for those who read it to report.  It must not stop producers. */
			watermark = Max(watermark, scan->row.last_offset + 1);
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
