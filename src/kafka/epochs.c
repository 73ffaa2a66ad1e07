/*
 * epochs.c
 *	  Leader epochs, which are the server's timelines.
 *
 * A consumer that meets a new epoch asks where the old one ended.  If that is
 * below its position, a failover has lost records that it had read, and their
 * offsets are being used again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "catalog/tables.h"
#include "kafka/access.h"
#include "kafka/epochs.h"
#include "kafka/request.h"
#include "log/position.h"

static void
record_topic(HeapTuple row, TupleDesc desc, void *context)
{
	bool	isnull;
	Topic  *topic = topic_find_by_id(DatumGetInt32(SPI_getbinval(row, desc, 1, &isnull)));
	Reader *reader;
	int64  *ends;
	int		width;

	if (topic == NULL || lock_topic(&topic, AccessShareLock) != KAFKA_OK)
		return;
	reader = reader_open(topic, context);
	width = reader->layout->nsegments > 0 ? reader->layout->width : 0;
	ends = palloc(width * sizeof(int64));
	for (int partition = 0; partition < width; partition++)
		ends[partition] = high_watermark(reader, partition);
	reader_close(reader);
	catalog_execute("INSERT INTO topics_data.kafka_epoch VALUES ($1, $2, $3)", INT4_ARG(topic->id),
					INT4_ARG(leader_epoch()), INT8S_ARG(ends, width));
}

static bool
record_topics(void *unused)
{
	if (!OidIsValid(get_extension_oid("pg_topics", true)))
		return true;

	/* A standby may not be there yet, and the listener must not wait for it. */
	(void) set_config_option("synchronous_commit", "local", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_LOCAL, true, 0, false);

	/* A restored dump may bring the timelines of another cluster. */
	catalog_execute("DELETE FROM topics_data.kafka_epoch WHERE timeline > $1",
					INT4_ARG(leader_epoch()));
	if (leader_epoch() > 1)
		catalog_query(
			"SELECT id FROM topics_data.topic t WHERE NOT EXISTS "
			"(SELECT FROM topics_data.kafka_epoch WHERE topic_id = t.id AND timeline = $1)",
			SQL_ARGS(INT4_ARG(leader_epoch())), record_topic, GetActiveSnapshot());
	return true;
}

void
record_epoch_starts(void)
{
	ErrorData *error = transact(NULL, record_topics, NULL);

	if (error != NULL)
		log_error(error);
}

static void
take_offset(HeapTuple row, TupleDesc desc, void *offset)
{
	bool isnull;

	*(int64 *) offset = DatumGetInt64(SPI_getbinval(row, desc, 1, &isnull));
}

static void
find_epoch_end(Reader *reader, const EpochPartition *in, EpochEnd *out)
{
	if (in->leader_epoch < 0 || in->leader_epoch > leader_epoch())
		return;
	out->leader_epoch = in->leader_epoch;
	if (in->leader_epoch < leader_epoch())
		catalog_query(
			"SELECT coalesce(start_offsets[$3 + 1], 0) FROM topics_data.kafka_epoch "
			"WHERE topic_id = $1 AND timeline > $2 ORDER BY timeline LIMIT 1",
			SQL_ARGS(INT4_ARG(reader->topic->id), INT4_ARG(in->leader_epoch), INT4_ARG(in->index)),
			take_offset, &out->end_offset);
	if (out->end_offset < 0)
		out->end_offset = end_offset(reader, in->index);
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
