/*
 * record_array.h
 *	  Building an array of topics.record in place.
 */
#ifndef TOPICS_RECORD_ARRAY_H
#define TOPICS_RECORD_ARRAY_H

#include "lib/stringinfo.h"
#include "utils/array.h"

#include "read/record_values.h"

typedef struct RecordArray
{
	StringInfoData	bytes;
	int				count;
	TupleDesc		desc;
	HeapTupleHeader header;
	RowFormat		format;
	PGAlignedBlock	fields; /* of the record that is being added */
} RecordArray;

/* "field_type" is that of the record type's key and value. */
extern void record_array_begin(RecordArray *array, const Topic *topic, Oid record_type,
							   Oid field_type);

/* Raises an error if a field must be text and is not. */
extern void record_array_add(RecordArray *array, int partition, const Record *record);

/* It must have a record by now. */
extern ArrayType *record_array_finish(RecordArray *array);

#endif
