/*
 * result.c
 *	  Collecting the result of a function that returns records.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "read/result.h"

#define FIRST_CAPACITY 8

/* Keys and values are packed into blocks, unless those of one row need more than this. */
#define ROW_SPACE_BYTES	  (8 * 1024)
#define SPACE_BLOCK_BYTES (64 * 1024)

/* Past this, to find a record twice is cheaper than to fault in memory for it. */
#define CHEAP_DIRECT_BYTES (512 * 1024)

/* Keeps the array of rows well below the largest allocation. */
#define MAX_DIRECT_BYTES (256 * 1024 * 1024)

void
result_begin(RecordResult *result, FunctionCallInfo fcinfo, const char *twin)
{
	*result = (RecordResult){.fcinfo = fcinfo};
	if (fcinfo->context != NULL && IsA(fcinfo->context, Invalid))
	{
		result->direct = (DirectRows *) fcinfo->context;
		result->desc = result->direct->desc;
	}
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

static inline void
fill_row(ResultRow *row, RowFormat *format, int partition, const Record *record,
		 TagColumns tag_columns, const RowTag *tag)
{
	memset(row->nulls, false, sizeof(row->nulls));
	record_to_values(format, partition, record, row->values, row->nulls);
	if (tag_columns != NULL)
		tag_columns(tag, record->offset, row->values + RECORD_COLUMNS);
}

static void
store_row(RecordResult *result, int partition, const Record *record, const RowTag *tag, Datum extra)
{
	MemoryContext caller = MemoryContextSwitchTo(result->row_context);
	ResultRow	  row;

	row.values[RECORD_COLUMNS] = extra;
	fill_row(&row, &result->format, partition, record, result->tag_columns, tag);
	tuplestore_putvalues(((ReturnSetInfo *) result->fcinfo->resultinfo)->setResult, result->desc,
						 row.values, row.nulls);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(result->row_context);
}

void
result_put(RecordResult *result, const Topic *topic, int partition, const Record *record,
		   Datum extra)
{
	result->format.topic = topic;
	result->count++;
	store_row(result, partition, record, NULL, extra);
}

static inline ResultRow *
next_direct_row(DirectRows *direct)
{
	if (unlikely(direct->count == direct->capacity))
	{
		direct->capacity = Max(direct->capacity * 4, FIRST_CAPACITY);
		direct->rows = direct->rows == NULL
						   ? palloc(sizeof(ResultRow) * direct->capacity)
						   : repalloc(direct->rows, sizeof(ResultRow) * direct->capacity);
	}
	return &direct->rows[direct->count++];
}

static inline void
hold_row(RecordResult *result, int partition, const Record *record, const RowTag *tag)
{
	MemoryContext caller = MemoryContextSwitchTo(result->direct->context);
	int			  size = record->key.len + record->value.len + 4 * VARHDRSZ;

	/* Allowing for what the allocator rounds up, and for headers as jsonb. */
	result->direct_bytes += size + 2 * ((int64) sizeof(ResultRow) + record->headers.len);
	if (unlikely(size > result->format.space_left) && size <= ROW_SPACE_BYTES)
	{
		result->format.space_left = (int) Min((int64) size * result->count * 4, SPACE_BLOCK_BYTES);
		result->format.space = palloc(result->format.space_left);
	}
	fill_row(next_direct_row(result->direct), &result->format, partition, record,
			 result->tag_columns, tag);
	MemoryContextSwitchTo(caller);
}

static void
begin_deferring(RecordResult *result, const Reader *reader)
{
	DirectRows	 *direct = result->direct;
	MemoryContext caller = MemoryContextSwitchTo(direct->context);

	direct->format = result->format;
	direct->format.space = palloc(ROW_SPACE_BYTES);
	direct->tag_columns = result->tag_columns;
	direct->row_context =
		AllocSetContextCreate(direct->context, "pg_topics row", ALLOCSET_DEFAULT_SIZES);
	direct->deferred = deferred_create(reader);
	MemoryContextSwitchTo(caller);
}

void
result_take(RecordResult *result, Reader *reader, const Record *record, const RowTag *tag)
{
	DirectRows *direct = result->direct;

	result->format.topic = reader->topic;
	result->count++;
	if (direct == NULL)
	{
		store_row(result, reader->partition, record, tag, 0);
		return;
	}
	if (direct->deferred == NULL)
	{
		int64 room = reader->needs_keys ? MAX_DIRECT_BYTES : CHEAP_DIRECT_BYTES;

		hold_row(result, reader->partition, record, tag);
		if (likely(result->direct_bytes <= Min((int64) work_mem * 1024, room)))
			return;
		begin_deferring(result, reader);
	}
	else
		deferred_add(direct->deferred, reader->partition, record->offset, tag);
	reader->offsets_only = !reader->needs_keys;
}

void
result_end(RecordResult *result)
{
	if (result->row_context != NULL)
		MemoryContextDelete(result->row_context);
}

static inline bool
next_deferred_row(DirectRows *direct, ResultRow *row, MemoryContext context, int space)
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

const ResultRow *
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
	ResultRow	  row;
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
