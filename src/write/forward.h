/*
 * forward.h
 *	  Sending batches to the nodes that own their partitions.
 */
#ifndef TOPICS_FORWARD_H
#define TOPICS_FORWARD_H

#include "write/batcher.h"

/* The caller holds the topic's placement lock.  Batches are kept until forward_send. */
extern void forward_add(const Topic *topic, const FinishedBatch *finished);

/* "last" is as for requests_send.  Returns false if there was nothing to send. */
extern bool forward_send(bool last);

/* The offset of the last record that this transaction has sent to the partition. */
extern int64 forward_last_offset(const Topic *topic, int partition);

/* Call it when a transaction or savepoint ends, in case an error has left batches unsent. */
extern void forward_forget(void);

#endif
