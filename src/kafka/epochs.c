/*
 * epochs.c
 *	  Leader epochs, which are the server's timelines.
 *
 * A consumer that meets a new epoch asks where the old one ended.  If that is
 * below its position, a failover has lost records that it had read, and their
 * offsets are being used again.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kafka/access.h"
#include "kafka/request.h"
#include "log/position.h"
#include "log/timeline.h"

static void
find_epoch_end(Reader *reader, const EpochPartition *in, EpochEnd *out)
{
	if (in->leader_epoch < 0 || in->leader_epoch > leader_epoch())
		return;
	out->leader_epoch = in->leader_epoch;
	out->end_offset = in->leader_epoch < leader_epoch()
						  ? timeline_end(reader, in->index, (TimeLineID) in->leader_epoch)
						  : end_offset(reader, in->index);
}

Outcome
handle_offset_for_leader_epoch(Request *request)
{
	OffsetForLeaderEpochRequest	 *body = request->body;
	OffsetForLeaderEpochResponse *response = request->response;

	wire_allocate(response->topics, body->topics.count);
	for (int t = 0; t < body->topics.count; t++)
	{
		EpochTopic *in = &body->topics.items[t];
		EpochEnds  *out = &response->topics.items[t];
		Reader	   *reader;
		KafkaError	error = open_reader(in->name, &reader);

		if (error == KAFKA_BUSY)
			return OUTCOME_RETRY;
		out->name = in->name;
		wire_allocate(out->partitions, in->partitions.count);
		for (int p = 0; p < in->partitions.count; p++)
		{
			EpochPartition *wanted = &in->partitions.items[p];
			EpochEnd	   *result = &out->partitions.items[p];

			CHECK_FOR_INTERRUPTS();
			*result = (EpochEnd){error, wanted->index, -1, -1};
			if (error == KAFKA_OK)
				result->error =
					check_partition(reader->topic, wanted->index, wanted->current_leader_epoch);
			if (result->error == KAFKA_OK)
				find_epoch_end(reader, wanted, result);
		}
		if (error == KAFKA_OK)
			reader_close(reader);
	}
	return OUTCOME_REPLY;
}
