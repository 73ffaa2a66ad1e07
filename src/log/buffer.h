/*
 * buffer.h
 *	  The records that this transaction has produced and not yet written.
 */
#ifndef TOPICS_BUFFER_H
#define TOPICS_BUFFER_H

#include "batch/batch.h"
#include "catalog/topic.h"

typedef struct BufferedRecord
{
	Record record; /* without an offset */
	int	   partition;
	bool   stray; /* its key hashes to another partition */
} BufferedRecord;

typedef void (*BufferVisitor)(const BufferedRecord *buffered, void *context);

extern void buffer_add(const Topic *topic, const BufferedRecord *buffered);

/* The partition for the next keyless record, which takes "size" bytes. */
extern int buffer_sticky_partition(const Topic *topic, int size);

/* The role that produced all of them; InvalidOid if several did. */
extern Oid buffer_role(int32 topic_id);

/* The ids of the topics that have unwritten records. */
extern List *buffer_topic_ids(void);

/* Visits a topic's unwritten records in call order. */
extern void buffer_visit(int32 topic_id, BufferVisitor visitor, void *context);
extern void buffer_mark_written(int32 topic_id);

/* Raises 55006 if this transaction has produced to the topic. */
extern void buffer_check_unused(const Topic *topic, const char *action);

extern void buffer_end_subtransaction(bool commit);
extern void buffer_close_files(void);
extern void buffer_end_transaction(void);

/*
 * In flush.c: writes the topic's buffered records, and returns the offset
 * of the last.
 */
extern int64 buffer_flush(int32 topic_id);

#endif
