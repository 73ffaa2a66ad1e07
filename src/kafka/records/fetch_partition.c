/*
 * fetch_partition.c
 *	  Reading one partition's batches into a Fetch's response.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "kafka/records/fetch_batch.h"
#include "kafka/records/fetch_history.h"
#include "kafka/records/fetch_partition.h"
#include "kafka/records/topic_access.h"
#include "read/offset_search.h"
#include "store/tail.h"

#define KNOWN_ENDS 32768
#define RECENT_MS  50

/* High watermarks that we have seen, which spare an idle partition any look-up. */
static struct KnownEnd
{
	Oid	   relid;
	int	   partition;
	int64  high_watermark;
	Millis seen_at;
} known_ends[KNOWN_ENDS];

/*
 * If our own limit left a partition out, the next Fetch begins with it.  If the
 * client's limit did, the order is the client's business, as with Kafka, unless
 * it has a session and so gives no order.
 */
static void
note_left_out(Fetch *fetch, int partition)
{
	const FetchRequest *body = fetch->request->body;

	if (fetch->max_bytes < body->max_bytes || body->session_epoch >= 0)
		history_note_left_out(&fetch->request->connection->fetches, fetch->in, partition);
}

/* How far a partition has been read. */
typedef struct Reach
{
	int64 read_to;
	int64 sent_to; /* lower if the last batches were empty */
	bool  full;	   /* a byte limit left records out */
} Reach;

/*
 * Appends batches to the response.  Returns false if the request must pause or
 * wait for room.  An aborted or compacted batch is passed over, as the next
 * record takes the client past it.
 */
static bool
append_batches(Fetch *fetch, Reader *reader, int64 limit, Reach *reach, FetchedPartition *out)
{
	StringInfo records = fetch->records.buffer;
	int64	   from = reach->read_to;
	int		   start = records->len;

	while (!reach->full && reader_next_batch(reader, true))
	{
		int	 before = records->len;
		int	 size = reader->batch.records.len;
		bool is_first = bytes_found(fetch) == 0;

		/* The response's first batch goes whatever its size, or the client would be stuck. */
		if ((reach->full = !is_first && before + KAFKA_BATCH_HEADER_SIZE + size > limit))
			break;
		if (fetch->request->cramped && is_first && size > CRAMPED_BYTES)
			fetch->request->needs_room = true;
		if (fetch->request->needs_room)
			return false;
		if (reach->read_to > from && fetch->may_stop && request_must_pause(fetch->request))
		{
			fetch->stopped_at = reach->read_to;
			fetch->sent_to = reach->sent_to;
			return false;
		}
		if (reader->batch.count > 0)
		{
			append_batch(&fetch->records, fetch->request, reader);
			if (records->len == start)
				out->error = KAFKA_UNSUPPORTED_COMPRESSION_TYPE;
			if ((reach->full = records->len == before || (!is_first && records->len > limit)))
			{
				patchwork_truncate(&fetch->records, before);
				break;
			}
			reach->sent_to = reader->position;
		}
		reach->read_to = reader->position;
	}
	return true;
}

/*
 * Finding the high watermark costs more than reading a few batches.  We know it
 * already if we read to the end, or if nothing has been written since we last
 * saw it.
 */
static int64
find_end(Fetch *fetch, Reader *reader, int64 known_end, const FetchPartition *in, Reach reach)
{
	bool  blocked = !reach.full && TransactionIdIsValid(reader->blocker);
	int64 end;

	fetch->count->blocked |= blocked;
	if (!reach.full && (reach.read_to > in->offset || (reach.read_to == known_end && blocked)))
		return reach.read_to;
	if (reach.full && in->offset <= known_end && !tail_reaches(reader->topic, in->index, known_end))
		return known_end;
	end = high_watermark(reader, in->index);
	fetch->count->blocked |= TransactionIdIsValid(reader->blocker);
	return end;
}

/*
 * Appends a partition's batches to the response, and returns its high
 * watermark.  "known_end" is a high watermark that we saw earlier, or -1.
 */
