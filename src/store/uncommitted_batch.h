/*
 * uncommitted_batch.h
 *	  The list of stored batches whose Kafka transaction has not committed.
 */
#ifndef TOPICS_UNCOMMITTED_BATCH_H
#define TOPICS_UNCOMMITTED_BATCH_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

typedef enum BatchFate
{
	BATCH_COMMITTED, /* or never part of a Kafka transaction */
	BATCH_OPEN,
	BATCH_ABORTED
} BatchFate;

typedef struct UncommittedBatch
{
	int32		topic_id;
	int64		segment_id;
	int			partition;
	int64		base_offset;
	int64		last_offset;
	int64		producer_id;
	TimestampTz began;
	const char *transactional_id;
} UncommittedBatch;

/* Call it in the transaction that stores the batch. */
extern void uncommitted_add(const UncommittedBatch *batch);

/* Decides all batches of one Kafka transaction, and returns the ids of their topics. */
extern List *uncommitted_decide(int64 producer_id, TimestampTz began, bool commit);

/* For an open batch it also sets *transactional_id, unless that is NULL. */
extern BatchFate uncommitted_fate(int64 segment_id, int partition, int64 last_offset,
								  Snapshot snapshot, char **transactional_id);

/* Whether a segment holds a batch that is BATCH_OPEN, or one that is BATCH_ABORTED. */
extern bool segment_has_batch(int64 segment_id, BatchFate fate, Snapshot snapshot);

/* Call it in the transaction that drops the segment. */
extern void uncommitted_forget_segment(int64 segment_id);

/* Deletes the entries of the batches that aborted after their topic was dropped. */
extern void uncommitted_forget_orphans(void);

#endif
