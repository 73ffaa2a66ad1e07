/*
 * direct_rows.c
 *	  A call's rows as the custom scan takes them: as values, never as tuples.
 *
 * The first rows are held in memory, and the rest are deferred.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "read/direct_rows.h"

#define FIRST_CAPACITY 8

/* Keys and values are packed into blocks, unless those of one row need more than this. */
#define ROW_SPACE_BYTES	  (8 * 1024)
#define SPACE_BLOCK_BYTES (64 * 1024)

/* Past this, to find a record twice is cheaper than to fault in memory for it. */
#define CHEAP_HELD_BYTES (512 * 1024)

/* Keeps the array of rows well below the largest allocation. */
#define MAX_HELD_BYTES (256 * 1024 * 1024)

static inline ResultRow *
new_row(DirectRows *direct)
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
hold_row(DirectRows *direct, RowFormat *format, TagColumns tag_columns, int partition,
		 const Record *record, const RowTag *tag)
{
	MemoryContext caller = MemoryContextSwitchTo(direct->context);
	int			  size = record->key.len + record->value.len + 4 * VARHDRSZ;
	ResultRow	 *row = new_row(direct);

	/* The factor allows for what the allocator rounds up, and for headers as jsonb. */
	direct->held_bytes += size + 2 * ((int64) sizeof(ResultRow) + record->headers.len);
	if (unlikely(size > format->space_left) && size <= ROW_SPACE_BYTES)
	{
		format->space_left = (int) Min((int64) size * direct->count * 4, SPACE_BLOCK_BYTES);
		format->space = palloc(format->space_left);
	}
	result_row_fill(row, format, partition, record, tag_columns, tag);
	MemoryContextSwitchTo(caller);
}

static void
begin_deferring(DirectRows *direct, const RowFormat *format, TagColumns tag_columns,
				const Reader *reader)
{
	MemoryContext caller = MemoryContextSwitchTo(direct->context);

	direct->format = *format;
	direct->format.space = palloc(ROW_SPACE_BYTES);
	direct->tag_columns = tag_columns;
	direct->row_context =
		AllocSetContextCreate(direct->context, "pg_topics row", ALLOCSET_DEFAULT_SIZES);
	direct->deferred = deferred_create(reader);
	MemoryContextSwitchTo(caller);
}

void
direct_rows_add(DirectRows *direct, RowFormat *format, TagColumns tag_columns, Reader *reader,
				const Record *record, const RowTag *tag)
{
	if (unlikely(reader->has_copies))
	{
		hold_row(direct, format, tag_columns, reader->partition, record, tag);
		return;
	}
	if (direct->deferred == NULL)
	{
		/*
		 * Records that were decoded anyway would be decoded twice, so we hold more of those.
		 * That is not so for copies, which take much less memory than rows with receipts.
		 */
		bool  holds_more = reader->needs_keys && !(reader->goes_back && tag != NULL);
		int64 room = holds_more ? MAX_HELD_BYTES : CHEAP_HELD_BYTES;

		Assert(!reader->counting);
		hold_row(direct, format, tag_columns, reader->partition, record, tag);
		if (likely(direct->held_bytes <= Min((int64) work_mem * 1024, room)))
			return;
		begin_deferring(direct, format, tag_columns, reader);
	}
	else if (reader->goes_back)
		deferred_add_copy(direct->deferred, reader->partition, record, tag);
	else
		deferred_add(direct->deferred, reader->partition, record->offset, tag);
	reader->offsets_only = !reader->needs_keys;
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
	result_row_fill(row, &format, partition, &record, direct->tag_columns, tag);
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

/*
 * Makes each remaining row once, for its errors, and goes back to where the
 * query is.  The query may still be using the current row, so that is kept.
 */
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
	/* A WITH that modifies data can read rows after the executor's last pause. */
	direct_rows_pause(direct);
	if (direct->deferred != NULL)
		deferred_end(direct->deferred);
}
