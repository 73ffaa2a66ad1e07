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
#include "nodes/bitmapset.h"

typedef struct ColumnWriter ColumnWriter;

typedef struct RowWriter
{
	int			  ncolumns;
	ColumnWriter *columns;
	int			  nkeys;
	int			 *keys;		   /* indexes into columns */
	FmgrInfo	  key_output;  /* for a key of one column */
	bool		  valid_jsonb; /* no column's type allows a string or number that jsonb refuses */
} RowWriter;

/* A trigger sees no value for a dropped or a virtual generated column. */
static inline bool
column_is_stored(Form_pg_attribute column)
{
	return !column->attisdropped &&
		   (column->attgenerated == '\0' || column->attgenerated == ATTRIBUTE_GENERATED_STORED);
}

/* "withheld" has the indexes of columns to leave out of whole rows. */
extern RowWriter *row_writer_create(TupleDesc desc, const AttrNumber *keys, int nkeys,
									const Bitmapset *withheld);

/* What jsonb cannot hold, such as \u0000 in a json column, can be written as a string. */
typedef enum RowForm
{
	ROW_AS_IS,
	ROW_FOR_JSONB, /* each column that jsonb refuses is a string that holds its JSON */
	ROW_FLAT	   /* so is every array and object */
} RowForm;

/* Returns false, leaving part of the row, once it is sure to be too large for a record. */
extern bool row_append_json(RowWriter *writer, TupleTableSlot *row, RowForm form, bool only_key,
							StringInfo out);

/* Whether each column that is written has the same bytes in both. */
extern bool rows_are_alike(const RowWriter *writer, TupleTableSlot *a, TupleTableSlot *b);

/* One column's text, which may be NULL, or a JSON array of several. */
extern char *row_key(RowWriter *writer, TupleTableSlot *row);

#endif
