/*
 * backlog.c
 *	  What a group has yet to do in one partition, found with little reading.
 *
 * A batch's header says how many records it has.  We decode a batch only where
 * it matters which records those are, as when the group has a filter or its lanes
 * stand at different offsets.
 *
 * Even that has limits, so that no backlog and no producer can make monitoring
 * slow.  Past them, every record of a batch counts as unread by every lane that
 * has not passed it, so the answers err towards raising an alert.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "group/lane_scan.h"
#include "read/offset_search.h"
#include "report/backlog.h"

/* These two are for each partition.  Past the first, we count offsets. */
#define MAX_HEADERS_READ	10000
#define MAX_RECORDS_DECODED 1000000

/* For each group we inflate this much, and so many times the stored size of what we decode. */
#define INFLATION_ALLOWANCE (16 * 1024 * 1024)
#define INFLATION_RATIO		32

/* The header's latest time stands for those of records that are at most this much older. */
#define TIME_SLACK_MS 1000

Backlog
backlog_begin(Reader *reader, PositionStore *store)
{
	return (Backlog){.reader = reader,
					 .store = store,
					 .lanes = palloc(sizeof(LaneBacklog) * store->group->lanes),
					 .nlanes = store->group->lanes,
					 .bytes_left = INFLATION_ALLOWANCE};
}

void
backlog_enter(Backlog *backlog, int partition)
{
	backlog->partition = partition;
	memset(backlog->lanes, 0, sizeof(LaneBacklog) * backlog->nlanes);
	backlog->committed = END_OF_LOG;
	backlog->done_below = 0;

	for (int lane = 0; lane < backlog->nlanes; lane++)
	{
		LanePosition *position = &backlog->lanes[lane].position;

		position_read(backlog->store, partition, lane, position);
		backlog->committed = Min(backlog->committed, position->next_offset);
		backlog->done_below = Max(backlog->done_below, position->next_offset);
		for (int i = 0; i < position->done.count; i++)
			backlog->done_below = Max(backlog->done_below, position->done.items[i].end);
	}
}

/* Whether the header alone says which offsets the reader's batch has. */
static bool
batch_has_every_offset(const Reader *reader)
{
	return reader->batch.count - 1 == reader->batch.last_offset_delta;
}

/* A repacked batch can have the records of many hours. */
static bool
batch_has_one_time(const Batch *batch)
{
	return (batch->attributes & BATCH_APPEND_TIME) != 0 ||
		   batch->base_timestamp >= batch->max_timestamp - TIME_SLACK_MS;
}

/* Whether the group wants every record from this offset on, so that keys do not matter. */
static bool
wants_all_from(const Backlog *backlog, int64 from)
{
	return from >= backlog->done_below && backlog->store->group->filter == NULL;
}

/* Starts decoding the reader's batch at an offset, unless that would pass a limit. */
static bool
try_decode(Backlog *backlog, int64 from)
{
	Reader *reader = backlog->reader;

	if (backlog->records_left <= 0 || backlog->bytes_left <= 0)
		return false;
	reader_load_records(reader, NULL);
	reader_decode_batch(reader);
	backlog->records_left -= reader->batch.count;
	backlog->bytes_left += (int64) reader->batch.records.len * INFLATION_RATIO -
						   (reader->decoder.end - reader->decoder.next);
	if (from > reader->base_offset)
		batch_decoder_skip_to(&reader->decoder, from);
	return true;
}

/* Returns the lane of the decoded batch's next record that is not done, or NULL at its end. */
static LaneBacklog *
next_unread(Backlog *backlog, Record *record)
{
	Reader *reader = backlog->reader;

	while (batch_decoder_next(&reader->decoder, record))
	{
		LaneBacklog *lane = &backlog->lanes[record_lane(record, backlog->nlanes)];

		if (lane_wants(&lane->position, backlog->nlanes, record))
			return lane;
	}
	if (reader->decoder.error != NULL)
		reader_corrupt(reader, reader->decoder.error);
	return NULL;
}

