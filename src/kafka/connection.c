/*
 * connection.c
 *	  The listener's connections: their buffers, limits and lifetimes.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "postmaster/postmaster.h"
#include "utils/memutils.h"

#include "kafka/connection.h"
#include "kafka/settings.h"
#include "read/wakeup.h"

#define MAX_REQUEST_BEFORE_LOGIN (16 * 1024)
#define READ_AHEAD				 (256 * 1024)
#define MAX_UNSENT_BYTES		 (1024 * 1024)
#define MIN_READ				 4096
#define PAUSED_RECHECK_MS		 10
#define SWEEP_INTERVAL_MS		 1000

static Connection **slots; /* an id's low half is its slot */
static int			slots_used;
static int		   *free_slots;
static int			nfree_slots;
static uint32		opened;

static dlist_head waiting = DLIST_STATIC_INIT(waiting);
static dlist_head closed = DLIST_STATIC_INIT(closed);
static Millis	  next_sweep = NEVER;

static inline int
unread(const StringInfoData *buffer)
{
	return buffer->len - buffer->cursor;
}

static void
drop_done_bytes(StringInfo buffer)
{
	memmove(buffer->data, buffer->data + buffer->cursor, unread(buffer));
	buffer->len -= buffer->cursor;
	buffer->cursor = 0;
}

static void
prepare_buffer(Connection *connection, StringInfo buffer)
{
	if (buffer->data == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(connection->context);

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

static void
count_memory(Connection *connection)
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
	prepare_buffer(connection, &connection->out);
	return &connection->out;
}

bool
connection_may_answer(Connection *connection, bool short_reply)
{
	static ConnectionId finishing;
	const Connection   *other;

	count_memory(connection);
	if (connection->paused == NULL)
		return (short_reply && unread(&connection->out) < FREE_BUFFER_BYTES / 2) ||
			   share_may_grow(&connection->out_share);
	if (!budget_is_spent(BUDGET_OUTPUT))
		return true;

	/* Paused requests may be what holds the memory, so one at a time goes on regardless. */
	other = connection_find(finishing);
	if (other == NULL || other->paused == NULL)
		finishing = connection->id;
	if (finishing != connection->id)
		connection_await(connection, AWAIT_TIME, clock_now() + PAUSED_RECHECK_MS);
	return finishing == connection->id;
}

bool
connection_is_backed_up(const Connection *connection)
{
	return unread(&connection->out) > MAX_UNSENT_BYTES;
}

Connection *
connection_find(ConnectionId id)
{
	Connection *connection = slots[(uint32) id];

	return connection != NULL && connection->id == id ? connection : NULL;
}

void
connection_await(Connection *connection, Awaited awaited, Millis wake_at)
{
	if (connection->closed)
		return;
	if (connection->awaited != AWAIT_NOTHING)
		dlist_delete(&connection->node);
	if (awaited != AWAIT_NOTHING)
		dlist_push_tail(&waiting, &connection->node);
	connection->awaited = awaited;
	connection->wake_at = wake_at;
}

void
connection_close(Connection *connection, const char *reason)
{
	int slot = (int) (uint32) connection->id;

	if (connection->closed)
		return;
	if (reason != NULL)
		ereport(LOG, (errmsg("closing Kafka connection from %s: %s", connection->host, reason)));
	connection_await(connection, AWAIT_NOTHING, NEVER);
	events_watch(&connection->watch, 0);
	share_release(&connection->in_share);
	share_release(&connection->out_share);
	if (connection->tls != NULL)
		tls_close(connection->tls);
	connection->tls = NULL;
	closesocket(connection->watch.socket);
	connection->closed = true;
	dlist_push_tail(&closed, &connection->node);
	slots[slot] = NULL;
	free_slots[nfree_slots++] = slot;
}

void
connections_close_if(bool (*test)(const Connection *, const void *), const void *argument,
					 const char *reason)
{
	for (int slot = 0; slot < slots_used; slot++)
		if (slots[slot] != NULL && test(slots[slot], argument))
			connection_close(slots[slot], reason);
}

static int32
first_frame_length(const Connection *connection)
{
	const StringInfoData *in = &connection->in;

	return unread(in) < FRAME_PREFIX_SIZE ? 0 : wire_frame_length(in->data + in->cursor);
}

bool
connection_peek(Connection *connection, Bytes *frame)
{
	int32 length = first_frame_length(connection);
	bool  logged_in = OidIsValid(connection->client.role);

	if (length < 0 || length > kafka_settings.max_request_bytes)
	{
		connection_close(connection,
						 psprintf("request length %d is outside pg_topics.kafka_max_request_size, "
								  "or the client does not speak plain Kafka",
								  length));
		return false;
	}
	if (!logged_in && length > MAX_REQUEST_BEFORE_LOGIN && !login_anonymously(connection))
		return false;
	if (unread(&connection->in) < FRAME_PREFIX_SIZE + length)
		return false;
	*frame = (Bytes){connection->in.data + connection->in.cursor + FRAME_PREFIX_SIZE, length};
	return true;
}

void
connection_consume(Connection *connection)
{
	connection->in.cursor += FRAME_PREFIX_SIZE + first_frame_length(connection);
	connection->first_is_out = false;
	connection->first_approved = false;
	connection->first_seen_at = 0;
	share_note_start(&connection->in_share);
	if (connection->awaited_topics != NULL)
		pfree(connection->awaited_topics);
	connection->awaited_topics = NULL;
	connection->nawaited_topics = 0;
}

/* With its prefix.  connection_peek refuses a length that is out of range. */
static int
first_frame_size(const Connection *connection)
{
	int32 length = first_frame_length(connection);

	return FRAME_PREFIX_SIZE +
		   (length < 0 || length > kafka_settings.max_request_bytes ? 0 : length);
}

static bool
takes_input(const Connection *connection)
{
	return !connection->input_ended && !connection->closing;
}

/* How much more input we would take now. */
static int64
input_wanted(const Connection *connection)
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

/* The buffer's last byte is never used. */
static void
resize_input(Connection *connection, int size)
{
	StringInfo in = &connection->in;

	drop_done_bytes(in);
	in->maxlen = Max(size + 1, FREE_BUFFER_BYTES);
	in->data = repalloc(in->data, in->maxlen);
}

/* Makes room for all of a large frame, once its start has come and the budget allows. */
static void
reserve_input(Connection *connection)
{
	int size = first_frame_size(connection);

	if (size < connection->in.maxlen || input_wanted(connection) > 0 || !takes_input(connection) ||
		!OidIsValid(connection->client.role) || !share_may_grow(&connection->in_share))
		return;
	resize_input(connection, size);
	share_note_start(&connection->in_share);
	count_memory(connection);
}

/* Buffers are kept for the next request only while memory is plentiful. */
static void
trim_buffers(Connection *connection)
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
	count_memory(connection);
}

