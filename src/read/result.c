/*
 * result.c
 *	  Collecting the result of a function that returns records.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "read/call_scan.h"
#include "read/result.h"

void
result_begin(RecordResult *result, FunctionCallInfo fcinfo, const char *twin)
{
	*result = (RecordResult){.fcinfo = fcinfo, .direct = call_scan_rows(fcinfo)};
	if (result->direct != NULL)
		result->desc = result->direct->desc;
	else
	{
		ReturnSetInfo *info = (ReturnSetInfo *) fcinfo->resultinfo;

		InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
		result->desc = info->setDesc;
		result->row_context = AllocSetContextCreate(info->econtext->ecxt_per_query_memory,
													"pg_topics row", ALLOCSET_DEFAULT_SIZES);
	}

	if (result->desc->natts < RECORD_COLUMNS || result->desc->natts > MAX_RESULT_COLUMNS)
		elog(ERROR, "function's result does not have the columns of a record");
	result->format = (RowFormat){.key_type = TupleDescAttr(result->desc, COLUMN_KEY)->atttypid,
								 .value_type = TupleDescAttr(result->desc, COLUMN_VALUE)->atttypid,
								 .columns = ALL_COLUMNS,
								 .twin = twin};
	if (result->direct != NULL && !result->direct->wants_headers)
		result->format.columns &= ~(1 << COLUMN_HEADERS);
}

static void
store_row(RecordResult *result, int partition, const Record *record, const RowTag *tag, Datum extra)
{
	MemoryContext caller = MemoryContextSwitchTo(result->row_context);
	ResultRow	  row;

	row.values[RECORD_COLUMNS] = extra;
	result_row_fill(&row, &result->format, partition, record, result->tag_columns, tag);
	tuplestore_putvalues(((ReturnSetInfo *) result->fcinfo->resultinfo)->setResult, result->desc,
						 row.values, row.nulls);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(result->row_context);
}

void
result_put(RecordResult *result, const Topic *topic, int partition, const Record *record,
		   Datum extra)
{
	Assert(result->direct == NULL);
	result->format.topic = topic;
	result->count++;
	store_row(result, partition, record, NULL, extra);
}

void
result_take(RecordResult *result, Reader *reader, const Record *record, const RowTag *tag)
{
	result->format.topic = reader->topic;
	result->count++;
	if (result->direct != NULL)
		direct_rows_add(result->direct, &result->format, result->tag_columns, reader, record, tag);
	else
		store_row(result, reader->partition, record, tag, 0);
}

void
result_end(RecordResult *result)
{
	if (result->row_context != NULL)
		MemoryContextDelete(result->row_context);
}
