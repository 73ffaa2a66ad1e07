/*
 * buffers.h
 *	  A connection's input and output buffers, and their share of the budgets.
 */
#ifndef TOPICS_KAFKA_BUFFERS_H
#define TOPICS_KAFKA_BUFFERS_H

#include "kafka/server/connection.h"

#define MAX_REQUEST_BEFORE_LOGIN (16 * 1024)

/* The bytes that have yet to be handled or sent. */
static inline int
unread(const StringInfoData *buffer)
{
	return buffer->len - buffer->cursor;
}

/* The length that the first frame claims, unchecked; 0 until its prefix has arrived. */
extern int32 connection_frame_length(const Connection *connection);

/* Finds the first frame, if all of it has arrived.  The caller has checked its length. */
extern bool connection_peek(const Connection *connection, Bytes *frame);

/* Drops the first frame, and what the connection has noted about that request. */
extern void connection_consume(Connection *connection);

/* The same, but the frame stays where it is, in memory that the caller must free. */
extern void *connection_give_up_frame(Connection *connection);

/* Whether the first frame has yet to arrive in full. */
extern bool connection_lacks_input(const Connection *connection);

/* How many more bytes of input we would take now. */
extern int64 connection_input_wanted(const Connection *connection);

/* Makes room for one read at the end of the input, and returns its size: 0 if we want none. */
extern int connection_input_room(Connection *connection);

/* Makes room for all of a large frame, once its start has arrived and the budget allows. */
extern void connection_reserve_input(Connection *connection);

/* The buffer to append a response to. */
extern StringInfo connection_output(Connection *connection);

/* Whether so much output is unsent that no further request should be handled. */
extern bool connection_is_backed_up(const Connection *connection);

/* Charges the budgets with what the connection holds now. */
extern void connection_count_memory(Connection *connection);

/* Gives back spare memory if a budget is tight.  Otherwise it is kept for the next request. */
extern void connection_trim_buffers(Connection *connection);
extern void connection_free_empty_buffers(Connection *connection);

#endif