static void
note_io_failure(Connection *connection)
{
	if (errno == EPROTO && connection->tls != NULL)
		connection_close(connection, psprintf("TLS failed: %s", tls_last_error()));
	else if (errno != EWOULDBLOCK && errno != EINTR)
		connection->input_ended = connection->hung_up = true;
}

static void
receive(Connection *connection)
{
	StringInfo in = &connection->in;
	int64	   wanted;

	while ((wanted = input_wanted(connection)) > 0)
	{
		int		room;
		ssize_t got;

		prepare_buffer(connection, in);
		if (in->cursor > 0 && in->maxlen - in->len <= Min(wanted, MIN_READ))
			drop_done_bytes(in);
		enlargeStringInfo(in, (int) Min(wanted, MIN_READ));
		room = (int) Min(wanted, in->maxlen - in->len - 1);
		got = connection->tls ? tls_read(connection->tls, in->data + in->len, room)
							  : recv(connection->watch.socket, in->data + in->len, room, 0);
		if (got <= 0)
		{
			if (got == 0)
				connection->input_ended = connection->hung_up = true;
			else
				note_io_failure(connection);
			return;
		}
		in->len += (int) got;
		share_note_moved(&connection->in_share, got);
		connection->active_at = clock_now();
		if (got < room && connection->tls == NULL)
			return;
	}
}

