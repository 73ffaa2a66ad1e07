/*
 * socket_io.h
 *	  Moving bytes between a connection's socket and its buffers.
 */
#ifndef TOPICS_KAFKA_SOCKET_IO_H
#define TOPICS_KAFKA_SOCKET_IO_H

#include "kafka/server/connection.h"

/* Each does as much as it can without waiting, and may close the connection. */
extern void connection_receive(Connection *connection);
extern void connection_transmit(Connection *connection);

/* For a patchwork on the output: sends what the socket takes now, and fills the holes in the rest. */
extern void connection_transmit_borrowed(Connection *connection, Patchwork *out);

#endif
