/*
 * buffer.c
 *	  The records that this transaction has produced and not yet written.
 *
 * Each topic has one stream of records in call order.  When the streams
 * together outgrow work_mem, what is in memory moves to a spill file.  A
 * savepoint is two positions in the stream.  Rolling back restores both, so
 * records that append() wrote for an outer transaction are written again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/flat_record.h"
#include "store/tail.h"
#include "util/undo.h"
#include "write/buffer.h"
#include "write/spill.h"

#define STICKY_BYTES	 (16 * 1024) /* Kafka's batch.size */
#define MIN_SPILL_BYTES	 (16 * 1024)
#define MAX_MEMORY_BYTES (256 * 1024 * 1024)

/* A record in the stream starts with this.  Its key, value and headers follow. */
typedef struct Entry
{
	int64 timestamp;
	int32 key_length;
	int32 value_length;
	int32 headers_length;
	int16 partition;
	bool  stray;
} Entry;

typedef struct Positions
{
	int64 written;
	int64 end;
} Positions;

typedef struct TopicBuffer
{
	int32		   topic_id;
	Oid			   role;
	Positions	   at;
	Undo		  *undo;
	Spill		  *spill;	/* or NULL */
	int64		   spilled; /* where "memory" starts in the stream */
	StringInfoData memory;
	int			   sticky_partition;
	int			   sticky_room;
} TopicBuffer;

/* All in TopTransactionContext. */
static List		   *buffers;
static TopicBuffer *last_used;
static int64		memory_bytes;

static TopicBuffer *
find_buffer(int32 topic_id)
{
	ListCell *cell;

	if (likely(last_used != NULL && last_used->topic_id == topic_id))
		return last_used;
	foreach (cell, buffers)
	{
		last_used = lfirst(cell);
		if (last_used->topic_id == topic_id)
			return last_used;
	}
	return NULL;
}

static TopicBuffer *
get_buffer(const Topic *topic)
{
	TopicBuffer	 *buffer = find_buffer(topic->id);
	MemoryContext caller;

	if (likely(buffer != NULL))
		return buffer;
	caller = MemoryContextSwitchTo(TopTransactionContext);
	buffer = palloc0(sizeof(TopicBuffer));
	buffer->topic_id = topic->id;
	buffer->role = GetUserId();
	initStringInfo(&buffer->memory);
	buffers = lappend(buffers, buffer);
	MemoryContextSwitchTo(caller);
	return buffer;
}

/* Drops from the stream whatever lies past its end. */
static void
truncate_stream(TopicBuffer *buffer)
{
	Assert(buffer->at.written <= buffer->at.end);
	Assert(buffer->at.end <= buffer->spilled + buffer->memory.len);

	buffer->spilled = Min(buffer->spilled, buffer->at.end);
	if (buffer->spill != NULL)
		spill_truncate(buffer->spill, buffer->spilled);
	memory_bytes -= buffer->memory.len;
	buffer->memory.len = (int) (buffer->at.end - buffer->spilled);
	memory_bytes += buffer->memory.len;
}

static inline int
entry_size(const Entry *entry)
{
	return (int) sizeof(Entry) + Max(entry->key_length, 0) + Max(entry->value_length, 0) +
		   Max(entry->headers_length, 0);
}

static void
visit_memory(TopicBuffer *buffer, int64 from, int64 end, RecordVisitor visitor, void *context)
{
	const char *in = buffer->memory.data + (from - buffer->spilled);
	const char *stop = in + (end - from);

	while (in < stop)
	{
		BufferedRecord buffered;
		Entry		   entry;

		memcpy(&entry, in, sizeof(Entry));
		buffered.partition = entry.partition;
		buffered.stray = entry.stray;
		buffered.record.offset = -1;
		buffered.record.timestamp = entry.timestamp;
		in = flat_get_bytes(in + sizeof(Entry), entry.key_length, &buffered.record.key);
		in = flat_get_bytes(in, entry.value_length, &buffered.record.value);
		in = flat_get_bytes(in, entry.headers_length, &buffered.record.headers);

		CHECK_FOR_INTERRUPTS();
		visitor(&buffered, context);
	}
}

/* A section must end wherever a rollback could cut the stream, or a flush could start. */
static int64
next_cut(TopicBuffer *buffer, int64 after)
{
	int64	  cut = buffer->at.end;
	ListCell *cell;

	foreach (cell, lappend(undo_states(buffer->undo), &buffer->at))
	{
		const Positions *at = lfirst(cell);

		if (at->written > after)
			cut = Min(cut, at->written);
		if (at->end > after)
			cut = Min(cut, at->end);
	}
	return cut;
}

static void
spill_memory(const Topic *topic, TopicBuffer *buffer)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics spill", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	StringInfo	  memory = &buffer->memory;
	Batcher		 *batcher;

	if (buffer->spill == NULL)
		buffer->spill = spill_create();

	/* An earlier attempt may have failed half way. */
	spill_truncate(buffer->spill, buffer->spilled);
	batcher = batcher_create(topic, spill_add_batch, buffer->spill);
	for (int64 from = buffer->spilled; from < buffer->at.end;)
	{
		int64 end = next_cut(buffer, from);

		visit_memory(buffer, from, end, batcher_add_record, batcher);
		batcher_finish(batcher, false);
		spill_end_section(buffer->spill, end);
		from = end;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);

	buffer->spilled = buffer->at.end;
	memory_bytes -= memory->len;
	memory->len = 0;

	/* With several topics, each could otherwise keep an empty buffer as large as work_mem. */
	if (list_length(buffers) > 1)
	{
		memory->data = repalloc(memory->data, MIN_SPILL_BYTES);
		memory->maxlen = MIN_SPILL_BYTES;
	}
}

