/*
 * dispatch.h
 *	  Takes a connection's requests, in order, to their handlers.
 */
#ifndef TOPICS_KAFKA_DISPATCH_H
#define TOPICS_KAFKA_DISPATCH_H

#include "kafka/server/connection.h"

/* Handles as many of its requests as this turn allows, and returns whether there were any. */
extern bool dispatch_requests(Connection *connection);

#endif
