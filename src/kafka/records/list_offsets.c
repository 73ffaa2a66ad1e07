/*
 * list_offsets.c
 *	  ListOffsets and OffsetForLeaderEpoch.
 */
#include "postgres.h"

#include "kafka/records/list_offsets.h"
#include "kafka/records/topic_access.h"
#include "read/offset_search.h"
#include "read/timeline.h"

/* In a request, these timestamps ask for a particular offset instead of a time. */
#define LATEST		   (-1)
#define EARLIEST	   (-2)
#define MAX_TIMESTAMP  (-3)
#define EARLIEST_LOCAL (-4)
#define LATEST_TIERED  (-5)
#define NEXT_TO_UPLOAD (-6)

/*
 * Finds the record with the greatest timestamp.  The segments' summaries give
 * an upper bound, which may belong to a deleted record.  In that case we bisect
 * for the last time that finds one.
 */
static bool
find_latest_in_time(Reader *reader, int partition, Record *found)
{
	int64  high = 0;
	Record record;

	for (int segment = 0; segment < reader->layout->nsegments; segment++)
	{
		RunningSummary summary;

		if (segment_summary(reader, segment, partition, &summary))
			high = Max(high, summary.max_timestamp);
	}
	if (find_by_time(reader, partition, high, found))
		return true;
	if (!find_by_time(reader, partition, 0, found))
		return false;
	while (found->timestamp < high)
	{
		int64 middle = high - (high - found->timestamp) / 2;

		if (find_by_time(reader, partition, middle, &record))
			*found = record;
		else
			high = middle - 1;
	}
	return true;
}

/*
 * One past the last stored batch, though an open Kafka transaction holds readers
 * back.  Streams restores its state up to there, and would otherwise miss what
 * has committed behind a dead instance's transaction (KAFKA-10167).
 */
static int64
uncommitted_end(Reader *reader, int partition)
{
	int64 watermark = high_watermark(reader, partition);

	if (!TransactionIdIsValid(reader->blocker) || reader->scan.fate != BATCH_OPEN)
		return watermark;
	for (int i = reader->layout->nsegments - 1; i >= 0; i--)
	{
		SegmentScan *scan =
			reader_scan_segment(reader, i, partition, watermark, END_OF_LOG, BackwardScanDirection);

		while (scan != NULL && segment_scan_next(scan))
			if (scan->state == ROW_COMMITTED || scan->fate == BATCH_OPEN)
			{
				reader_await_durable(reader, scan->xmin);
				return scan->row.last_offset + 1;
			}
	}
	return watermark;
}

static void
list_offset(const Request *request, Reader *reader, const ListPartition *in, ListedPartition *out)
{
	const ListOffsetsRequest *body = request->body;
	Record					  record;

	if (in->timestamp < NEXT_TO_UPLOAD)
		out->error = KAFKA_UNSUPPORTED_VERSION;
	else if (in->timestamp == LATEST)
		out->offset = body->isolation_level == READ_COMMITTED_LEVEL
						  ? high_watermark(reader, in->index)
						  : uncommitted_end(reader, in->index);
	else if (in->timestamp == EARLIEST || in->timestamp == EARLIEST_LOCAL)
		out->offset = reader->layout->start_offsets[in->index];
	else if (in->timestamp == MAX_TIMESTAMP
				 ? find_latest_in_time(reader, in->index, &record)
				 : in->timestamp >= 0 && find_by_time(reader, in->index, in->timestamp, &record))
	{
		out->offset = record.offset;
		out->timestamp = record.timestamp;
	}
	if (out->offset >= 0)
		out->leader_epoch = leader_epoch(reader->topic, in->index);
}

/* Answers the request's current partition.  There is a reader unless the topic has an error. */
typedef void (*PartitionHandler)(Request *request, Reader *reader, KafkaError error);

