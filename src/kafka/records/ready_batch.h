/*
 * ready_batch.h
 *	  Large batches in Kafka's form, kept briefly for a partition's other consumers.
 */
#ifndef TOPICS_KAFKA_READY_BATCH_H
#define TOPICS_KAFKA_READY_BATCH_H

#include "kafka/server/connection.h"
#include "read/reader.h"

/*
 * The reader's current batch, whose records it has not loaded, or NULL_BYTES if
 * that is not worth keeping.  The bytes last until ready_batches_trim.
 */
extern Bytes ready_batch(Reader *reader, ConnectionId consumer);

/* Frees the oldest, and returns when to call it again. */
extern Millis ready_batches_trim(void);

#endif
