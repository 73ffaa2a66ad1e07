/*
 * buffer.h
 *	  The records that this transaction has produced and not yet written.
 */
#ifndef TOPICS_BUFFER_H
#define TOPICS_BUFFER_H

#include "write/batcher.h"

extern void buffer_add(const Topic *topic, const BufferedRecord *buffered);

/* The partition for the next keyless record, which takes "size" bytes. */
extern int buffer_sticky_partition(const Topic *topic, int size);

/* The role that produced all of them; InvalidOid if several did. */
extern Oid buffer_role(int32 topic_id);

/* The ids of the topics that have unwritten records. */
extern List *buffer_topic_ids(void);

/*
 * Visits a topic's unwritten records, each partition's in call order.  Given
 * "batches", it passes on whole those that are already in a full batch.
 */
extern void buffer_visit(int32 topic_id, RecordVisitor records, BatchVisitor batches,
						 void *context);
extern void buffer_mark_written(int32 topic_id);

/* Raises 55006 if this transaction has produced to the topic. */
extern void buffer_check_unused(const Topic *topic, const char *action);

extern void buffer_end_subtransaction(bool commit);
extern void buffer_close_files(void);
extern void buffer_end_transaction(void);

#endif
