/*
 * sink.c
 *	  Collecting the result of a function that returns records.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "log/sink.h"

#define FIRST_CAPACITY 8

/* Keys and values are packed into blocks, unless those of one row need more than this. */
#define ROW_SPACE_BYTES	  (8 * 1024)
#define SPACE_BLOCK_BYTES (64 * 1024)

/* Past this, to find a record twice is cheaper than to fault in memory for it. */
#define CHEAP_DIRECT_BYTES (512 * 1024)

/* Keeps the array of rows well below the largest allocation. */
#define MAX_DIRECT_BYTES (256 * 1024 * 1024)

void
sink_begin(RecordSink *sink, FunctionCallInfo fcinfo, const char *twin)
{
	*sink = (RecordSink){.fcinfo = fcinfo};
	if (fcinfo->context != NULL && IsA(fcinfo->context, Invalid))
	{
		sink->direct = (DirectRows *) fcinfo->context;
		sink->desc = sink->direct->desc;
	}
	else
	{
		ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

		InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
		sink->desc = result->setDesc;
		sink->row_context = AllocSetContextCreate(result->econtext->ecxt_per_query_memory,
												  "pg_topics row", ALLOCSET_DEFAULT_SIZES);
	}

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
fill_row(SinkRow *row, RowFormat *format, int partition, const Record *record,
		 TagColumns tag_columns, const RowTag *tag)
{
	memset(row->nulls, false, sizeof(row->nulls));
	record_to_values(format, partition, record, row->values, row->nulls);
	if (tag_columns != NULL)
		tag_columns(tag, record->offset, row->values + RECORD_COLUMNS);
}

static void
store_row(RecordSink *sink, int partition, const Record *record, const RowTag *tag, Datum extra)
{
	MemoryContext caller = MemoryContextSwitchTo(sink->row_context);
	SinkRow		  row;

	row.values[RECORD_COLUMNS] = extra;
	fill_row(&row, &sink->format, partition, record, sink->tag_columns, tag);
	tuplestore_putvalues(((ReturnSetInfo *) sink->fcinfo->resultinfo)->setResult, sink->desc,
						 row.values, row.nulls);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(sink->row_context);
}

void
sink_put(RecordSink *sink, const Topic *topic, int partition, const Record *record, Datum extra)
{
	sink->format.topic = topic;
	sink->count++;
	store_row(sink, partition, record, NULL, extra);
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

static inline void
hold_row(RecordSink *sink, int partition, const Record *record, const RowTag *tag)
{
	MemoryContext caller = MemoryContextSwitchTo(sink->direct->context);
	int			  size = record->key.len + record->value.len + 4 * VARHDRSZ;

	/* Allowing for what the allocator rounds up, and for headers as jsonb. */
	sink->direct_bytes += size + 2 * ((int64) sizeof(SinkRow) + record->headers.len);
	if (unlikely(size > sink->format.space_left) && size <= ROW_SPACE_BYTES)
	{
		sink->format.space_left = (int) Min((int64) size * sink->count * 4, SPACE_BLOCK_BYTES);
		sink->format.space = palloc(sink->format.space_left);
	}
	fill_row(next_direct_row(sink->direct), &sink->format, partition, record, sink->tag_columns,
			 tag);
	MemoryContextSwitchTo(caller);
}

static void
begin_deferring(RecordSink *sink, const Reader *reader)
{
	DirectRows	 *direct = sink->direct;
	MemoryContext caller = MemoryContextSwitchTo(direct->context);

	direct->format = sink->format;
	direct->format.space = palloc(ROW_SPACE_BYTES);
	direct->tag_columns = sink->tag_columns;
	direct->row_context =
		AllocSetContextCreate(direct->context, "pg_topics row", ALLOCSET_DEFAULT_SIZES);
	direct->deferred = deferred_create(reader);
	MemoryContextSwitchTo(caller);
}

void
sink_take(RecordSink *sink, Reader *reader, const Record *record, const RowTag *tag)
{
	DirectRows *direct = sink->direct;

	sink->format.topic = reader->topic;
	sink->count++;
	if (direct == NULL)
	{
		store_row(sink, reader->partition, record, tag, 0);
		return;
	}
	if (direct->deferred == NULL)
	{
		int64 room = reader->needs_keys ? MAX_DIRECT_BYTES : CHEAP_DIRECT_BYTES;

		hold_row(sink, reader->partition, record, tag);
		if (likely(sink->direct_bytes <= Min((int64) work_mem * 1024, room)))
			return;
		begin_deferring(sink, reader);
	}
	else
		deferred_add(direct->deferred, reader->partition, record->offset, tag);
	reader->offsets_only = !reader->needs_keys;
}

void
sink_end(RecordSink *sink)
{
	if (sink->row_context != NULL)
		MemoryContextDelete(sink->row_context);
}

static inline bool
next_deferred_row(DirectRows *direct, SinkRow *row, MemoryContext context, int space)
{
	RowFormat	  format = direct->format;
	MemoryContext caller;
	int			  partition;
	Record		  record;
	const RowTag *tag;

	if (!deferred_next(direct->deferred, &partition, &record, &tag))
	{
		direct->checked = true;
		return false;
	}
	format.space_left = space;
	MemoryContextReset(context);
	caller = MemoryContextSwitchTo(context);
	fill_row(row, &format, partition, &record, direct->tag_columns, tag);
	MemoryContextSwitchTo(caller);
	return true;
}

const SinkRow *
direct_rows_next(DirectRows *direct)
{
	if (likely(direct->next < direct->count))
		return &direct->rows[direct->next++];
	if (direct->deferred == NULL ||
		!next_deferred_row(direct, &direct->row, direct->row_context, ROW_SPACE_BYTES))
		return NULL;
	direct->taken++;
	return &direct->row;
}

/* The query may still be using the current row, so its memory is left alone. */
static void
check_remaining_rows(DirectRows *direct)
{
	MemoryContext context =
		AllocSetContextCreate(direct->context, "pg_topics row", ALLOCSET_DEFAULT_SIZES);
	SinkRow		  row;
	int			  partition;
	Record		  record;
	const RowTag *tag;

	while (next_deferred_row(direct, &row, context, 0))
		CHECK_FOR_INTERRUPTS();
	MemoryContextDelete(context);

	deferred_rewind(direct->deferred);
	for (int i = 0; i < direct->taken; i++)
		deferred_next(direct->deferred, &partition, &record, &tag);
}

void
direct_rows_pause(DirectRows *direct)
{
	if (direct->deferred == NULL)
		return;
	if (!direct->checked)
		check_remaining_rows(direct);
	deferred_pause(direct->deferred);
}

void
direct_rows_rewind(DirectRows *direct)
{
	direct->next = direct->taken = 0;
	if (direct->deferred != NULL)
		deferred_rewind(direct->deferred);
}

void
direct_rows_end(DirectRows *direct)
{
	/* A WITH that modifies data can run after the rest of its query has paused. */
	direct_rows_pause(direct);
	if (direct->deferred != NULL)
		deferred_end(direct->deferred);
}
