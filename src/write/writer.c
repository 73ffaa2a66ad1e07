/*
 * writer.c
 *	  The one writer: gives a finished batch its offsets and stores it.
 *
 * Lock order: topic's table, write gate, segment heap, its index, partition.
 *
 * The gate keeps a roll from sealing the segment under a writer.  Unlike the
 * other relation locks it is released after each write, so a roll does not
 * wait for open or prepared transactions.  It is a relation lock on the OID of
 * the topic's table's row type, because relation locks have a fast path.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "meta/placement.h"
#include "meta/tables.h"
#include "read/offset_search.h"
#include "read/timeline.h"
#include "read/wakeup.h"
#include "store/key_index.h"
#include "store/maintenance_request.h"
#include "store/stored_batch.h"
#include "store/tail.h"
#include "util/millis.h"
#include "write/writer.h"

/* The topics that this transaction has written to. */
static List *written_topics;

Codec
topic_codec(const Topic *topic)
{
	static const Codec codecs[] = {[COMPRESSION_NONE] = CODEC_NONE,
								   [COMPRESSION_LZ4] = CODEC_LZ4,
								   [COMPRESSION_ZSTD] = CODEC_ZSTD,
								   [COMPRESSION_GZIP] = CODEC_GZIP,
								   [COMPRESSION_SNAPPY] = CODEC_SNAPPY};

	return codecs[topic->config.compression];
}

bool
writer_open(Writer *writer, const Topic *topic, bool wait)
{
	if (wait)
		LockRelationOid(topic->write_gate, RowExclusiveLock);
	else if (!ConditionalLockRelationOid(topic->write_gate, RowExclusiveLock))
		return false;

	/* Taking the gate has processed invalidations, so the cache knows of any roll. */
	writer->topic = topic_find_by_relid(topic->relid);
	if (writer->topic == NULL)
		topic_not_found(topic->name);
	writer->segment = layout_active_segment(&writer->topic->layout);

	if (wait)
		writer->open = segment_open(writer->topic, writer->segment, RowExclusiveLock);
	else if (!segment_try_open(writer->segment, RowExclusiveLock, &writer->open))
	{
		UnlockRelationOid(topic->write_gate, RowExclusiveLock);
		return false;
	}
	return true;
}

void
writer_close(Writer *writer)
{
	segment_close(writer->open, NoLock);
	UnlockRelationOid(writer->topic->write_gate, RowExclusiveLock);
}

void
writer_close_gate(const Topic *topic)
{
	LockRelationOid(topic->write_gate, ExclusiveLock);
}

static int64
watermark_if_due(Writer *writer, int partition)
{
	Tail	*tail = tail_slot(writer->topic->id, partition);
	Snapshot snapshot;
	Reader	*reader;
	int64	 saved_watermark;

	/* We read the slot without its lock.  A wrong answer only shifts which row gets one. */
	if (tail_describes(tail, writer->segment, partition) &&
		tail->since_watermark < WATERMARK_INTERVAL)
		return NO_WATERMARK;

	snapshot = register_latest_snapshot();
	reader = reader_open(writer->topic, snapshot);
	saved_watermark =
		watermark_for_writer(reader, partition, tail->next_offset - tail->watermark_distance);
	reader_close(reader);
	UnregisterSnapshot(snapshot);
	return saved_watermark;
}

static void
note_written(Topic *topic)
{
	MemoryContext caller;

	if (written_topics != NIL && llast(written_topics) == topic)
		return;
	caller = MemoryContextSwitchTo(TopTransactionContext);
	written_topics = list_append_unique_ptr(written_topics, topic);
	MemoryContextSwitchTo(caller);
	wakeup_at_end(topic->id);
}

int64
writer_store_at(Writer *writer, int partition, int64 at_least, const Batch *batch,
				int64 min_timestamp, bool strays)
{
	SegmentRow row = {.partition = partition,
					  .may_compress = writer->topic->config.compression != COMPRESSION_NONE};
	Tail	  *tail;
	int64	   base_offset;

	Assert(CheckRelationLockedByMe(writer->open.heap, RowExclusiveLock, true));
	Assert(min_timestamp <= batch->max_timestamp);

	topic_check_partition(writer->topic, partition, writer->segment->partitions);
	topic_check_owner(writer->topic, partition);
	note_written(writer->topic);

	/* Whatever can wait is done first, since a wait for an LWLock cannot be cancelled. */
	timeline_note_write(writer->topic);
	row.saved_watermark = watermark_if_due(writer, partition);
	GetCurrentTransactionId();

	tail = tail_lock(writer->topic, writer->segment, writer->open, partition);
	base_offset = Max(tail->next_offset, at_least);
	row.last_offset = base_offset + batch->last_offset_delta;
	row.summary = tail->summary;
	if (likely(batch->count > 0))
		summary_add(&row.summary, min_timestamp, batch->max_timestamp, strays);
	Assert(row.saved_watermark <= base_offset);
	segment_insert(writer->open, &row, batch);
	tail_advance(tail, &row);
	tail_unlock(tail);

	if (writer->segment->keys_indexed)
		key_index_add(writer->open, (Partitioner) writer->topic->config.partitioner, partition,
					  base_offset, batch);
	maintenance_note_write(writer->topic, batch->records.len);
	return base_offset;
}

/* The gate and the partition's lock are held for this one batch. */
int64
writer_store_finished(const Topic *topic, const FinishedBatch *finished)
{
	Batch  batch = finished->batch;
	int64  min_timestamp = finished->min_timestamp;
	Writer writer;
	int64  base_offset;

	if (topic->config.append_time)
	{
		batch.attributes |= BATCH_APPEND_TIME;
		batch.max_timestamp = min_timestamp = timestamp_to_millis(GetCurrentTimestamp());
		batch_set_crc(&batch);
	}

	writer_open(&writer, topic, true);
	base_offset =
		writer_store(&writer, finished->partition, &batch, min_timestamp, finished->strays);
	writer_close(&writer);
	return base_offset + batch.last_offset_delta;
}

/* The next writer then finds the tail in the index, and uses aborted rows' offsets again. */
void
writer_forget_tails(void)
{
	ListCell *cell;

	foreach (cell, written_topics)
	{
		const Topic *topic = lfirst(cell);

		tail_forget(topic->id, topic->layout.partitions);
	}
}

void
writer_end_transaction(void)
{
	written_topics = NIL;
}
