/*
 * dispatch.h
 *	  Takes a connection's requests, in order, to their handlers.
 */
#ifndef TOPICS_KAFKA_DISPATCH_H
#define TOPICS_KAFKA_DISPATCH_H

#include "kafka/server/connection.h"

/* Handles as many of the connection's requests as it can in this turn. */
extern void dispatch_requests(Connection *connection);

#endif
