/*
 * row_json.h
 *	  A table's rows as JSON, and their keys as text.
 *
 * The result is what to_json gives in UTC with default settings, whatever the
 * session has set.  Else one row could get two keys, in two partitions.
 */
#ifndef TOPICS_ROW_JSON_H
#define TOPICS_ROW_JSON_H

#include "executor/tuptable.h"
#include "fmgr.h"
#include "lib/stringinfo.h"

typedef struct ColumnWriter ColumnWriter;

typedef struct RowWriter
{
	int			  ncolumns;
	ColumnWriter *columns;
	int			  nkeys;
	int			 *keys;		   /* indexes into columns */
	FmgrInfo	  key_output;  /* for a key of one column */
	bool		  valid_jsonb; /* no column can hold JSON that jsonb refuses */
} RowWriter;

/* A trigger sees no value for a dropped or a virtual generated column. */
static inline bool
column_is_stored(Form_pg_attribute column)
{
	return !column->attisdropped &&
		   (column->attgenerated == '\0' || column->attgenerated == ATTRIBUTE_GENERATED_STORED);
}

extern RowWriter *row_writer_create(TupleDesc desc, const AttrNumber *keys, int nkeys);

extern void row_append_json(RowWriter *writer, TupleTableSlot *row, StringInfo out);

/* One column's text, which may be NULL, or a JSON array of several. */
extern char *row_key(RowWriter *writer, TupleTableSlot *row);

#endif
