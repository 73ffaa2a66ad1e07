/*
 * events.c
 *	  Waiting for the latch and for a changing set of sockets.
 *
 * A WaitEventSet can neither grow nor drop a socket.  But the kernel forgets
 * a socket once it is closed, so we leave its position vacant, and build a new
 * set only when the positions run out or a vacant one reports an event.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "kafka/server/events.h"

#define EVENTS_PER_WAIT 1024

static dlist_head	 watches = DLIST_STATIC_INIT(watches);
static int			 nwatches;
static WaitEventSet *set; /* NULL if it must be built */
static Watch	   **by_position;
static int			 capacity;
static int			 used;

static void
add_to_set(Watch *watch)
{
	watch->position = AddWaitEventToSet(set, watch->events, watch->socket, NULL, NULL);
	by_position[watch->position] = watch;
	used = watch->position + 1;
}

static void
discard_set(void)
{
	if (set != NULL)
		FreeWaitEventSet(set);
	set = NULL;
}

static void
build_set(void)
{
	dlist_iter iter;

	if (by_position != NULL)
		pfree(by_position);
	capacity = 2 * nwatches + 64;
	by_position = MemoryContextAllocZero(TopMemoryContext, capacity * sizeof(Watch *));
	set = create_wait_event_set_compat(capacity);
	AddWaitEventToSet(set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	used = AddWaitEventToSet(set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL) + 1;
	dlist_foreach (iter, &watches)
		add_to_set(dlist_container(Watch, node, iter.cur));
}

void
events_watch(Watch *watch, uint32 events)
{
	uint32 before = watch->events;

	if (events == before)
		return;
	watch->events = events;
	if (events == 0)
	{
		dlist_delete(&watch->node);
		nwatches--;
		if (watch->position > 0)
			by_position[watch->position] = NULL;
	}
	else if (before == 0)
	{
		dlist_push_tail(&watches, &watch->node);
		nwatches++;
		/* A socket that was watched before may still be in the set, and cannot be added twice. */
		if (watch->position > 0 || used == capacity)
			discard_set();
		watch->position = 0;
		if (set != NULL)
			add_to_set(watch);
	}
	else if (set != NULL)
		ModifyWaitEvent(set, watch->position, events, NULL);
}

void
events_wait(Millis until)
{
	WaitEvent occurred[EVENTS_PER_WAIT];
	Watch	 *ready[EVENTS_PER_WAIT];
	int		  count;

	if (set == NULL)
		build_set();
	count =
		WaitEventSetWait(set, clock_timeout(until), occurred, EVENTS_PER_WAIT, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);

	/* A wait may report a set latch alone, and under load it is always set.  So look again. */
	if (count == 1 && occurred[0].events == WL_LATCH_SET)
		count = WaitEventSetWait(set, 0, occurred, EVENTS_PER_WAIT, PG_WAIT_EXTENSION);

	for (int i = 0; i < count; i++)
	{
		ready[i] = by_position[occurred[i].pos];
		if (ready[i] == NULL && occurred[i].events != WL_LATCH_SET)
			discard_set();
	}
	for (int i = 0; i < count; i++)
		if (ready[i] != NULL && ready[i]->events != 0)
			ready[i]->ready(ready[i], occurred[i].events);
}
