/*
 * result.h
 *	  Collecting the result of a function that returns records.
 */
#ifndef TOPICS_RESULT_H
#define TOPICS_RESULT_H

#include "read/direct_rows.h"

typedef struct RecordResult
{
	RowFormat		 format;
	TagColumns		 tag_columns;
	FunctionCallInfo fcinfo;
	TupleDesc		 desc;
	DirectRows		*direct;	  /* NULL unless the custom scan is the caller */
	MemoryContext	 row_context; /* for the tuplestore */
	int				 count;
} RecordResult;

/*
 * The types come from the function's declaration, so one C function serves both
 * text and bytes.  "twin" names the one for bytes, for the hint of an error.
 */
extern void result_begin(RecordResult *result, FunctionCallInfo fcinfo, const char *twin);

/*
 * Takes the record that the reader has just returned.  A tag needs
 * result->tag_columns.  Once the result is large this sets reader->offsets_only,
 * unless reader->needs_keys.
 */
extern void result_take(RecordResult *result, Reader *reader, const Record *record,
						const RowTag *tag);

/*
 * Takes any other record, in a function that the custom scan does not serve.
 * "extra" is the column after the record's.
 */
extern void result_put(RecordResult *result, const Topic *topic, int partition,
					   const Record *record, Datum extra);
extern void result_end(RecordResult *result);

#endif
