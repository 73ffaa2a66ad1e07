/*
 * sweep.c
 *	  Closing the connections that are idle, or that hold memory and are too slow.
 *
 * A slow client is left alone unless others wait for memory.  Even then it has
 * some seconds, as a consumer may be busy with its last records.  But a crowd of
 * them would make everyone wait that long, so a crowd is thinned out sooner.
 */
#include "postgres.h"

#include "postmaster/postmaster.h"

#include "kafka/process/settings.h"
#include "kafka/server/buffers.h"
#include "kafka/server/socket_io.h"
#include "kafka/server/sweep.h"

#define INTERVAL_MS			1000
#define PRESSED_INTERVAL_MS 100 /* while some wait for memory */

#define PATIENCE_MS		  5000
#define CROWD_PATIENCE_MS 400

/* A crowd is this many that stall or wait.  Each sweep closes a part, so more are always due. */
#define CROWD		 16
#define CLOSE_ONE_IN 4

static const char *const too_slow =
	"it is too slow, and others wait for memory within pg_topics.kafka_max_buffer_size";

/* A connection that waits for memory, a turn or a worker is not to blame for holding its input. */
static bool
waits_for_us(const Connection *connection)
{
	return connection->in_share.queued || connection->out_share.queued ||
		   connection->paused != NULL || connection->awaited == AWAIT_WORKER ||
		   (connection->awaited == AWAIT_TURN && connection->has_event) ||
		   (connection->unanswered > 0 && connection->worker != NULL);
}

/* How long the connection has held memory of this budget without moving its bytes. */
static Millis
stalled_for(Connection *connection, Budget budget, Millis now)
{
	Share *share = budget == BUDGET_INPUT ? &connection->in_share : &connection->out_share;

	if (connection->closed || share->bytes == 0 ||
		(budget == BUDGET_OUTPUT && unread(&connection->out) == 0))
		return 0;
	return now - share->moved_at;
}

static int
compare_stalls(const ListCell *a, const ListCell *b)
{
	Millis first = ((const Share *) lfirst(a))->moved_at;
	Millis second = ((const Share *) lfirst(b))->moved_at;

	return (first > second) - (first < second);
}

static void
close_stalled(List *connections, Budget budget, Millis now)
{
	List	 *stalled = NIL;
	int		  count;
	ListCell *cell;

	foreach (cell, connections)
	{
		Connection *connection = lfirst(cell);
		Millis		stall = stalled_for(connection, budget, now);

		if (stall > PATIENCE_MS)
			connection_close(connection, too_slow);
		else if (stall > CROWD_PATIENCE_MS && budget == BUDGET_OUTPUT)
			stalled = lappend(stalled, &connection->out_share);
		else if (stall > CROWD_PATIENCE_MS && connection_lacks_input(connection))
			stalled = lappend(stalled, &connection->in_share);
	}
	if (stalled == NIL || list_length(stalled) + budget_queue_length(budget) < CROWD)
		return;
	list_sort(stalled, compare_stalls);
	count =
		Min((list_length(stalled) + CLOSE_ONE_IN - 1) / CLOSE_ONE_IN, budget_queue_length(budget));
	for (int i = 0; i < count; i++)
	{
		Connection *connection = ((Share *) list_nth(stalled, i))->connection;

		/* A socket says that it is writable only once it is far from full, so try it. */
		if (budget == BUDGET_OUTPUT)
			connection_transmit(connection);
		if (stalled_for(connection, budget, now) > CROWD_PATIENCE_MS)
			connection_close(connection, too_slow);
	}
}

/* An undeclared client gets some time more, in which admit_silent_clients tries to log it in. */
static Millis
login_deadline(const Connection *connection)
{
	return connection->opened_at + (Millis) AuthenticationTimeout * 1000 +
		   (connection_is_undeclared(connection) ? PATIENCE_MS : 0);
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
		if (waits_for_us(connection))
			share_note_start(&connection->in_share);
		if (!OidIsValid(connection->client.role) && now > login_deadline(connection))
			connection_close(connection, "it did not log in within authentication_timeout");
		else if (kafka_settings.idle_timeout_ms > 0 && idle > kafka_settings.idle_timeout_ms &&
				 connection->unanswered == 0 && connection->awaited == AWAIT_NOTHING)
			connection_close(connection, NULL);
		else if (idle > INTERVAL_MS)
			connection_free_empty_buffers(connection);
	}

	/* Short replies wait for no budget, so unread ones can spend it with nobody in the queue. */
	if (budget_queue_length(BUDGET_OUTPUT) > 0 || budget_is_spent(BUDGET_OUTPUT))
		close_stalled(connections, BUDGET_OUTPUT, now);
	if (budget_queue_length(BUDGET_INPUT) > 0)
		close_stalled(connections, BUDGET_INPUT, now);
}

Millis
connections_sweep(void)
{
	static Millis swept_at;
	Millis		  now = clock_now();
	bool   pressed = budget_queue_length(BUDGET_INPUT) + budget_queue_length(BUDGET_OUTPUT) > 0;
	Millis interval = pressed ? PRESSED_INTERVAL_MS : INTERVAL_MS;

	if (now >= swept_at + interval)
	{
		sweep(now);
		swept_at = now;
	}
	return connections_exist() ? swept_at + interval : NEVER;
}
