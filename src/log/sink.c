/*
 * sink.c
 *	  Collecting the result of a function that returns records.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "log/sink.h"

#define FIRST_CAPACITY 8

/* Keys and values are packed into blocks of up to this size. */
#define SPACE_BLOCK_BYTES (64 * 1024)

/* Keeps the array of rows well below the largest allocation. */
#define MAX_DIRECT_BYTES (256 * 1024 * 1024)

static void
begin_tuplestore(RecordSink *sink)
{
	ReturnSetInfo *result = (ReturnSetInfo *) sink->fcinfo->resultinfo;

	InitMaterializedSRF(sink->fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	sink->desc = result->setDesc;
	sink->row_context = AllocSetContextCreate(result->econtext->ecxt_per_query_memory,
											  "pg_topics row", ALLOCSET_DEFAULT_SIZES);
}

void
sink_begin(RecordSink *sink, FunctionCallInfo fcinfo, const char *twin)
{
	*sink = (RecordSink){.fcinfo = fcinfo};
	if (fcinfo->context != NULL && IsA(fcinfo->context, Invalid))
	{
		sink->direct = (DirectRows *) fcinfo->context;
		sink->direct_room = Min((int64) work_mem * 1024, MAX_DIRECT_BYTES);
		sink->desc = sink->direct->desc;
	}
	else
		begin_tuplestore(sink);

	if (sink->desc->natts < RECORD_COLUMNS || sink->desc->natts > MAX_SINK_COLUMNS)
		elog(ERROR, "function's result does not have the columns of a record");
	sink->format = (RowFormat){.key_type = TupleDescAttr(sink->desc, COLUMN_KEY)->atttypid,
							   .value_type = TupleDescAttr(sink->desc, COLUMN_VALUE)->atttypid,
							   .columns = ALL_COLUMNS,
							   .twin = twin};
	if (sink->direct != NULL && !sink->direct->wants_headers)
		sink->format.columns &= ~(1 << COLUMN_HEADERS);
}

static inline void
fill_row(RecordSink *sink, SinkRow *row, int partition, const Record *record, const Datum *extra)
{
	record_to_values(&sink->format, partition, record, row->values, row->nulls);
	for (int i = RECORD_COLUMNS; i < sink->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(sink->desc, i);

		row->values[i] = datumCopy(extra[i - RECORD_COLUMNS], column->attbyval, column->attlen);
		row->nulls[i] = false;
	}
}

static inline SinkRow *
next_direct_row(DirectRows *direct)
{
	if (unlikely(direct->count == direct->capacity))
	{
		direct->capacity = Max(direct->capacity * 4, FIRST_CAPACITY);
		direct->rows = direct->rows == NULL
						   ? palloc(sizeof(SinkRow) * direct->capacity)
						   : repalloc(direct->rows, sizeof(SinkRow) * direct->capacity);
	}
	return &direct->rows[direct->count++];
}

void
sink_put(RecordSink *sink, const Topic *topic, int partition, const Record *record,
		 const Datum *extra)
{
	MemoryContext caller = CurrentMemoryContext;
	SinkRow		  row;

	sink->format.topic = topic;
	sink->count++;
	if (likely(sink->direct_room > 0))
	{
		int size = record->key.len + record->value.len + 4 * VARHDRSZ;

		/* Allowing for what the allocator rounds up, and for headers as jsonb. */
		sink->direct_room -= size + 2 * ((int64) sizeof(SinkRow) + record->headers.len);
		MemoryContextSwitchTo(sink->direct->context);
		if (unlikely(size > sink->format.space_left) && size <= SPACE_BLOCK_BYTES / 8)
		{
			sink->format.space_left = (int) Min((int64) size * sink->count * 4, SPACE_BLOCK_BYTES);
			sink->format.space = palloc(sink->format.space_left);
		}
		fill_row(sink, next_direct_row(sink->direct), partition, record, extra);
		MemoryContextSwitchTo(caller);
		return;
	}

	if (sink->row_context == NULL)
		begin_tuplestore(sink);
	MemoryContextSwitchTo(sink->row_context);
	fill_row(sink, &row, partition, record, extra);
	tuplestore_putvalues(((ReturnSetInfo *) sink->fcinfo->resultinfo)->setResult, sink->desc,
						 row.values, row.nulls);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(sink->row_context);
}

void
sink_end(RecordSink *sink)
{
	if (sink->row_context != NULL)
		MemoryContextDelete(sink->row_context);
}
