/*
 * flush.c
 *	  Writing a topic's buffered records.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "meta/placement.h"
#include "write/buffer.h"
#include "write/flush.h"
#include "write/forward.h"
#include "write/writer.h"

typedef struct Flush
{
	const Topic *topic;
	int			 partition;
	int64		 last_offset; /* of that partition */
	bool		 forwarded;	  /* a batch of it is for another node */
} Flush;

static void
write_batch(const FinishedBatch *finished, void *context)
{
	Flush *flush = context;
	int64  last_offset = -1;
	bool   is_ours = layout_owns(&flush->topic->layout, finished->partition);

	if (is_ours)
		last_offset = writer_store_finished(flush->topic, finished);
	else
		forward_add(flush->topic, finished);
	if (finished->partition == flush->partition)
	{
		flush->last_offset = last_offset;
		flush->forwarded = !is_ours;
	}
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

	if (topic_is_distributed(flush.topic))
		flush.topic = placement_lock(flush.topic, ShareLock);

	batcher = batcher_create(flush.topic, write_batch, &flush);
	buffer_visit(topic_id, batcher_add_record, batcher_add_batch, batcher);
	batcher_finish(batcher, true);
	buffer_mark_written(topic_id);
	if (partition != FLUSH_AT_COMMIT)
	{
		forward_send(false);
		if (flush.forwarded)
			flush.last_offset = forward_last_offset(flush.topic, partition);
	}

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return flush.last_offset;
}