static void
note_if_first(UnreadRecord *first, int64 offset, int64 timestamp)
{
	if (!first->found)
		*first = (UnreadRecord){true, offset, timestamp};
}

/* Returns whether the header sufficed, or had to. */
static bool
count_batch(Backlog *backlog, int64 from)
{
	Reader *reader = backlog->reader;
	bool	header_is_exact = wants_all_from(backlog, from) &&
						   (from == reader->base_offset || batch_has_every_offset(reader)) &&
						   (backlog->oldest.found || batch_has_one_time(&reader->batch));
	Record record;

	if (!header_is_exact && try_decode(backlog, from))
	{
		for (; next_unread(backlog, &record) != NULL; backlog->unread++)
			note_if_first(&backlog->oldest, record.offset, record.timestamp);
		return false;
	}
	if (reader->batch.count > 0)
		note_if_first(&backlog->oldest, from, reader->batch.max_timestamp);
	backlog->unread += Min(reader->batch.count, reader->position - from);
	return true;
}

void
backlog_count(Backlog *backlog)
{
	Reader *reader = backlog->reader;
	int		headers = 0;
	int64	counted_to;

	backlog->unread = 0;
	backlog->oldest = (UnreadRecord){0};
	backlog->records_left = MAX_RECORDS_DECODED;

	reader_resume(reader, backlog->partition, backlog->committed, END_OF_LOG);
	while (headers < MAX_HEADERS_READ)
	{
		int64 from = reader->position;

		CHECK_FOR_INTERRUPTS();
		if (reader_next_batch(reader, true))
			headers += count_batch(backlog, Max(from, reader->base_offset));
		else if (TransactionIdIsValid(reader->blocker))
		{
			/* No consumer may pass an undecided row, but we only count what waits behind it. */
			reader_resume(reader, backlog->partition, reader->scan.row.last_offset + 1, END_OF_LOG);
			headers++;
		}
		else
			return;
	}
	counted_to = reader->position;
	backlog->unread += Max(end_offset(reader, backlog->partition) - counted_to, 0);
}

/* The least offset of the lanes whose first record is yet to be found, or END_OF_LOG. */
static int64
next_offset_to_search(const Backlog *backlog)
{
	int64 least = END_OF_LOG;

	for (int i = 0; i < backlog->nlanes; i++)
	{
		if (!backlog->lanes[i].first.found)
			least = Min(least, backlog->lanes[i].position.next_offset);
	}
	return least;
}

static void
search_batch(Backlog *backlog, int64 from)
{
	Reader *reader = backlog->reader;
	bool	header_is_exact = backlog->nlanes == 1 && wants_all_from(backlog, from) &&
						   batch_has_every_offset(reader) && batch_has_one_time(&reader->batch);
	LaneBacklog *lane;
	Record		 record;

	if (reader->batch.count == 0)
		return;
	if (!header_is_exact && try_decode(backlog, from))
	{
		while ((lane = next_unread(backlog, &record)) != NULL)
			note_if_first(&lane->first, record.offset, record.timestamp);
		return;
	}
	for (lane = backlog->lanes; lane < backlog->lanes + backlog->nlanes; lane++)
	{
		if (lane->position.next_offset < reader->position)
			note_if_first(&lane->first, Max(from, lane->position.next_offset),
						  reader->batch.max_timestamp);
	}
}

void
backlog_find_first_records(Backlog *backlog)
{
	Reader *reader = backlog->reader;
	int64	from;

	backlog->blocked = false;
	backlog->records_left = MAX_RECORDS_DECODED;

	reader_resume(reader, backlog->partition, backlog->committed, END_OF_LOG);
	while ((from = next_offset_to_search(backlog)) != END_OF_LOG)
	{
		CHECK_FOR_INTERRUPTS();
		if (from > reader->position)
			reader_resume(reader, backlog->partition, from, END_OF_LOG);
		from = reader->position;
		if (!reader_next_batch(reader, true))
		{
			backlog->blocked = TransactionIdIsValid(reader->blocker);
			return;
		}
		search_batch(backlog, Max(from, reader->base_offset));
	}
}
