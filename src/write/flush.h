/*
 * flush.h
 *	  Writing a topic's buffered records.
 */
#ifndef TOPICS_FLUSH_H
#define TOPICS_FLUSH_H

/* In place of a partition: leaves the batches for other nodes to forward_send. */
#define FLUSH_AT_COMMIT (-1)

/* Writes them, and returns the last offset that the given partition got, or -1. */
extern int64 buffer_flush(int32 topic_id, int partition);

#endif
