/*
 * write_times.c
 *	  When a record was written, whatever timestamp its producer gave it.
 *
 * A segment stores only the producer's timestamp, which can be any time at all.
 * So we divide a topic's history into spans: ranges of offsets, each with the
 * times of its first and last write.  Writers keep those two times for the open
 * span in the topic's schedule, and a minute after the first, maintenance stores
 * the span with the partitions' end offsets.  Old spans are merged, so a topic
 * has about a hundred at most.
 *
 * A timestamp that lies within its record's span is believed, which makes the
 * answer exact for records that were stamped as they were written.  Any other
 * record is placed within its span by its offset.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "maintenance/segment_state.h"
#include "maintenance/write_times.h"
#include "meta/catalog_scan.h"
#include "read/offset_search.h"
#include "store/maintenance_request.h"
#include "store/tail.h"
#include "util/millis.h"

/* A record is stamped a little before it is written, and perhaps by another machine's clock. */
#define CLOCK_SLACK USECS_PER_SEC

/* Two spans are merged once they are this many times as old as they are long together. */
#define MERGE_AGE_RATIO 4

enum
{
	SPAN_TOPIC_ID,
	SPAN_NUMBER,
	SPAN_FIRST_WRITE,
	SPAN_LAST_WRITE,
	SPAN_COMPLETE,
	SPAN_END_OFFSETS
};

static const CatalogColumn span_columns[] = {
	[SPAN_TOPIC_ID] = {"topic_id", INT4OID},
	[SPAN_NUMBER] = {"number", INT8OID},
	[SPAN_FIRST_WRITE] = {"first_write", TIMESTAMPTZOID},
	[SPAN_LAST_WRITE] = {"last_write", TIMESTAMPTZOID},
	[SPAN_COMPLETE] = {"complete", BOOLOID},
	[SPAN_END_OFFSETS] = {"end_offsets", INT8ARRAYOID},
};

static CatalogTable span_table = CATALOG_TABLE("write_span", span_columns);

typedef struct WriteSpan
{
	int64		number;
	TimestampTz first_write;
	TimestampTz last_write;

	/* False if it may begin with writes that nobody timed, as those before a restart. */
	bool complete;

	/* The offsets are unpacked on first use, as most questions concern the last spans. */
	Datum  stored_offsets;
	int64 *end_offsets;
} WriteSpan;

struct WriteTimes
{
	Reader	   *reader;
	List	   *stored;		/* of WriteSpan, oldest first */
	WriteSpan	open;		/* the records after those */
	TimestampTz written_at; /* 0 if there has been no write since the server started */
};

static WriteSpan
open_span_of(const TopicSchedule *schedule)
{
	TimestampTz now = GetCurrentTimestamp();

	/* This is so on a standby, and for a moment while maintenance stores the span. */
	if (schedule->span_first_write == 0)
		return (WriteSpan){.first_write = now, .last_write = now};
	return (WriteSpan){.first_write = schedule->span_first_write,
					   .last_write = Max(schedule->written_at, schedule->span_first_write),
					   .complete = schedule->span_complete};
}

static int
compare_numbers(const ListCell *a, const ListCell *b)
{
	int64 left = ((const WriteSpan *) lfirst(a))->number;
	int64 right = ((const WriteSpan *) lfirst(b))->number;

	return (left > right) - (left < right);
}

WriteTimes *
write_times_load(Reader *reader)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->context);
	WriteTimes	 *times = palloc0(sizeof(WriteTimes));
	TopicSchedule schedule;
	Snapshot	  snapshot;
	Datum		  topic_id = Int32GetDatum(reader->topic->id);
	CatalogScan	  scan;

	/* In this order, a span that is stored meanwhile is seen in at least one place. */
	schedule_read_topic((TopicRef){reader->topic->id, reader->topic->relid}, &schedule);
	snapshot = register_latest_snapshot();

	times->reader = reader;
	times->open = open_span_of(&schedule);
	times->written_at = schedule.written_at;
	catalog_scan_begin(&scan, &span_table, "write_span_pkey", snapshot, SPAN_TOPIC_ID, 1,
					   &topic_id);
	while (catalog_scan_next(&scan))
	{
		WriteSpan *span = palloc0(sizeof(WriteSpan));

		span->number = DatumGetInt64(scan.values[SPAN_NUMBER]);
		span->first_write = DatumGetTimestampTz(scan.values[SPAN_FIRST_WRITE]);
		span->last_write = DatumGetTimestampTz(scan.values[SPAN_LAST_WRITE]);
		span->complete = DatumGetBool(scan.values[SPAN_COMPLETE]);
		span->stored_offsets = datumCopy(scan.values[SPAN_END_OFFSETS], false, -1);
		times->stored = lappend(times->stored, span);
	}
	catalog_scan_end(&scan);
	UnregisterSnapshot(snapshot);
	list_sort(times->stored, compare_numbers);
	MemoryContextSwitchTo(caller);
	return times;
}

/* Where a stored span ends.  The one before the first ends at 0. */
static int64
span_end(WriteTimes *times, int index, int partition)
{
	WriteSpan *span;

	if (index < 0)
		return 0;
	span = list_nth(times->stored, index);
	if (span->end_offsets == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(times->reader->context);

		span->end_offsets = int64_array_values(span->stored_offsets, times->reader->layout->width);
		MemoryContextSwitchTo(caller);
	}
	return span->end_offsets[partition];
}

