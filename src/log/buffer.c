/*
 * buffer.c
 *	  The records that this transaction has produced and not yet written.
 *
 * Each topic has one stream of records in call order, whose head moves to a
 * temporary file when the streams together outgrow work_mem.  A savepoint is
 * two positions in it.  Rolling back restores both, so records that append()
 * wrote for an outer transaction are written again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"

#include "log/buffer.h"
#include "log/savepoints.h"
#include "log/tail.h"

#define STICKY_BYTES	 (16 * 1024) /* Kafka's batch.size */
#define MIN_SPILL_BYTES	 (16 * 1024)
#define MAX_MEMORY_BYTES (256 * 1024 * 1024)
#define READ_CHUNK_BYTES (256 * 1024)

/* In the stream, followed by the key, the value and the headers. */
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
	File		   file;	/* or -1 */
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
	buffer->file = -1;
	initStringInfo(&buffer->memory);
	buffers = lappend(buffers, buffer);
	MemoryContextSwitchTo(caller);
	return buffer;
}

/* Drops from the stream whatever lies past its end. */
static void
truncate_stream(TopicBuffer *buffer)
{
	buffer->spilled = Min(buffer->spilled, buffer->at.end);
	memory_bytes -= buffer->memory.len;
	buffer->memory.len = (int) (buffer->at.end - buffer->spilled);
	memory_bytes += buffer->memory.len;
}

static void
spill(TopicBuffer *buffer)
{
	StringInfo memory = &buffer->memory;

	if (buffer->file < 0)
	{
		/* The file must outlive this statement and any savepoint. */
		ResourceOwner owner = CurrentResourceOwner;

		PrepareTempTablespaces();
		CurrentResourceOwner = TopTransactionResourceOwner;
		buffer->file = OpenTemporaryFile(false);
		CurrentResourceOwner = owner;
	}

	errno = ENOSPC;
	if (FileWrite(buffer->file, memory->data, memory->len, buffer->spilled,
				  WAIT_EVENT_BUFFILE_WRITE) != memory->len)
	{
		if (errno == 0)
			errno = ENOSPC;
		ereport(ERROR,
				(errcode_for_file_access(),
				 errmsg("could not write produced records to a temporary file: %m"),
				 errhint("Free some disk space, or produce fewer records in one transaction.")));
	}
	buffer->spilled += memory->len;
	memory_bytes -= memory->len;
	memory->len = 0;

	/* With several topics, each in turn could otherwise keep work_mem's worth. */
	if (list_length(buffers) > 1)
	{
		memory->data = repalloc(memory->data, MIN_SPILL_BYTES);
		memory->maxlen = MIN_SPILL_BYTES;
	}
}

static inline char *
put_bytes(char *out, Bytes bytes)
{
	if (bytes.len <= 0)
		return out;
	memcpy(out, bytes.data, bytes.len);
	return out + bytes.len;
}

static inline int
entry_size(const Entry *entry)
{
	return (int) sizeof(Entry) + Max(entry->key_length, 0) + Max(entry->value_length, 0) +
		   Max(entry->headers_length, 0);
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
		spill(buffer);
	if (unlikely(memory->len + size >= memory->maxlen))
		enlargeStringInfo(memory, size);

	out = memory->data + memory->len;
	memcpy(out, &entry, sizeof(Entry));
	put_bytes(put_bytes(put_bytes(out + sizeof(Entry), record->key), record->value),
			  record->headers);
	memory->len += size;
	memory_bytes += size;
	buffer->at.end += size;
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

static inline const char *
get_bytes(const char *in, int32 length, Bytes *bytes)
{
	*bytes = (Bytes){length < 0 ? NULL : in, length};
	return in + Max(length, 0);
}

/* Visits the whole records in a piece of the stream, and returns their size. */
static int
visit_piece(const char *piece, int length, BufferVisitor visitor, void *context)
{
	int used = 0;

	while (length - used >= (int) sizeof(Entry))
	{
		BufferedRecord buffered;
		Entry		   entry;
		const char	  *in = piece + used + sizeof(Entry);

		memcpy(&entry, piece + used, sizeof(Entry));
		if (entry_size(&entry) > length - used)
			break;
		buffered.partition = entry.partition;
		buffered.stray = entry.stray;
		buffered.record.offset = -1;
		buffered.record.timestamp = entry.timestamp;
		in = get_bytes(in, entry.key_length, &buffered.record.key);
		in = get_bytes(in, entry.value_length, &buffered.record.value);
		get_bytes(in, entry.headers_length, &buffered.record.headers);

		CHECK_FOR_INTERRUPTS();
		visitor(&buffered, context);
		used += entry_size(&entry);
	}
	return used;
}

static void
visit_file(TopicBuffer *buffer, BufferVisitor visitor, void *context)
{
	int	  capacity = READ_CHUNK_BYTES;
	char *chunk = palloc(capacity);

	for (int64 at = buffer->at.written; at < buffer->spilled;)
	{
		int length = (int) Min(capacity, buffer->spilled - at);
		int used;

		errno = EIO;
		if (FileRead(buffer->file, chunk, length, at, WAIT_EVENT_BUFFILE_READ) != length)
			ereport(ERROR, (errcode_for_file_access(),
							errmsg("could not read produced records from a temporary file: %m")));
		used = visit_piece(chunk, length, visitor, context);
		at += used;

		/* A record larger than the chunk. */
		if (used == 0)
		{
			capacity *= 2;
			chunk = repalloc(chunk, capacity);
		}
	}
	pfree(chunk);
}

void
buffer_visit(int32 topic_id, BufferVisitor visitor, void *context)
{
	TopicBuffer *buffer = find_buffer(topic_id);
	int			 skip = (int) Max(buffer->at.written - buffer->spilled, 0);

	if (buffer->at.written < buffer->spilled)
		visit_file(buffer, visitor, context);
	visit_piece(buffer->memory.data + skip, buffer->memory.len - skip, visitor, context);
}

void
buffer_mark_written(int32 topic_id)
{
	TopicBuffer *buffer = find_buffer(topic_id);

	undo_save(&buffer->undo, &buffer->at, sizeof(Positions));
	buffer->at.written = buffer->at.end;

	/* No rollback can need the records again. */
	if (buffer->undo == NULL)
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

/* Before a commit.  At an abort the resource owner closes them. */
void
buffer_close_files(void)
{
	ListCell *cell;

	foreach (cell, buffers)
	{
		TopicBuffer *buffer = lfirst(cell);

		if (buffer->file >= 0)
			FileClose(buffer->file);
		buffer->file = -1;
	}
}

void
buffer_end_transaction(void)
{
	buffers = NIL;
	last_used = NULL;
	memory_bytes = 0;
}
