/*
 * flush.c
 *	  Sorting a topic's buffered records into batches, and writing those.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "log/buffer.h"
#include "log/rows.h"
#include "log/writer.h"

/* Of all the unfinished batches together; it matters with many partitions. */
#define MAX_OPEN_BYTES (24 * 1024 * 1024)

/* About what a record's encoding adds to its bytes. */
#define RECORD_OVERHEAD 10

typedef struct OpenBatch
{
	int			 partition;
	bool		 strays;
	int64		 last_offset; /* of what has been written */
	BatchBuilder builder;
} OpenBatch;

typedef struct Flush
{
	const Topic	  *topic;
	OpenBatch	 **by_partition;
	List		  *batches;
	OpenBatch	  *latest; /* that has the last record */
	int			   raw_target;
	int64		   append_time;
	StringInfoData compressed;
} Flush;

static void
update_raw_target(Flush *flush)
{
	/* A builder's buffer doubles, so can be twice its content. */
	flush->raw_target =
		Min(batch_raw_target(flush->topic), MAX_OPEN_BYTES / Max(list_length(flush->batches), 1));
}

/* The gate and the partition's lock are held for one batch at a time. */
static void
write_batch(Flush *flush, OpenBatch *open)
{
	BatchBuilder *builder = &open->builder;
	Writer		  writer;
	Batch		  batch;

	batch_builder_finish(builder, topic_codec(flush->topic), &flush->compressed, &batch);
	if (flush->topic->config.append_time)
	{
		batch.attributes |= BATCH_APPEND_TIME;
		batch_set_crc(&batch);
	}
	batch_note_ratio(flush->topic, builder->raw.len, batch.records.len);
	update_raw_target(flush);

	writer_open(&writer, flush->topic, true);
	open->last_offset =
		batch.last_offset_delta +
		writer_store(&writer, open->partition, &batch, builder->min_timestamp, open->strays);
	writer_close(&writer);

	open->strays = false;
	batch_builder_reset(builder);
}

static void
add_record(const BufferedRecord *buffered, void *context)
{
	Flush	  *flush = context;
	OpenBatch *open = flush->by_partition[buffered->partition];
	Record	   record = buffered->record;
	int		   size = record.key.len + record.value.len + record.headers.len + RECORD_OVERHEAD;

	if (unlikely(open == NULL))
	{
		open = flush->by_partition[buffered->partition] = palloc0(sizeof(OpenBatch));
		open->partition = buffered->partition;
		batch_builder_init(&open->builder);
		flush->batches = lappend(flush->batches, open);
		update_raw_target(flush);
	}
	else if (open->builder.count > 0 && open->builder.raw.len + size > flush->raw_target)
		write_batch(flush, open);

	if (flush->topic->config.append_time)
		record.timestamp = flush->append_time;
	batch_builder_add(&open->builder, &record, open->builder.count);
	open->strays |= buffered->stray;
	flush->latest = open;

	/* Do not keep a large record's buffer for each partition. */
	if (unlikely(size > flush->raw_target))
	{
		write_batch(flush, open);
		pfree(open->builder.raw.data);
		batch_builder_init(&open->builder);
	}
}

int64
buffer_flush(int32 topic_id)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics flush", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Flush		  flush = {.topic = topic_find_by_id(topic_id)};
	ListCell	 *cell;
	int64		  last_offset;

	if (flush.topic == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("cannot write records to a topic that this transaction has dropped"),
						errhint("Drop the topic in a transaction of its own.")));
	flush.by_partition = palloc0(sizeof(OpenBatch *) * flush.topic->layout.partitions);
	if (flush.topic->config.append_time)
		flush.append_time = timestamp_to_millis(GetCurrentTimestamp());
	initStringInfo(&flush.compressed);

	buffer_visit(topic_id, add_record, &flush);
	foreach (cell, flush.batches)
	{
		OpenBatch *open = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (open->builder.count > 0)
			write_batch(&flush, open);
	}
	buffer_mark_written(topic_id);
	last_offset = flush.latest != NULL ? flush.latest->last_offset : -1;

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return last_offset;
}
