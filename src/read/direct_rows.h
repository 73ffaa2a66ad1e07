/*
 * direct_rows.h
 *	  A call's rows as the custom scan takes them: as values, never as tuples.
 */
#ifndef TOPICS_DIRECT_ROWS_H
#define TOPICS_DIRECT_ROWS_H

#include "read/deferred.h"
#include "read/record_values.h"

/* A record's columns, and a delivery's two more. */
#define MAX_RESULT_COLUMNS (RECORD_COLUMNS + 2)

typedef struct ResultRow
{
	Datum values[MAX_RESULT_COLUMNS];
	bool  nulls[MAX_RESULT_COLUMNS];
} ResultRow;

/* Makes the columns after the record's, in the current memory context. */
typedef void (*TagColumns)(const RowTag *tag, int64 offset, Datum *columns);

static inline void
result_row_fill(ResultRow *row, RowFormat *format, int partition, const Record *record,
				TagColumns tag_columns, const RowTag *tag)
{
	memset(row->nulls, false, sizeof(row->nulls));
	record_to_values(format, partition, record, row->values, row->nulls);
	if (tag_columns != NULL)
		tag_columns(tag, record->offset, row->values + RECORD_COLUMNS);
}

typedef struct DirectRows
{
	TupleDesc	  desc;
	bool		  wants_headers;
	MemoryContext context;

	/* The rest is private.  First come the rows that are held. */
	ResultRow *rows;
	int		   count;
	int		   capacity;
	int		   next;
	int64	   held_bytes;

	/* Then the deferred ones, if there are any. */
	DeferredRecords *deferred;
	RowFormat		 format;
	TagColumns		 tag_columns;
	MemoryContext	 row_context;
	ResultRow		 row;	  /* the current one */
	int				 taken;	  /* by the query, since the last rewind */
	bool			 checked; /* each has been made into a row without an error */
} DirectRows;

/* Adds the record that the reader has just returned. */
extern void direct_rows_add(DirectRows *direct, RowFormat *format, TagColumns tag_columns,
							Reader *reader, const Record *record, const RowTag *tag);

/* NULL at the end.  The row is valid until the next call. */
extern const ResultRow *direct_rows_next(DirectRows *direct);
extern void				direct_rows_rewind(DirectRows *direct);
extern void				direct_rows_end(DirectRows *direct);

/*
 * Call it before the query returns to its caller.  It raises any error that the
 * remaining rows would, while that still undoes the call, and lets go of pages.
 */
extern void direct_rows_pause(DirectRows *direct);

#endif
