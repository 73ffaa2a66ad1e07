/*
 * flush.c
 *	  Writing a topic's buffered records.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "util/millis.h"
#include "write/buffer.h"
#include "write/flush.h"
#include "write/writer.h"

typedef struct Flush
{
	const Topic *topic;
	int			 partition;
	int64		 last_offset; /* of that partition */
} Flush;

/* The gate and the partition's lock are held for one batch at a time. */
static void
write_batch(const FinishedBatch *finished, void *context)
{
	Flush *flush = context;
	Batch  batch = finished->batch;
	int64  min_timestamp = finished->min_timestamp;
	Writer writer;
	int64  base_offset;

	if (flush->topic->config.append_time)
	{
		batch.attributes |= BATCH_APPEND_TIME;
		batch.max_timestamp = min_timestamp = timestamp_to_millis(GetCurrentTimestamp());
		batch_set_crc(&batch);
	}

	writer_open(&writer, flush->topic, true);
	base_offset =
		writer_store(&writer, finished->partition, &batch, min_timestamp, finished->strays);
	writer_close(&writer);
	if (finished->partition == flush->partition)
		flush->last_offset = base_offset + batch.last_offset_delta;
}

int64
buffer_flush(int32 topic_id, int partition)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics flush", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Flush		  flush = {topic_find_by_id(topic_id), partition, -1};
	Batcher		 *batcher;

	if (flush.topic == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("cannot write records to a topic that this transaction has dropped"),
						errhint("Drop the topic in a transaction of its own.")));

	batcher = batcher_create(flush.topic, write_batch, &flush);
	buffer_visit(topic_id, batcher_add_record, batcher_add_batch, batcher);
	batcher_finish(batcher, true);
	buffer_mark_written(topic_id);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return flush.last_offset;
}