static int64
read_batches(Fetch *fetch, Reader *reader, int64 known_end, const FetchPartition *in,
			 FetchedPartition *out)
{
	StringInfo records = fetch->records.buffer;
	int		   start = records->len;
	int64	   limit = Min((int64) start + in->max_bytes, fetch->max_bytes);
	int64	   end;
	Reach	   reach = {in->offset, is_resumed(fetch, out) ? fetch->sent_to : in->offset};

	reach.full =
		fetch->exhausted || (bytes_found(fetch) > 0 && start + KAFKA_BATCH_HEADER_SIZE > limit);
	if (in->offset <= known_end || is_resumed(fetch, out))
		reader_resume(reader, in->index, in->offset, END_OF_LOG);
	else
		reader_seek(reader, in->index, in->offset, END_OF_LOG);
	if (!append_batches(fetch, reader, limit, &reach, out))
		return known_end;
	if (reach.full && records->len == start && !is_resumed(fetch, out) && out->error == KAFKA_OK &&
		limit == fetch->max_bytes)
		note_left_out(fetch, in->index);
	fetch->full |= reach.full;
	fetch->exhausted |= reach.full && limit == fetch->max_bytes && records->len > limit / 2;

	end = find_end(fetch, reader, known_end, in, reach);
	if (in->offset > end && in->offset > end_offset(reader, in->index))
		out->error = KAFKA_OFFSET_OUT_OF_RANGE;
	else if (!reach.full && reach.sent_to < end && records->len <= Max(fetch->max_bytes, 0))
	{
		int before = records->len;

		append_gap(records, fetch->request, reach.sent_to, end,
				   leader_epoch(reader->topic, in->index));
		fetch->gap_bytes += records->len - before;
	}
	return end;
}

/*
 * If our own limit leaves a partition out, the client learns only that there is
 * more, and a recent high watermark says that too.  Finding each anew would take
 * longer than reading the records that do fit.
 */
static bool
can_pass_over(const Fetch *fetch, const struct KnownEnd *known, const FetchPartition *in,
			  const FetchedPartition *out)
{
	return fetch->exhausted && !is_resumed(fetch, out) &&
		   fetch->max_bytes < ((const FetchRequest *) fetch->request->body)->max_bytes &&
		   in->offset < known->high_watermark && clock_now() < known->seen_at + RECENT_MS;
}

void
fetch_partition(Fetch *fetch, const Topic *topic, Reader **reader, const FetchPartition *in,
				FetchedPartition *out)
{
	struct KnownEnd *known = &known_ends[(topic->relid * 257 + in->index) % KNOWN_ENDS];
	int				 start = fetch->records.buffer->len;

	out->error = check_partition(topic, in->index, in->current_leader_epoch);
	if (out->error != KAFKA_OK)
		return;
	out->start_offset = topic->layout.start_offsets[in->index];
	if (in->offset < out->start_offset)
	{
		out->error = KAFKA_OFFSET_OUT_OF_RANGE;
		return;
	}
	if (known->relid != topic->relid || known->partition != in->index)
		*known = (struct KnownEnd){topic->relid, in->index, -1};
	if (can_pass_over(fetch, known, in, out))
		note_left_out(fetch, in->index);
	else if (known->high_watermark != in->offset || tail_reaches(topic, in->index, in->offset))
	{
		if (*reader == NULL)
			*reader = reader_open(topic, GetActiveSnapshot());
		/* A resize has just made the partition, or it has just moved, and our snapshot disagrees. */
		if (in->index >= (*reader)->layout->width || !layout_owns((*reader)->layout, in->index))
		{
			fetch->count->blocked = true;
			return;
		}
		known->high_watermark = read_batches(fetch, *reader, known->high_watermark, in, out);
		if (fetch->stopped_at < 0 && !fetch->request->needs_room)
			known->seen_at = clock_now();
	}
	out->high_watermark = out->last_stable_offset = known->high_watermark;
	out->records.len = fetch->records.buffer->len - start;
}