static void
transmit(Connection *connection)
{
	StringInfo out = &connection->out;

	while (unread(out) > 0)
	{
		const char *start = out->data + out->cursor;
		ssize_t		sent = connection->tls ? tls_write(connection->tls, start, unread(out))
										   : send(connection->watch.socket, start, unread(out), 0);

		if (sent <= 0)
		{
			if (sent == 0 || (errno != EWOULDBLOCK && errno != EINTR))
				connection_close(connection, NULL);
			return;
		}
		out->cursor += (int) sent;
		share_note_moved(&connection->out_share, sent);
		connection->active_at = clock_now();
	}
}

/* Requests sent before a hang-up still count, as with acks=0; a wait for records does not. */
static bool
is_finished(const Connection *connection)
{
	if (connection->closing)
		return unread(&connection->out) == 0;
	if (!connection->input_ended)
		return false;
	if (connection->awaited == AWAIT_RECORDS || connection->first_is_out)
		return true;
	return connection->unanswered == 0 && connection->awaited == AWAIT_NOTHING &&
		   !connection->out_share.queued && unread(&connection->out) == 0;
}

static void
serve(Connection *connection)
{
	uint32 events = 0;
	bool   was_backed_up;

	connection_await(connection, AWAIT_NOTHING, NEVER);
	if (!connection->closed && connection->tls != NULL && tls_has_input(connection->tls))
		receive(connection);
	dispatch_requests(connection);
	was_backed_up = connection_is_backed_up(connection);
	if (!connection->closed)
		transmit(connection);
	if (was_backed_up && !connection_is_backed_up(connection))
		connection_await(connection, AWAIT_TIME, 0);
	if (is_finished(connection))
		connection_close(connection, NULL);
	if (connection->closed)
		return;

	trim_buffers(connection);
	reserve_input(connection);
	if (input_wanted(connection) > 0)
		events |= WL_SOCKET_READABLE;
	if (unread(&connection->out) > 0 || (connection->tls && tls_wants_to_write(connection->tls)))
		events |= WL_SOCKET_WRITEABLE;
	if (events == 0 && !connection->hung_up)
		events = WL_SOCKET_CLOSED;
	events_watch(&connection->watch, events);

	/* The socket will not tell us of input that OpenSSL already holds. */
	if ((events & WL_SOCKET_READABLE) && connection->tls && tls_has_input(connection->tls))
		connection_await(connection, AWAIT_TIME, 0);
}

static void
socket_ready(Watch *watch, uint32 events)
{
	Connection *connection = (Connection *) watch;

	if (events & WL_SOCKET_CLOSED)
		connection->hung_up = true;
	if ((events & WL_SOCKET_READABLE) || connection->tls != NULL)
		receive(connection);
	serve(connection);
}

void
connections_init(void)
{
	slots = MemoryContextAllocZero(TopMemoryContext,
								   kafka_settings.max_connections * sizeof(Connection *));
	free_slots = MemoryContextAlloc(TopMemoryContext, kafka_settings.max_connections * sizeof(int));
}

void
connection_open(pgsocket socket, const char *host)
{
	static Millis next_complaint;
	MemoryContext context;
	Connection	 *connection;
	Millis		  now = clock_now();
	int			  slot;

	if (nfree_slots == 0 && slots_used == kafka_settings.max_connections)
	{
		if (now >= next_complaint)
		{
			ereport(LOG, (errcode(ERRCODE_TOO_MANY_CONNECTIONS),
						  errmsg("refusing Kafka connection from %s: too many connections", host),
						  errhint("Raise pg_topics.kafka_max_connections.")));
			next_complaint = now + SWEEP_INTERVAL_MS;
		}
		closesocket(socket);
		return;
	}
	slot = nfree_slots > 0 ? free_slots[--nfree_slots] : slots_used++;
	opened = opened % PG_INT32_MAX + 1;

	context = AllocSetContextCreate(TopMemoryContext, "Kafka connection", ALLOCSET_SMALL_SIZES);
	connection = MemoryContextAlloc(context, sizeof(Connection));
	*connection = (Connection){.watch = {socket, socket_ready},
							   .id = (uint64) opened << 32 | slot,
							   .context = context,
							   .in_share = {BUDGET_INPUT, connection, .moved_at = now},
							   .out_share = {BUDGET_OUTPUT, connection, .moved_at = now},
							   .opened_at = now,
							   .active_at = now};
	strlcpy(connection->host, host, sizeof(connection->host));
	slots[slot] = connection;
	next_sweep = Min(next_sweep, now + SWEEP_INTERVAL_MS);

	events_watch(&connection->watch, WL_SOCKET_READABLE);
	if (kafka_settings.tls == TLS_ON && (connection->tls = tls_open(socket)) == NULL)
		connection_close(connection, "out of memory");
}

