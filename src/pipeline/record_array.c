/*
 * record_array.c
 *	  Building an array of topics.record in place.
 *
 * heap_form_tuple and construct_array, which must serve any type, would cost more
 * than reading the records does.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "pipeline/record_array.h"

/* There is room for a bitmap of nulls, whether it is needed or not. */
#define ROW_HEADER MAXALIGN(SizeofHeapTupleHeader + BITMAPLEN(RECORD_COLUMNS))
#define OFFSET_AT  DOUBLEALIGN(sizeof(int32))

/* What marks a row as a value of its type differs between minor releases, so PostgreSQL makes it. */
static HeapTupleHeader
model_header(TupleDesc desc)
{
	Datum			values[RECORD_COLUMNS] = {0};
	bool			nulls[RECORD_COLUMNS];
	HeapTupleHeader header;

	memset(nulls, true, sizeof(nulls));
	header = DatumGetHeapTupleHeader(HeapTupleGetDatum(heap_form_tuple(desc, values, nulls)));
	Assert(header->t_hoff == ROW_HEADER);
	return header;
}

void
record_array_begin(RecordArray *array, const Topic *topic, Oid record_type, Oid field_type)
{
	initStringInfo(&array->bytes);
	array->bytes.len = ARR_OVERHEAD_NONULLS(1);
	array->count = 0;
	array->desc = lookup_rowtype_tupdesc_copy(record_type, -1);
	array->header = model_header(array->desc);
	array->format = (RowFormat){topic, field_type, field_type, ALL_COLUMNS, "raw_record"};
}

/* Each column must be aligned as its type is, with zeros before it. */
static void
fill_row(HeapTupleHeader row, const Datum *values, const bool *nulls)
{
	char *data = (char *) row + ROW_HEADER;
	Size  at = OFFSET_AT + sizeof(int64);

	*(int32 *) data = DatumGetInt32(values[COLUMN_PARTITION]);
	*(int64 *) (data + OFFSET_AT) = DatumGetInt64(values[COLUMN_OFFSET]);
	row->t_bits[0] = 1 << COLUMN_PARTITION | 1 << COLUMN_OFFSET | 1 << COLUMN_TS;
	for (int column = COLUMN_KEY; column <= COLUMN_HEADERS; column++)
	{
		const char *field = nulls[column] ? NULL : DatumGetPointer(values[column]);

		if (field == NULL)
			continue;
		memcpy(data + at, field, VARSIZE(field));
		at += INTALIGN(VARSIZE(field));
		row->t_bits[0] |= 1 << column;
		row->t_infomask |= HEAP_HASVARWIDTH;
	}
	*(TimestampTz *) (data + DOUBLEALIGN(at)) = DatumGetTimestampTz(values[COLUMN_TS]);
}

void
record_array_add(RecordArray *array, int partition, const Record *record)
{
	Datum			values[RECORD_COLUMNS];
	bool			nulls[RECORD_COLUMNS];
	int				size = ROW_HEADER + OFFSET_AT + sizeof(int64) + sizeof(TimestampTz);
	HeapTupleHeader row;

	/* A key and a value that fit here are checked as they are copied, and need no allocation. */
	array->format.space = array->fields.data;
	array->format.space_left = sizeof(array->fields.data);
	record_to_values(&array->format, partition, record, values, nulls);

	for (int column = COLUMN_KEY; column <= COLUMN_HEADERS; column++)
		size += nulls[column] ? 0 : (int) INTALIGN(VARSIZE(DatumGetPointer(values[column])));
	size = (int) DOUBLEALIGN(size);
	if (array->bytes.len + size >= array->bytes.maxlen)
		enlargeStringInfo(&array->bytes, size);
	row = memset(array->bytes.data + array->bytes.len, 0, size);
	memcpy(row, array->header, ROW_HEADER);
	HeapTupleHeaderSetDatumLength(row, size);
	fill_row(row, values, nulls);
	array->bytes.len += size;
	array->count++;
}

ArrayType *
record_array_finish(RecordArray *array)
{
	ArrayType *result = memset(array->bytes.data, 0, ARR_OVERHEAD_NONULLS(1));

	SET_VARSIZE(result, array->bytes.len);
	result->ndim = 1;
	result->elemtype = array->desc->tdtypeid;
	ARR_DIMS(result)[0] = array->count;
	ARR_LBOUND(result)[0] = 1;
	return result;
}
