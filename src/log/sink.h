/*
 * sink.h
 *	  Collecting the result of a function that returns records.
 */
#ifndef TOPICS_SINK_H
#define TOPICS_SINK_H

#include "log/rows.h"

/* A record's columns, and a delivery's two more. */
#define MAX_SINK_COLUMNS (RECORD_COLUMNS + 2)

typedef struct SinkRow
{
	Datum values[MAX_SINK_COLUMNS];
	bool  nulls[MAX_SINK_COLUMNS];
} SinkRow;

/*
 * A caller that passes one of these as fcinfo->context gets the first
 * work_mem's worth of rows in it, never formed into tuples.  The rest come in
 * the usual tuplestore.
 */
typedef struct DirectRows
{
	NodeTag		  type; /* T_Invalid, unlike any context that the executor passes */
	TupleDesc	  desc;
	bool		  wants_headers;
	MemoryContext context;
	SinkRow		 *rows;
	int			  count;
	int			  capacity;
} DirectRows;

typedef struct RecordSink
{
	RowFormat		 format;
	FunctionCallInfo fcinfo;
	TupleDesc		 desc;
	DirectRows		*direct;
	int64			 direct_room; /* in bytes */
	MemoryContext	 row_context; /* once there is a tuplestore */
	int				 count;
} RecordSink;

/* Takes the types from the function's result, so one C function serves twins. */
extern void sink_begin(RecordSink *sink, FunctionCallInfo fcinfo, const char *twin);

/* "extra" has the columns after the record's; those passed by reference are copied. */
extern void sink_put(RecordSink *sink, const Topic *topic, int partition, const Record *record,
					 const Datum *extra);
extern void sink_end(RecordSink *sink);

#endif