static Outcome
answer_partitions(Request *request, const char *topic, int count, PartitionHandler answer)
{
	Reader	  *reader;
	KafkaError error;

	if (count == 0)
		return OUTCOME_REPLY;
	error = open_reader(topic, &reader);
	if (error == KAFKA_BUSY)
		return OUTCOME_RETRY;
	do
		answer(request, error == KAFKA_OK ? reader : NULL, error);
	while (request_next_part(request, count));
	if (error == KAFKA_OK)
		reader_close(reader);
	return request->part < count ? OUTCOME_PAUSE : OUTCOME_REPLY;
}

static void
list_partition(Request *request, Reader *reader, KafkaError error)
{
	ListOffsetsRequest	*body = request->body;
	ListOffsetsResponse *response = request->response;
	ListPartition		*in = &body->topics.items[request->item].partitions.items[request->part];
	ListedPartition *out = &response->topics.items[request->item].partitions.items[request->part];

	if (error == KAFKA_OK)
		error = check_partition(reader->topic, in->index, in->current_leader_epoch);
	*out = (ListedPartition){in->index, error, -1, -1, -1};
	if (error == KAFKA_OK)
		list_offset(request, reader, in, out);
}

static Outcome
list_topic(Request *request, int item)
{
	ListTopic	*in = &((ListOffsetsRequest *) request->body)->topics.items[item];
	ListedTopic *out = &((ListOffsetsResponse *) request->response)->topics.items[item];

	out->name = in->name;
	wire_allocate_once(out->partitions, in->partitions.count);
	return answer_partitions(request, in->name, in->partitions.count, list_partition);
}

Outcome
handle_list_offsets(Request *request)
{
	int count = ((ListOffsetsRequest *) request->body)->topics.count;

	wire_allocate_once(((ListOffsetsResponse *) request->response)->topics, count);
	return request_in_steps(request, count, list_topic);
}

/*
 * Leader epochs are the server's timelines.  A consumer that meets a new one
 * asks where the old one ended.  If that is below its position, a failover has
 * lost records that it had read, and their offsets are being used again.
 */
static void
find_epoch_end(Request *request, Reader *reader, KafkaError error)
{
	OffsetForLeaderEpochRequest	 *body = request->body;
	OffsetForLeaderEpochResponse *response = request->response;
	EpochPartition *in = &body->topics.items[request->item].partitions.items[request->part];
	EpochEnd	   *out = &response->topics.items[request->item].partitions.items[request->part];
	int32			timeline;

	if (error == KAFKA_OK)
		error = check_partition(reader->topic, in->index, in->current_leader_epoch);
	*out = (EpochEnd){error, in->index, -1, -1};
	if (error != KAFKA_OK || in->leader_epoch < 0)
		return;

	/* The epochs of earlier owners all end where the partition arrived here. */
	timeline = Max(in->leader_epoch - epoch_base(reader->topic, in->index), 0);
	if (timeline > local_timeline())
		return;
	out->leader_epoch = in->leader_epoch;
	out->end_offset = timeline < local_timeline()
						  ? timeline_end(reader, in->index, (TimeLineID) timeline)
						  : end_offset(reader, in->index);
}

static Outcome
find_epoch_ends(Request *request, int item)
{
	EpochTopic *in = &((OffsetForLeaderEpochRequest *) request->body)->topics.items[item];
	EpochEnds  *out = &((OffsetForLeaderEpochResponse *) request->response)->topics.items[item];

	out->name = in->name;
	wire_allocate_once(out->partitions, in->partitions.count);
	return answer_partitions(request, in->name, in->partitions.count, find_epoch_end);
}

Outcome
handle_offset_for_leader_epoch(Request *request)
{
	int count = ((OffsetForLeaderEpochRequest *) request->body)->topics.count;

	wire_allocate_once(((OffsetForLeaderEpochResponse *) request->response)->topics, count);
	return request_in_steps(request, count, find_epoch_ends);
}
