/*
 * buffers.c
 *	  A connection's input and output buffers, and their share of the budgets.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "kafka/process/settings.h"
#include "kafka/server/buffers.h"

#define READ_AHEAD		 (256 * 1024)
#define MAX_UNSENT_BYTES (1024 * 1024)
#define MIN_READ		 4096

static void
drop_done_bytes(StringInfo buffer)
{
	memmove(buffer->data, buffer->data + buffer->cursor, unread(buffer));
	buffer->len -= buffer->cursor;
	buffer->cursor = 0;
}

/*
 * Allocates the buffer, or moves its unread bytes to the front when they are at
 * most half.  It is not in the connection's context, as a job may outlive that.
 */
static void
prepare_buffer(StringInfo buffer)
{
	if (buffer->data == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

		initStringInfo(buffer);
		MemoryContextSwitchTo(previous);
	}
	else if (buffer->cursor > 0 && buffer->cursor >= unread(buffer))
		drop_done_bytes(buffer);
}

static void
release_if_empty(StringInfo buffer)
{
	if (buffer->data != NULL && unread(buffer) == 0)
	{
		pfree(buffer->data);
		*buffer = (StringInfoData){0};
	}
}

static int64
counted_bytes(const StringInfoData *buffer)
{
	return buffer->maxlen > FREE_BUFFER_BYTES ? buffer->maxlen : 0;
}

void
connection_count_memory(Connection *connection)
{
	int64 paused = 0;

	if (connection->closed)
		return;
	if (connection->paused != NULL)
		paused = (int64) MemoryContextMemAllocated(GetMemoryChunkContext(connection->paused), true);
	share_set(&connection->in_share, counted_bytes(&connection->in));
	share_set(&connection->out_share, counted_bytes(&connection->out) + paused);
}

StringInfo
connection_output(Connection *connection)
{
	if (unread(&connection->out) == 0)
		share_note_start(&connection->out_share);
	prepare_buffer(&connection->out);
	return &connection->out;
}

bool
connection_is_backed_up(const Connection *connection)
{
	return unread(&connection->out) > MAX_UNSENT_BYTES;
}

int32
connection_frame_length(const Connection *connection)
{
	const StringInfoData *in = &connection->in;

	return unread(in) < FRAME_PREFIX_SIZE ? 0 : wire_frame_length(in->data + in->cursor);
}

bool
connection_peek(const Connection *connection, Bytes *frame)
{
	int32 length = connection_frame_length(connection);

	Assert(length >= 0 && length <= kafka_settings.max_request_bytes);
	if (unread(&connection->in) < FRAME_PREFIX_SIZE + length)
		return false;
	*frame = (Bytes){connection->in.data + connection->in.cursor + FRAME_PREFIX_SIZE, length};
	return true;
}

void
connection_consume(Connection *connection)
{
	connection->in.cursor += FRAME_PREFIX_SIZE + connection_frame_length(connection);
	Assert(unread(&connection->in) >= 0 && connection->paused == NULL);
	connection->first_is_out = false;
	connection->first_approved = false;
	connection->first_needs_room = false;
	connection->first_seen_at = 0;
	share_note_start(&connection->in_share);
	if (connection->awaited_topics != NULL)
		pfree(connection->awaited_topics);
	connection->awaited_topics = NULL;
	connection->nawaited_topics = 0;
}

void *
connection_give_up_frame(Connection *connection)
{
	StringInfoData old;

	connection_consume(connection);
	old = connection->in;
	connection->in = (StringInfoData){0};
	prepare_buffer(&connection->in);
	appendBinaryStringInfo(&connection->in, old.data + old.cursor, unread(&old));
	connection_count_memory(connection);
	return old.data;
}

/* The size includes the prefix.  A bad length counts as 0; the dispatcher will refuse it. */
static int
first_frame_size(const Connection *connection)
{
	int32 length = connection_frame_length(connection);

	return FRAME_PREFIX_SIZE +
		   (length < 0 || length > kafka_settings.max_request_bytes ? 0 : length);
}

bool
connection_lacks_input(const Connection *connection)
{
	return unread(&connection->in) < first_frame_size(connection);
}

static bool
takes_input(const Connection *connection)
{
	return !connection->input_ended && !connection->closing;
}

int64
connection_input_wanted(const Connection *connection)
{
	int limit = FRAME_PREFIX_SIZE + MAX_REQUEST_BEFORE_LOGIN;

	if (!takes_input(connection))
		return 0;
	if (OidIsValid(connection->client.role))
	{
		int size = first_frame_size(connection);

		if (!budget_is_tight(BUDGET_INPUT))
			limit = READ_AHEAD - 1;
		if (size < connection->in.maxlen)
			limit = Max(limit, size);
	}
	return Max(0, limit - unread(&connection->in));
}

int
connection_input_room(Connection *connection)
{
	StringInfo in = &connection->in;
	int64	   wanted = connection_input_wanted(connection);

	if (wanted == 0)
		return 0;
	prepare_buffer(in);
	if (in->cursor > 0 && in->maxlen - in->len <= Min(wanted, MIN_READ))
		drop_done_bytes(in);
	enlargeStringInfo(in, (int) Min(wanted, MIN_READ));
	return (int) Min(wanted, in->maxlen - in->len - 1);
}

/* A StringInfo keeps its last byte for a terminator, so the buffer is one byte longer. */
static void
resize_input(Connection *connection, int size)
{
	StringInfo in = &connection->in;

	Assert(size >= unread(in));
	drop_done_bytes(in);
	in->maxlen = Max(size + 1, FREE_BUFFER_BYTES);
	in->data = repalloc(in->data, in->maxlen);
}

void
connection_reserve_input(Connection *connection)
{
	int size = first_frame_size(connection);

	if (size < connection->in.maxlen || connection_input_wanted(connection) > 0 ||
		!takes_input(connection) || !OidIsValid(connection->client.role) ||
		(connection->unanswered > 0 && budget_is_tight(BUDGET_INPUT)))
		return;
	share_set_proven(&connection->in_share,
					 size <= USUAL_REQUEST_BYTES && connection->job_cost != COST_UNKNOWN);
	if (!share_may_grow(&connection->in_share))
		return;
	resize_input(connection, size);
	share_note_start(&connection->in_share);
	connection_count_memory(connection);
}

void
connection_trim_buffers(Connection *connection)
{
	StringInfo in = &connection->in;

	if (budget_is_tight(BUDGET_OUTPUT) && counted_bytes(&connection->out) > 0)
		release_if_empty(&connection->out);
	if (budget_is_tight(BUDGET_INPUT) && counted_bytes(in) > 0)
	{
		int size = first_frame_size(connection);
		int needed = Max(unread(in), size < in->maxlen ? size : 0);

		if (needed + 1 < in->maxlen)
			resize_input(connection, needed);
	}
	connection_count_memory(connection);
}

void
connection_free_empty_buffers(Connection *connection)
{
	release_if_empty(&connection->in);
	release_if_empty(&connection->out);
	connection_count_memory(connection);
}
