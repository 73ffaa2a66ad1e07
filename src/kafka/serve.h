/*
 * serve.h
 *	  Giving each connection its turn, and closing those that are idle or too slow.
 */
#ifndef TOPICS_KAFKA_SERVE_H
#define TOPICS_KAFKA_SERVE_H

#include "kafka/server/events.h"

/* Serves the connection whose socket has these events. */
extern void serve_socket(Watch *watch, uint32 events);

/* Serves those whose wait is over, closes idle ones, and returns when to call again. */
extern Millis connections_tend(bool workers_progressed);

#endif
