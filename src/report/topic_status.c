/*
 * topic_status.c
 *	  The rows of topics.list and topics.partitions.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "meta/placement.h"
#include "read/offset_search.h"
#include "report/status_rows.h"
#include "store/stored_batch.h"

PG_FUNCTION_INFO_V1(topics_topic_status);
Datum
topics_topic_status(PG_FUNCTION_ARGS)
{
	Status status;

	if (!status_begin(&status, fcinfo, PG_GETARG_INT32(0)))
		return 0;
	status_add(&status, Int32GetDatum(status.topic->layout.partitions));
	status_add(&status, ObjectIdGetDatum(status.topic->relid));
	status_add(&status, ObjectIdGetDatum(status.topic->key_type));
	status_add(&status, ObjectIdGetDatum(status.topic->value_type));
	status_add(&status,
			   JsonbPGetDatum(options_with_defaults(topic_options, status.topic->stored_config)));
	status_add_time(&status, last_write_time(write_times_load(status.reader)));
	status_put_row(&status);
	status_end(&status);
	return 0;
}

/* The reader has just stopped at the undecided row, if there is one. */
static void
add_blocked_since(Status *status, int partition)
{
	const SegmentScan *scan = &status->reader->scan;
	Batch			   batch;

	if (!TransactionIdIsValid(status->reader->blocker))
		status_add_null(status);
	else
		status_add_write_time(status, partition, scan->row.last_offset,
							  segment_scan_header(scan, &batch) == NULL ? batch.max_timestamp
																		: PG_INT64_MIN);
}

/* Its transactional id, or NULL. */
static char *
blocking_kafka_transaction(const Reader *reader)
{
	const SegmentScan *scan = &reader->scan;
	char			  *transactional_id = NULL;

	if (TransactionIdIsValid(reader->blocker) && scan->fate == BATCH_OPEN)
		uncommitted_fate(scan->segment_id, scan->partition, scan->row.last_offset, scan->snapshot,
						 &transactional_id);
	return transactional_id;
}

static void
put_partition(Status *status, const Layout *layout, int partition)
{
	int64		  watermark = high_watermark(status->reader, partition);
	TransactionId blocker = status->reader->blocker;
	char		 *kafka_transaction = blocking_kafka_transaction(status->reader);

	status_add(status, Int32GetDatum(partition));
	status_add(status, Int64GetDatum(layout->start_offsets[partition]));
	status_add(status, Int64GetDatum(watermark));
	add_blocked_since(status, partition);
	status_add(status,
			   Int64GetDatum(TransactionIdIsValid(blocker) ? end_offset(status->reader, partition)
														   : watermark));
	status_add_transaction(status, kafka_transaction == NULL ? blocker : InvalidTransactionId);
	status_add(status, BoolGetDatum(partition < layout->partitions));
	status_add_if(status, kafka_transaction != NULL,
				  kafka_transaction != NULL ? CStringGetTextDatum(kafka_transaction) : 0);
	status_put_row(status);
}

PG_FUNCTION_INFO_V1(topics_partition_status);
Datum
topics_partition_status(PG_FUNCTION_ARGS)
{
	Status		  status;
	const Layout *layout;

	if (!status_begin(&status, fcinfo, PG_GETARG_INT32(0)))
		return 0;
	layout = status.reader->layout;
	for (int partition = 0; partition < layout->width; partition++)
	{
		if (layout_owns(layout, partition))
			put_partition(&status, layout, partition);
	}
	status_end(&status);
	return 0;
}