void
buffer_add(const Topic *topic, const BufferedRecord *buffered)
{
	TopicBuffer	 *buffer = get_buffer(topic);
	StringInfo	  memory = &buffer->memory;
	const Record *record = &buffered->record;
	Entry		  entry = {0};
	int			  size;
	char		 *out;

	entry.timestamp = record->timestamp;
	entry.key_length = record->key.len;
	entry.value_length = record->value.len;
	entry.headers_length = record->headers.len;
	entry.partition = (int16) buffered->partition;
	entry.stray = buffered->stray;
	size = entry_size(&entry);

	undo_save(&buffer->undo, &buffer->at, sizeof(Positions));
	if (buffer->role != GetUserId())
		buffer->role = InvalidOid;
	if (unlikely(memory_bytes + size > Min((int64) work_mem * 1024, MAX_MEMORY_BYTES)) &&
		memory->len >= MIN_SPILL_BYTES)
		spill_memory(topic, buffer);
	if (unlikely(memory->len + size >= memory->maxlen))
		enlargeStringInfo(memory, size);

	out = memory->data + memory->len;
	memcpy(out, &entry, sizeof(Entry));
	flat_put_bytes(flat_put_bytes(flat_put_bytes(out + sizeof(Entry), record->key), record->value),
				   record->headers);
	memory->len += size;
	memory_bytes += size;
	buffer->at.end += size;
	Assert(buffer->at.end == buffer->spilled + memory->len);
}

/* Turns come from shared memory, so short-lived connections spread evenly too. */
int
buffer_sticky_partition(const Topic *topic, int size)
{
	TopicBuffer *buffer = get_buffer(topic);
	int			 partitions = topic->layout.partitions;

	if (buffer->sticky_room <= 0 || buffer->sticky_partition >= partitions)
	{
		uint32 turn = pg_atomic_fetch_add_u32(&tail_slot(topic->id, 0)->sticky_turn, 1);

		buffer->sticky_partition = (int) (turn % (uint32) partitions);
		buffer->sticky_room = STICKY_BYTES;
	}
	buffer->sticky_room -= size + 8;
	return buffer->sticky_partition;
}

void
buffer_visit(int32 topic_id, RecordVisitor records, BatchVisitor batches, void *context)
{
	TopicBuffer *buffer = find_buffer(topic_id);

	if (buffer->at.written < buffer->spilled)
		spill_visit(buffer->spill, buffer->at.written, records, batches, context);
	visit_memory(buffer, Max(buffer->at.written, buffer->spilled), buffer->at.end, records,
				 context);
}

/* A rollback keeps the records that came before its savepoint, and may have to write them again. */
static bool
rollback_needs_records(TopicBuffer *buffer)
{
	ListCell *cell;

	foreach (cell, undo_states(buffer->undo))
	{
		if (((Positions *) lfirst(cell))->end > 0)
			return true;
	}
	return false;
}

void
buffer_mark_written(int32 topic_id)
{
	TopicBuffer *buffer = find_buffer(topic_id);

	undo_save(&buffer->undo, &buffer->at, sizeof(Positions));
	buffer->at.written = buffer->at.end;

	if (!rollback_needs_records(buffer))
	{
		buffer->at = (Positions){0, 0};
		truncate_stream(buffer);
	}
}

Oid
buffer_role(int32 topic_id)
{
	return find_buffer(topic_id)->role;
}

List *
buffer_topic_ids(void)
{
	List	 *ids = NIL;
	ListCell *cell;

	foreach (cell, buffers)
	{
		TopicBuffer *buffer = lfirst(cell);

		if (buffer->at.written < buffer->at.end)
			ids = lappend_int(ids, buffer->topic_id);
	}
	return ids;
}

/* Written records count while a rollback could bring them back. */
void
buffer_check_unused(const Topic *topic, const char *action)
{
	TopicBuffer *buffer = find_buffer(topic->id);

	if (buffer != NULL && buffer->at.end > 0)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_IN_USE),
				 errmsg("cannot %s topic \"%s\" while this transaction has pending records for it",
						action, topic->name),
				 errhint("Commit or roll back first.")));
}

void
buffer_end_subtransaction(bool commit)
{
	ListCell *cell;

	foreach (cell, buffers)
	{
		TopicBuffer *buffer = lfirst(cell);

		if (undo_end_subtransaction(&buffer->undo, &buffer->at, sizeof(Positions), commit))
			truncate_stream(buffer);
	}
}

/* A commit must close the files itself.  At an abort the resource owner does. */
void
buffer_close_files(void)
{
	ListCell *cell;

	foreach (cell, buffers)
	{
		TopicBuffer *buffer = lfirst(cell);

		if (buffer->spill != NULL)
			spill_close(buffer->spill);
		buffer->spill = NULL;
	}
}

void
buffer_end_transaction(void)
{
	buffers = NIL;
	last_used = NULL;
	memory_bytes = 0;
}
