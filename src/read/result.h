/*
 * result.h
 *	  Collecting the result of a function that returns records.
 */
#ifndef TOPICS_RESULT_H
#define TOPICS_RESULT_H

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

/*
 * A caller that passes one of these as fcinfo->context gets no tuplestore, and
 * takes the rows with direct_rows_next, never formed into tuples.
 */
typedef struct DirectRows
{
	NodeTag		  type; /* T_Invalid, unlike any context that the executor passes */
	TupleDesc	  desc;
	bool		  wants_headers;
	MemoryContext context;

	/* The rest is private. */
	ResultRow		*rows;
	int				 count;
	int				 capacity;
	int				 next;
	DeferredRecords *deferred; /* those after "rows", or NULL */
	RowFormat		 format;   /* this and the rest are for the deferred ones */
	TagColumns		 tag_columns;
	MemoryContext	 row_context;
	ResultRow		 row;
	int				 taken;
	bool			 checked; /* each has been made into a row */
} DirectRows;

typedef struct RecordResult
{
	RowFormat		 format;
	TagColumns		 tag_columns;
	FunctionCallInfo fcinfo;
	TupleDesc		 desc;
	DirectRows		*direct;
	int64			 direct_bytes;
	MemoryContext	 row_context; /* for the tuplestore */
	int				 count;
} RecordResult;

/* Takes the types from the function's result, so one C function serves twins. */
extern void result_begin(RecordResult *result, FunctionCallInfo fcinfo, const char *twin);

/*
 * Takes the record that the reader has just returned.  A tag needs
 * result->tag_columns.  Once the result is large this sets reader->offsets_only,
 * unless reader->needs_keys.
 */
extern void result_take(RecordResult *result, Reader *reader, const Record *record,
						const RowTag *tag);

/* For any other record, and not for DirectRows.  "extra" is the column after the record's. */
extern void result_put(RecordResult *result, const Topic *topic, int partition,
					   const Record *record, Datum extra);
extern void result_end(RecordResult *result);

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
