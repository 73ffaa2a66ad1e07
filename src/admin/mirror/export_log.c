/*
 * export_log.c
 *	  The source's answer to a request for the log: the next batches, segment by segment.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "admin/mirror/export.h"
#include "batch/append_times.h"
#include "batch/varint.h"
#include "write/writer.h"

#define ROW_BYTES	(128 * 1024)
#define REPLY_BYTES (4 * 1024 * 1024)

/* The mirror makes a table for each, and keeps it locked until it commits. */
#define SEGMENTS_PER_REPLY 8

typedef struct LogExport
{
	Reader		  *reader;
	Reply		  *reply;
	int64		  *copied;
	StringInfoData row;
	StringInfoData packed;
	int64		   bytes;

	TransactionId blocker;	 /* the oldest whose undecided row stopped a partition */
	bool		  withholds; /* a committed row lies behind such a row */
} LogExport;

static void
finish_row(LogExport *export)
{
	SET_VARSIZE(export->row.data, export->row.len);
	if (export->row.len > VARHDRSZ)
		reply_add(export->reply, NULL, (bytea *) export->row.data);
	export->row.len = VARHDRSZ;
}

/* The result begins with its first record, as the copy may have a segment that starts there. */
void
drop_records_below(Reader *reader, int64 start, Batch *batch)
{
	BatchBuilder builder;
	Record		 record;
	int64		 base_offset = reader->scan.row.last_offset;

	batch_builder_init(&builder);
	reader_begin_batch(reader, start);
	while (reader_next_in_batch(reader, &record))
	{
		base_offset = Min(base_offset, record.offset);
		batch_builder_add(&builder, &record, (int32) (record.offset - base_offset));
	}
	batch_builder_finish(&builder, topic_codec(reader->topic), makeStringInfo(), batch);
	batch->attributes |= reader->batch.attributes & (BATCH_APPEND_TIME | BATCH_APPEND_TIMES);
	batch->last_offset_delta = (int32) (reader->scan.row.last_offset - base_offset);
	batch_set_crc(batch);
}

static void
add_batch(LogExport *export)
{
	Reader	  *reader = export->reader;
	StringInfo row = &export->row;
	Batch	   batch = reader->batch;
	int64	   start =
		Max(reader->layout->start_offsets[reader->partition], export->copied[reader->partition]);
	char *at;

	/* The first batch may hold deleted records or, once repacked, some that were copied. */
	if (reader->base_offset < start)
		drop_records_below(reader, start, &batch);
	resetStringInfo(&export->packed);
	batch_pack(&batch, &export->packed);

	enlargeStringInfo(row, 3 * MAX_VARLONG_SIZE + export->packed.len);
	at = put_varint(row->data + row->len, reader->partition);
	at = put_varint(at, reader->scan.row.last_offset);
	at = put_sized_bytes(at, (Bytes){export->packed.data, export->packed.len});
	row->len = (int) (at - row->data);
	export->bytes += export->packed.len;
	if (row->len >= ROW_BYTES)
		finish_row(export);
}

static void
note_blocker(LogExport *export)
{
	Reader *reader = export->reader;

	if (!TransactionIdIsValid(export->blocker) ||
		TransactionIdPrecedes(reader->blocker, export->blocker))
		export->blocker = reader->blocker;
	while (!export->withholds && segment_scan_next(&reader->scan))
		export->withholds = reader->scan.state == ROW_COMMITTED;
}

/* Returns false if the reply is full. */
static bool
add_batches(LogExport *export, int segment)
{
	Reader		 *reader = export->reader;
	const Layout *layout = reader->layout;

	for (int p = 0; p < layout->segments[segment].partitions; p++)
	{
		reader_resume(reader, p, Max(export->copied[p], layout->segments[segment].start_offsets[p]),
					  layout_segment_end(layout, segment, p));
		while (reader_next_batch(reader, false))
		{
			CHECK_FOR_INTERRUPTS();
			add_batch(export);
			if (export->bytes >= REPLY_BYTES)
				return false;
		}
		if (TransactionIdIsValid(reader->blocker))
			note_blocker(export);
	}
	return true;
}

/* Every resize changes the number of partitions, and only the oldest segments ever go. */
static int
epoch_of_segment(const Layout *layout, int segment)
{
	int epoch = layout->nresizes;

	for (int i = segment + 1; i < layout->nsegments; i++)
		epoch -= layout->segments[i].partitions != layout->segments[i - 1].partitions;
	return epoch;
}

static void
add_segment(LogExport *export, int index)
{
	const Layout  *layout = export->reader->layout;
	const Segment *segment = &layout->segments[index];

	finish_row(export);
	reply_add(export->reply,
			  FIELDS("'position', $1, 'epoch', $2, 'start_offsets', $3, 'created_at', $4,"
					 " 'previous_created_at', $5",
					 INT8_ARG(segment->position), INT4_ARG(epoch_of_segment(layout, index)),
					 INT8S_ARG(segment->start_offsets, layout->width),
					 TIME_ARG(segment->created_at),
					 TIME_ARG(layout->segments[Max(index - 1, 0)].created_at)),
			  NULL);
}

void
export_log(Reader *reader, Jsonb *request, Reply *reply)
{
	const Layout *layout = reader->layout;
	LogExport export = {reader, reply, field_offsets(request, "copied")};
	int64 position = field_number(request, "position", -1, PG_INT64_MAX);
	int	  segments = 0;
	bool  more = false;

	initStringInfo(&export.packed);
	initStringInfo(&export.row);
	appendStringInfoSpaces(&export.row, VARHDRSZ);
	for (int i = 0; i < layout->nsegments && !more; i++)
	{
		/* The mirror cannot seal a segment that may yet get a record. */
		if (TransactionIdIsValid(export.blocker))
		{
			export.withholds = true;
			break;
		}
		if (layout->segments[i].position > position)
		{
			more = ++segments > SEGMENTS_PER_REPLY;
			if (!more)
				add_segment(&export, i);
		}
		more = more || !add_batches(&export, i);
	}
	finish_row(&export);
	reply_add(reply,
			  FIELDS("'ends_reply', true, 'more', $1, 'blocker', $2, 'withholds', $3",
					 BOOL_ARG(more), INT8_ARG(export.blocker), BOOL_ARG(export.withholds)),
			  NULL);
}