TimestampTz
write_time(WriteTimes *times, int partition, int64 offset, int64 timestamp)
{
	const Layout  *layout = times->reader->layout;
	const Segment *segment = &layout->segments[layout_find_segment(layout, partition, offset)];
	TimestampTz	   stamped = timestamp_from_millis(timestamp);
	TimestampTz	   now = GetCurrentTimestamp();
	int			   index = list_length(times->stored);
	WriteSpan	  *span = &times->open;
	TimestampTz	   first;
	TimestampTz	   last;
	TimestampTz	   earliest;
	int64		   from;
	int64		   end;

	Assert(partition < layout->width);

	/* An aborted row's offset is used again, so the newest span that ends below it decides. */
	while (index > 0 && offset < span_end(times, index - 1, partition))
		span = list_nth(times->stored, --index);

	/* The segment's lifetime is all that we know of records older than the first span. */
	last = Min(Min(span->last_write, now), segment->sealed_at != 0 ? segment->sealed_at : now);
	first = Min(Max(span->first_write, segment->created_at), last);
	earliest = span->complete ? first : segment->created_at;
	if (!span->complete && index > 0)
		earliest = Max(earliest, ((WriteSpan *) list_nth(times->stored, index - 1))->last_write);
	if (stamped >= earliest - CLOCK_SLACK && stamped <= last + CLOCK_SLACK)
		return Min(stamped, now);

	from = Max(span_end(times, index - 1, partition), segment->start_offsets[partition]);
	end = span != &times->open ? span_end(times, index, partition)
							   : tail_upper_bound(times->reader->topic, partition);
	if (offset <= from || end <= offset)
		return first;
	return first +
		   (int64) ((double) (last - first) * (double) (offset - from) / (double) (end - 1 - from));
}

TimestampTz
last_write_time(WriteTimes *times)
{
	if (times->written_at != 0 || times->stored == NIL)
		return Min(times->written_at, GetCurrentTimestamp());
	return ((WriteSpan *) llast(times->stored))->last_write;
}

static void
merge_old_spans(const WriteTimes *times)
{
	SqlArg		topic_id = INT4_ARG(times->reader->topic->id);
	TimestampTz now = GetCurrentTimestamp();

	for (int i = 1; i < list_length(times->stored); i++)
	{
		const WriteSpan *older = list_nth(times->stored, i - 1);
		WriteSpan		*newer = list_nth(times->stored, i);

		if (newer->last_write - older->first_write > (now - newer->last_write) / MERGE_AGE_RATIO)
			continue;
		newer->first_write = older->first_write;
		newer->complete = older->complete;
		catalog_execute("UPDATE topics_data.write_span SET first_write = $3, complete = $4"
						" WHERE topic_id = $1 AND number = $2",
						topic_id, INT8_ARG(newer->number), TIME_ARG(newer->first_write),
						BOOL_ARG(newer->complete));
		catalog_execute("DELETE FROM topics_data.write_span WHERE topic_id = $1 AND number = $2",
						topic_id, INT8_ARG(older->number));

		/* This has the worker vacuum the catalog before long. */
		maintenance_note_version();
	}
}

typedef struct ClosingSpan
{
	WriteSpan span;
	bool	  has_undecided_rows;
} ClosingSpan;

static void
store_span(Task *task, void *arg)
{
	ClosingSpan *closing = arg;
	Snapshot	 snapshot = register_latest_snapshot();
	Reader		*reader = reader_open(task->topic, snapshot);
	WriteTimes	*times = write_times_load(reader);
	int			 newest = list_length(times->stored) - 1;
	int			 width = reader->layout->width;
	int64		*offsets = palloc(sizeof(int64) * width);
	bool		 moved = false;

	for (int p = 0; p < width; p++)
	{
		CHECK_FOR_INTERRUPTS();
		offsets[p] = high_watermark(reader, p);
		if (TransactionIdIsValid(reader->blocker))
		{
			closing->has_undecided_rows = true;
			offsets[p] = end_offset(reader, p);
		}
		moved |= offsets[p] != span_end(times, newest, p);
	}
	if (moved)
	{
		int64 number = newest < 0 ? 0 : ((WriteSpan *) llast(times->stored))->number + 1;

		catalog_execute("INSERT INTO topics_data.write_span"
						" (topic_id, number, first_write, last_write, complete, end_offsets)"
						" VALUES ($1, $2, $3, $4, $5, $6)",
						INT4_ARG(task->topic_id), INT8_ARG(number),
						TIME_ARG(closing->span.first_write), TIME_ARG(closing->span.last_write),
						BOOL_ARG(closing->span.complete), INT8S_ARG(offsets, width));
		merge_old_spans(times);
	}
	reader_close(reader);
	UnregisterSnapshot(snapshot);
}

void
write_span_store_if_due(Task *task)
{
	TopicRef	  topic = {task->topic_id, task->relid};
	TimestampTz	  now = GetCurrentTimestamp();
	TopicSchedule before;
	ClosingSpan	  closing;

	/*
	 * We close the span before we read the offsets.  A writer notes its write
	 * after inserting the row, so a row beyond our offsets opens the next span.
	 */
	if (!schedule_close_span(topic, task->forced, now, &before))
		return;
	closing = (ClosingSpan){open_span_of(&before)};
	if (!before.loaded || !task_run(task, store_span, &closing))
	{
		schedule_end_span(topic, before.span_complete, before.span_first_write, now);
		return;
	}

	/* Undecided rows may yet abort, and then another span must take our offsets back. */
	schedule_end_span(topic, true, closing.has_undecided_rows ? now : 0, now);
}
