/*
 * events.h
 *	  Waiting for the latch and for a changing set of sockets.
 */
#ifndef TOPICS_KAFKA_EVENTS_H
#define TOPICS_KAFKA_EVENTS_H

#include "lib/ilist.h"
#include "storage/latch.h"

#include "kafka/process/clock.h"

typedef struct Watch Watch;

struct Watch
{
	pgsocket socket;
	void (*ready)(Watch *watch, uint32 events);

	/* These belong to events.c, and must start as zeros. */
	uint32	   events;
	int		   position;
	dlist_node node;
};

/* Sets the WL_SOCKET_ events of interest.  Set 0 before closing the socket. */
extern void events_watch(Watch *watch, uint32 events);

/* Waits, calls "ready" for each socket that is, and leaves the latch reset. */
extern void events_wait(Millis until);

#endif
