/*
 * capture_record.h
 *	  The records that describe a captured table's changes.
 */
#ifndef TOPICS_CAPTURE_RECORD_H
#define TOPICS_CAPTURE_RECORD_H

#include "meta/topic.h"
#include "table/row_json.h"

/* What the records of one capture have in common. */
typedef struct ChangeWriter
{
	const Topic	  *topic;
	char		  *source_fields; /* "schema":...,"table":... */
	RowWriter	  *rows;
	bool		   old;		  /* send the old row */
	bool		   unchanged; /* send updates that change no published column */
	bool		   relays;	  /* records wait on this node until they have committed */
	StringInfoData value;
} ChangeWriter;

static inline bool
topic_is_compacted(const Topic *topic)
{
	return (topic->config.cleanup & CLEANUP_COMPACT) != 0;
}

extern void publish_read(ChangeWriter *writer, TupleTableSlot *row);
extern void publish_insert(ChangeWriter *writer, TupleTableSlot *row);
extern void publish_update(ChangeWriter *writer, TupleTableSlot *old, TupleTableSlot *new);
extern void publish_delete(ChangeWriter *writer, TupleTableSlot *row);

/* One keyless record in every partition, so not for a compacted topic. */
extern void publish_truncation(ChangeWriter *writer);

#endif
