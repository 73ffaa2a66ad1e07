/*
 * positions.c
 *	  ListOffsets.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kafka/access.h"
#include "kafka/request.h"
#include "log/position.h"

/* Timestamps that stand for something else. */
#define LATEST		   (-1)
#define EARLIEST	   (-2)
#define MAX_TIMESTAMP  (-3)
#define EARLIEST_LOCAL (-4)
#define LATEST_TIERED  (-5)

/* The summaries may overstate, so search below them for the last time that finds a record. */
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

static void
list_offset(Reader *reader, const ListPartition *in, ListedPartition *out)
{
	Record record;

	if (in->timestamp == LATEST)
		out->offset = high_watermark(reader, in->index);
	else if (in->timestamp == EARLIEST || in->timestamp == EARLIEST_LOCAL)
		out->offset = reader->layout->start_offsets[in->index];
	else if (in->timestamp < LATEST_TIERED)
		out->error = KAFKA_UNSUPPORTED_VERSION;
	else if (in->timestamp == MAX_TIMESTAMP
				 ? find_latest_in_time(reader, in->index, &record)
				 : in->timestamp >= 0 && find_by_time(reader, in->index, in->timestamp, &record))
	{
		out->offset = record.offset;
		out->timestamp = record.timestamp;
	}
	if (out->offset >= 0)
		out->leader_epoch = leader_epoch();
}

Outcome
handle_list_offsets(Request *request)
{
	ListOffsetsRequest	*body = request->body;
	ListOffsetsResponse *response = request->response;

	wire_allocate(response->topics, body->topics.count);
	for (int t = 0; t < body->topics.count; t++)
	{
		ListTopic	*in = &body->topics.items[t];
		ListedTopic *out = &response->topics.items[t];
		Reader		*reader;
		KafkaError	 error = open_reader(in->name, &reader);

		if (error == KAFKA_BUSY)
			return OUTCOME_RETRY;
		out->name = in->name;
		wire_allocate(out->partitions, in->partitions.count);
		for (int p = 0; p < in->partitions.count; p++)
		{
			ListPartition	*wanted = &in->partitions.items[p];
			ListedPartition *result = &out->partitions.items[p];

			CHECK_FOR_INTERRUPTS();
			*result = (ListedPartition){wanted->index, error, -1, -1, -1};
			if (error == KAFKA_OK)
				result->error =
					check_partition(reader->topic, wanted->index, wanted->current_leader_epoch);
			if (result->error == KAFKA_OK)
				list_offset(reader, wanted, result);
		}
		if (error == KAFKA_OK)
			reader_close(reader);
	}
	return OUTCOME_REPLY;
}
