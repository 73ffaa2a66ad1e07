/*
 * stored_search.c
 *	  Finding a key's records in a topic's segments, whether or not a reader gets them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "read/stored_search.h"
#include "store/key_index.h"

typedef struct Search
{
	Reader			   *reader;
	Bytes				key;
	uint32				hash;
	StoredRecordVisitor visit;
	void			   *context;
} Search;

static void
search_batch(const Search *search, int64 from, int64 end)
{
	Reader	   *reader = search->reader;
	const char *problem = segment_scan_header(&reader->scan, &reader->batch);
	Record		record;

	if (problem != NULL)
		reader_corrupt(reader, problem);
	reader->base_offset = reader->scan.row.last_offset - reader->batch.last_offset_delta;
	reader_load_records(reader, NULL);
	reader_begin_batch(reader, from);
	while (reader_next_in_batch(reader, &record) && record.offset < end)
	{
		if (bytes_is_null(search->key) || bytes_equal(record.key, search->key))
			search->visit(reader->partition, &record, search->context);
	}
}

/* Beyond the segment's end are only the leftovers of a partition that has moved away. */
static void
search_range(const Search *search, int segment, KeyRange range)
{
	Reader		*reader = search->reader;
	SegmentScan *scan = &reader->scan;
	int64		 reached = range.from;

	range.end = Min(range.end, layout_segment_end(reader->layout, segment, range.partition));
	reader->partition = range.partition;
	segment_scan_seek(scan, range.partition, range.from, ForwardScanDirection);
	while (reached < range.end && segment_scan_next(scan))
	{
		MemoryContext caller;

		if (TransactionIdIsCurrentTransactionId(scan->xmin))
			scan->state = ROW_COMMITTED;
		if (scan->state != ROW_COMMITTED)
			continue;
		caller = MemoryContextSwitchTo(reader->batch_context);
		search_batch(search, range.from, range.end);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(reader->batch_context);
		reached = scan->row.last_offset + 1;
	}
}

/* The last row's summary covers all before it. */
static bool
may_have_key(const Search *search, const Segment *segment, int partition)
{
	SegmentScan *scan = &search->reader->scan;

	if (bytes_is_null(search->key) ||
		search->hash % (uint32) segment->partitions == (uint32) partition)
		return true;
	segment_scan_seek(scan, partition, END_OF_LOG, BackwardScanDirection);
	return segment_scan_next(scan) && scan->row.summary.strays;
}

static void
search_segment(const Search *search, int index, KeyRanges *ranges)
{
	const Segment *segment = &search->reader->layout->segments[index];
	SegmentScan	  *scan = reader_use_segment(search->reader, index);

	/* This shows the batches of Kafka's transactions as they are stored. */
	scan->segment_id = 0;

	ranges->count = 0;
	if (segment->keys_indexed && !bytes_is_null(search->key) &&
		key_index_find(scan, search->hash, key_ranges_in_work_mem(), ranges))
	{
		key_ranges_sort(ranges);
		for (int i = 0; i < ranges->count; i++)
			search_range(search, index, ranges->items[i]);
	}
	else
	{
		for (int p = 0; p < segment->partitions; p++)
		{
			CHECK_FOR_INTERRUPTS();
			if (may_have_key(search, segment, p))
				search_range(search, index, (KeyRange){p, 0, END_OF_LOG});
		}
	}
	reader_close_segment(search->reader);
}

void
stored_search(Reader *reader, Bytes key, StoredRecordVisitor visit, void *context)
{
	Search	  search = {.reader = reader, .key = key, .visit = visit, .context = context};
	KeyRanges ranges = {0};

	if (!bytes_is_null(key))
		search.hash =
			partitioner_hash((Partitioner) reader->topic->config.partitioner, key.data, key.len);
	reader_resume(reader, 0, 0, 0);
	for (int i = 0; i < reader->layout->nsegments; i++)
		search_segment(&search, i, &ranges);
}
