/*
 * serve.c
 *	  Giving each connection its turn, and closing those that are idle or too slow.
 */
#include "postgres.h"

#include "postmaster/postmaster.h"

#include "kafka/dispatch.h"
#include "kafka/process/settings.h"
#include "kafka/serve.h"
#include "kafka/server/buffers.h"
#include "kafka/server/socket_io.h"
#include "read/wakeup.h"

#define SWEEP_INTERVAL_MS 1000

static Millis next_sweep = NEVER;

/*
 * Whether the connection can be closed.  Requests sent before a hang-up are
 * still carried out, because a producer with acks=0 does not wait.  A request
 * that only waits for its answer is dropped.
 */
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

/* Handles requests, sends responses, and decides which of the socket's events to wait for. */
static void
serve(Connection *connection)
{
	uint32 events = 0;
	bool   was_backed_up;

	connection_await(connection, AWAIT_NOTHING, NEVER);
	if (!connection->closed && connection->tls != NULL && tls_has_input(connection->tls))
		connection_receive(connection);
	dispatch_requests(connection);
	was_backed_up = connection_is_backed_up(connection);
	if (!connection->closed)
		connection_transmit(connection);
	if (was_backed_up && !connection_is_backed_up(connection))
		connection_await(connection, AWAIT_TIME, 0);
	if (is_finished(connection))
		connection_close(connection, NULL);
	if (connection->closed)
		return;

	connection_trim_buffers(connection);
	connection_reserve_input(connection);
	if (connection_input_wanted(connection) > 0)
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

void
serve_socket(Watch *watch, uint32 events)
{
	Connection *connection = (Connection *) watch;

	if (events & WL_SOCKET_CLOSED)
		connection->hung_up = true;
	if ((events & WL_SOCKET_READABLE) || connection->tls != NULL)
		connection_receive(connection);
	serve(connection);
}

/* A connection that waits for memory or for a worker is not to blame for holding its input. */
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
	List	 *connections = connections_list();
	ListCell *cell;

	foreach (cell, connections)
	{
		Connection *connection = lfirst(cell);
		Millis		idle = now - connection->active_at;

		connection_trim_buffers(connection);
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
			connection_free_empty_buffers(connection);
	}
	next_sweep = connections_exist() ? now + SWEEP_INTERVAL_MS : NEVER;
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

	dlist_foreach (iter, connections_waiting())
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

/* Serves those that wait for memory.  Returns whether more of them could be served at once. */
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
	if (next_sweep == NEVER && connections_exist())
		next_sweep = now + SWEEP_INTERVAL_MS;
	if (now >= next_sweep)
		sweep(now);
	next = serve_queued() ? now : next_sweep;
	connections_free_closed();

	dlist_foreach (iter, connections_waiting())
	{
		Connection *connection = dlist_container(Connection, node, iter.cur);

		next = Min(next, connection->wake_at);
		if (connection->awaited != AWAIT_RECORDS)
			continue;

		/* Ask to be woken first and look second, so that no commit falls in between. */
		if (!armed)
			wakeup_arm();
		armed = true;
		if (has_new_commits(connection))
			return now;
	}
	return next;
}
