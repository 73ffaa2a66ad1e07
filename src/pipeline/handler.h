/*
 * handler.h
 *	  A subscription's function: its stored name, and what it takes.
 *
 * A group's settings name it, as "schema.function(topics.record)".  An OID
 * would survive neither a dump nor pg_upgrade.
 */
#ifndef TOPICS_HANDLER_H
#define TOPICS_HANDLER_H

typedef struct Handler
{
	Oid	 function;
	Oid	 record_type;
	bool takes_array;
	bool takes_bytes;
} Handler;

/* The name to store.  Raises an error unless the function can be a handler. */
extern char *handler_name(Oid function);

/* Returns false if no function has that name, or it cannot be a handler. */
extern bool handler_find(const char *name, Handler *handler);

#endif
