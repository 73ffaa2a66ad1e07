/*
 * serve.c
 *	  Giving each connection its turn.
 *
 * A connection that has something to do joins the line of its tier.  Each round
 * of the listener's loop gives every line some time, and then looks at the
 * sockets again.  TLS handshakes take place within turns too.
 */
#include "postgres.h"

#include "kafka/dispatch.h"
#include "kafka/serve.h"
#include "kafka/server/buffers.h"
#include "kafka/server/socket_io.h"
#include "kafka/server/sweep.h"
#include "read/wakeup.h"

/* A tier starts no more turns in a round once they have taken this long. */
#define TIER_MICROS 5000

static Micros spent_in_round[TIER_COUNT];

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

/*
 * Handles requests, sends responses, and decides which of the socket's events to
 * wait for.  Returns whether there were requests.
 */
static bool
serve(Connection *connection)
{
	uint32 events = 0;
	bool   was_backed_up;
	bool   handled;

	connection_await(connection, AWAIT_NOTHING, NEVER);
	if (connection->has_event || (connection->tls != NULL && tls_has_input(connection->tls)))
		connection_receive(connection);
	connection->has_event = false;
	handled = dispatch_requests(connection);
	was_backed_up = connection_is_backed_up(connection);
	if (!connection->closed)
		connection_transmit(connection);
	if (was_backed_up && !connection_is_backed_up(connection))
		connection_await(connection, AWAIT_TIME, 0);
	if (is_finished(connection))
		connection_close(connection, NULL);
	if (connection->closed)
		return handled;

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
	return handled;
}

/* Serves the connection, notes what its work costs, and returns how long the turn took. */
static Micros
take_turn(Connection *connection)
{
	Micros began_at = clock_micros();
	bool   resumes = connection->paused != NULL;
	bool   handled = serve(connection);
	Micros spent = clock_micros() - began_at;

	if (resumes)
		connection->cost += spent;
	else if (handled && connection->paused == NULL)
		connection->cost = spent;
	else if (handled || connection->cost != COST_UNKNOWN)
		connection->cost = Max(connection->cost, spent);
	return spent;
}

static Tier
tier_for_turn(const Connection *connection)
{
	return tier_of(connection->awaited == AWAIT_WORKER ? connection->job_cost : connection->cost);
}

void
serve_socket(Watch *watch, uint32 events)
{
	Connection *connection = (Connection *) watch;
	Tier		tier = tier_for_turn(connection);

	if (events & WL_SOCKET_CLOSED)
		connection->hung_up = true;
	connection->has_event |= (events & WL_SOCKET_READABLE) || connection->tls != NULL;
	if (connection->awaited != AWAIT_TURN && connections_line_is_empty(tier) &&
		spent_in_round[tier] < TIER_MICROS)
		spent_in_round[tier] += take_turn(connection);
	else
		connection_join_line(connection, tier);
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
line_up_waiting(Millis now, bool workers_progressed)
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
		connection_join_line(lfirst(cell), tier_for_turn(lfirst(cell)));
}

/* Each tier is first in its turn, as the first may take the last room in a worker's queue. */
static void
serve_lines(void)
{
	static Tier first;

	first = (first + 1) % TIER_COUNT;
	for (int i = 0; i < TIER_COUNT; i++)
	{
		Tier tier = (first + i) % TIER_COUNT;

		for (Micros spent = 0; spent < TIER_MICROS && !connections_line_is_empty(tier);)
			spent += take_turn(connections_next_in_line(tier));
		spent_in_round[tier] = 0;
	}
}

/* Serves those that wait for memory. */
static void
serve_queued(Budget budget)
{
	for (Micros spent = 0; spent < TIER_MICROS && budget_can_admit(budget);)
	{
		spent += take_turn(budget_next(budget));
		budget_end_admission(budget);
	}
}

Millis
connections_tend(bool workers_progressed)
{
	Millis	   now = clock_now();
	Millis	   next;
	bool	   armed = false;
	dlist_iter iter;

	wakeup_disarm();
	line_up_waiting(now, workers_progressed);
	serve_lines();
	serve_queued(BUDGET_INPUT);
	serve_queued(BUDGET_OUTPUT);
	next = connections_sweep();
	connections_free_closed();
	if (connections_in_line() > 0 || budget_can_admit(BUDGET_INPUT) ||
		budget_can_admit(BUDGET_OUTPUT))
		return now;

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
