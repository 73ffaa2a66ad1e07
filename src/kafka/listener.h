/*
 * listener.h
 *	  The process that owns the sockets, coordinates the groups and serves reads.
 */
#ifndef TOPICS_KAFKA_LISTENER_H
#define TOPICS_KAFKA_LISTENER_H

/* Defines the settings and registers the listener, if the library is being preloaded. */
extern void kafka_init(void);

#endif
