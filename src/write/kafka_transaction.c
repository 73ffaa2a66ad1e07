/*
 * kafka_transaction.c
 *	  Holding a Kafka transaction's batches back from readers until it ends.
 */
#include "postgres.h"

#include "access/xact.h"

#include "read/wakeup.h"
#include "write/kafka_transaction.h"

void
kafka_transaction_add_batch(const Writer *writer, int partition, int64 base_offset,
							const Batch *batch, const char *transactional_id, TimestampTz began)
{
	Assert(batch_is_transactional(batch));
	uncommitted_add(&(UncommittedBatch){.topic_id = writer->topic->id,
										.segment_id = writer->segment->id,
										.partition = partition,
										.base_offset = base_offset,
										.last_offset = base_offset + batch->last_offset_delta,
										.producer_id = batch->producer_id,
										.began = began,
										.transactional_id = transactional_id});
}

void
kafka_transaction_end(int64 producer_id, TimestampTz began, bool commit)
{
	ListCell *cell;

	foreach (cell, uncommitted_decide(producer_id, began, commit))
	{
		/* Readers act on the decision as soon as they see it, so no crash may undo it. */
		ForceSyncCommit();
		wakeup_at_end(lfirst_int(cell));
	}
}