/* One that waits for memory or for a worker is not to blame for the input that it holds. */
static bool
is_hoarding(Connection *connection, Millis now)
{
	if (connection->in_share.queued || connection->out_share.queued || connection->paused != NULL ||
		connection->awaited == AWAIT_WORKER ||
		(connection->unanswered > 0 && connection->worker != NULL))
		share_note_start(&connection->in_share);
	return share_is_hoarding(&connection->in_share, now) ||
		   (share_is_hoarding(&connection->out_share, now) && unread(&connection->out) > 0);
}

static void
sweep(Millis now)
{
	for (int slot = 0; slot < slots_used; slot++)
	{
		Connection *connection = slots[slot];
		Millis		idle;

		if (connection == NULL)
			continue;
		idle = now - connection->active_at;
		trim_buffers(connection);
		if (!OidIsValid(connection->client.role) &&
			now - connection->opened_at > (Millis) AuthenticationTimeout * 1000)
			connection_close(connection, "it did not log in within authentication_timeout");
		else if (kafka_settings.idle_timeout_ms > 0 && idle > kafka_settings.idle_timeout_ms &&
				 connection->unanswered == 0 && connection->awaited == AWAIT_NOTHING)
			connection_close(connection, NULL);
		else if (is_hoarding(connection, now))
			connection_close(connection, "it is too slow, and others wait for memory within "
										 "pg_topics.kafka_max_buffer_size");
		else if (idle > SWEEP_INTERVAL_MS)
		{
			release_if_empty(&connection->in);
			release_if_empty(&connection->out);
			count_memory(connection);
		}
	}
	next_sweep = nfree_slots == slots_used ? NEVER : now + SWEEP_INTERVAL_MS;
}

static bool
has_new_commits(const Connection *connection)
{
	for (int i = 0; i < connection->nawaited_topics; i++)
		if (wakeup_count(connection->awaited_topics[i].topic_id) !=
			connection->awaited_topics[i].commits)
			return true;
	return false;
}

static void
serve_waiting(Millis now, bool workers_progressed)
{
	List	  *due = NIL;
	ListCell  *cell;
	dlist_iter iter;

	dlist_foreach (iter, &waiting)
	{
		Connection *connection = dlist_container(Connection, node, iter.cur);

		if (now >= connection->wake_at ||
			(connection->awaited == AWAIT_WORKER && workers_progressed) ||
			(connection->awaited == AWAIT_RECORDS && has_new_commits(connection)))
			due = lappend(due, connection);
	}
	foreach (cell, due)
		serve(lfirst(cell));
}

/* Returns whether some are left who could be served. */
static bool
serve_queued(void)
{
	for (Budget budget = 0; budget < BUDGET_COUNT; budget++)
	{
		Connection *connection;

		while ((connection = budget_next(budget)) != NULL)
			serve(connection);
	}
	return budget_can_admit(BUDGET_INPUT);
}

Millis
connections_tend(bool workers_progressed)
{
	Millis	   now = clock_now();
	Millis	   next;
	bool	   armed = false;
	dlist_iter iter;

	wakeup_disarm();
	serve_waiting(now, workers_progressed);
	if (now >= next_sweep)
		sweep(now);
	next = serve_queued() ? now : next_sweep;
	while (!dlist_is_empty(&closed))
		MemoryContextDelete(
			dlist_container(Connection, node, dlist_pop_head_node(&closed))->context);

	dlist_foreach (iter, &waiting)
	{
		Connection *connection = dlist_container(Connection, node, iter.cur);

		next = Min(next, connection->wake_at);
		if (connection->awaited != AWAIT_RECORDS)
			continue;
		if (!armed)
			wakeup_arm();
		armed = true;
		if (has_new_commits(connection))
			return now;
	}
	return next;
}
