/*
 * capture_record.h
 *	  The records that describe a captured table's changes.
 */
#ifndef TOPICS_CAPTURE_RECORD_H
#define TOPICS_CAPTURE_RECORD_H

#include "utils/snapshot.h"

#include "meta/topic.h"
#include "table/capture_options.h"
#include "table/row_json.h"

/* What the records of one capture have in common. */
typedef struct ChangeWriter
{
	const char	  *topic_name;
	const Topic	  *topic; /* the caller keeps it open */
	char		  *source_name;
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

/* For the rows of "table", which is the captured one or a partition of it. */
extern void change_writer_begin(ChangeWriter *writer, Relation table, Relation source,
								const CaptureOptions *options);

/* An ErrorContextCallback's function, whose argument is the writer. */
extern void change_writer_error_context(void *argument);

extern bool rows_have_same_key(const ChangeWriter *writer, TupleTableSlot *a, TupleTableSlot *b);

extern void publish_read(ChangeWriter *writer, TupleTableSlot *row);
extern void publish_insert(ChangeWriter *writer, TupleTableSlot *row);
extern void publish_update(ChangeWriter *writer, TupleTableSlot *old, TupleTableSlot *new);
extern void publish_delete(ChangeWriter *writer, TupleTableSlot *row);

/* Returns their number. */
extern int64 publish_all_rows(ChangeWriter *writer, Relation table, Snapshot snapshot,
							  void (*publish_row)(ChangeWriter *, TupleTableSlot *));

/* One keyless record in every partition, so not for a compacted topic. */
extern void publish_truncation(ChangeWriter *writer);

#endif
