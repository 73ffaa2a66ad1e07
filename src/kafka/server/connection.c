/*
 * connection.c
 *	  The listener's connections: opening, finding and closing them, and what they wait for.
 */
#include "postgres.h"

#include <unistd.h>

#include "utils/memutils.h"

#include "kafka/process/registry.h"
#include "kafka/process/settings.h"
#include "kafka/server/connection.h"

#define COMPLAINT_INTERVAL_MS 1000

static Connection **slots; /* an id's low half is its slot */
static int			slots_used;
static int		   *free_slots;
static int			nfree_slots;
static uint32		opened;

static dlist_head waiting = DLIST_STATIC_INIT(waiting);
static dlist_head lines[TIER_COUNT];
static int		  nin_line;
static dlist_head closed = DLIST_STATIC_INIT(closed);

static void (*on_ready)(Watch *watch, uint32 events);

void
connections_init(void (*ready)(Watch *watch, uint32 events))
{
	on_ready = ready;
	registry_start();
	slots = MemoryContextAllocZero(TopMemoryContext,
								   kafka_settings.max_connections * sizeof(Connection *));
	free_slots = MemoryContextAlloc(TopMemoryContext, kafka_settings.max_connections * sizeof(int));
}

void
connection_open(pgsocket socket, const SockAddr *address, const char *host)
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
			next_complaint = now + COMPLAINT_INTERVAL_MS;
		}
		closesocket(socket);
		return;
	}
	slot = nfree_slots > 0 ? free_slots[--nfree_slots] : slots_used++;
	opened = opened % PG_INT32_MAX + 1;

	context = AllocSetContextCreate(TopMemoryContext, "Kafka connection", ALLOCSET_SMALL_SIZES);
	connection = MemoryContextAlloc(context, sizeof(Connection));
	*connection = (Connection){.watch = {socket, on_ready},
							   .id = (uint64) opened << 32 | slot,
							   .context = context,
							   .in_share = {BUDGET_INPUT, connection, .moved_at = now},
							   .out_share = {BUDGET_OUTPUT, connection, .moved_at = now},
							   .cost = COST_UNKNOWN,
							   .job_cost = COST_UNKNOWN,
							   .opened_at = now,
							   .news.connected_at = now,
							   .active_at = now};
	strlcpy(connection->host, host, sizeof(connection->host));
	connection->address = *address;
	slots[slot] = connection;
	registry_open(slot, address, kafka_settings.tls == TLS_ON);

	events_watch(&connection->watch, WL_SOCKET_READABLE);
	if (kafka_settings.tls == TLS_ON && (connection->tls = tls_open(socket)) == NULL)
		connection_close(connection, "out of memory");
}

Connection *
connection_find(ConnectionId id)
{
	Connection *connection = slots[(uint32) id];

	return connection != NULL && connection->id == id ? connection : NULL;
}

List *
connections_list(void)
{
	List *connections = NIL;

	for (int slot = 0; slot < slots_used; slot++)
		if (slots[slot] != NULL)
			connections = lappend(connections, slots[slot]);
	return connections;
}

bool
connections_exist(void)
{
	return nfree_slots < slots_used;
}

void
connection_await(Connection *connection, Awaited awaited, Millis wake_at)
{
	Assert(awaited != AWAIT_TURN);

	/* One that is about to be served keeps its place. */
	if (connection->closed || (connection->awaited == AWAIT_TURN && awaited != AWAIT_NOTHING))
		return;
	nin_line -= connection->awaited == AWAIT_TURN;
	if (connection->awaited != AWAIT_NOTHING)
		dlist_delete(&connection->node);
	if (awaited != AWAIT_NOTHING)
		dlist_push_tail(&waiting, &connection->node);
	connection->awaited = awaited;
	connection->wake_at = wake_at;
}

void
connection_join_line(Connection *connection, Tier tier)
{
	if (connection->closed || connection->awaited == AWAIT_TURN)
		return;
	connection_await(connection, AWAIT_NOTHING, NEVER);
	connection->awaited = AWAIT_TURN;
	dlist_push_tail(&lines[tier], &connection->node);
	nin_line++;
}

bool
connections_line_is_empty(Tier tier)
{
	return dlist_is_empty(&lines[tier]);
}

/* New connections are served from both ends, so one that comes after a crowd need not wait for it. */
Connection *
connections_next_in_line(Tier tier)
{
	static bool newest;

	newest ^= tier == TIER_UNKNOWN;
	return tier == TIER_UNKNOWN && newest ? dlist_tail_element(Connection, node, &lines[tier])
										  : dlist_head_element(Connection, node, &lines[tier]);
}

int
connections_in_line(void)
{
	return nin_line;
}

dlist_head *
connections_waiting(void)
{
	return &waiting;
}

void
connection_close(Connection *connection, const char *reason)
{
	int slot = connection_slot(connection);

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
	registry_close(slot);
	closesocket(connection->watch.socket);
	connection->closed = true;
	dlist_push_tail(&closed, &connection->node);
	Assert(slots[slot] == connection);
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

void
connections_free_closed(void)
{
	while (!dlist_is_empty(&closed))
	{
		Connection *connection = dlist_container(Connection, node, dlist_pop_head_node(&closed));

		if (connection->in.data != NULL)
			pfree(connection->in.data);
		if (connection->out.data != NULL)
			pfree(connection->out.data);
		MemoryContextDelete(connection->context);
	}
}
