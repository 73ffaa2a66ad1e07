/*
 * stored_batch.c
 *	  Storing a batch in a segment, and reading it back.
 *
 * A batch is one row.  If its records do not fit a page, that row holds only the
 * header, and the records go into chunks.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/rel.h"

#include "store/chunks.h"
#include "store/extend.h"
#include "store/stored_batch.h"

/* Records of up to this size fit in the batch's own row, however wide its other fields are. */
#define MAX_RECORDS_IN_ROW \
	((int) (MaxHeapTupleSize - MAXALIGN(SizeofHeapTupleHeader + 1) - \
			SEGMENT_COLUMN_BATCH * sizeof(int64) - VARHDRSZ - MAX_STORED_HEADER_SIZE))

Datum
batch_column(const Batch *batch, StringInfo stored)
{
	appendStringInfoSpaces(stored, VARHDRSZ);
	batch_pack(batch, stored);
	SET_VARSIZE(stored->data, stored->len);
	return PointerGetDatum(stored->data);
}

void
segment_insert(OpenSegment open, const SegmentRow *row, const Batch *batch)
{
	Datum		   values[SEGMENT_COLUMNS];
	bool		   nulls[SEGMENT_COLUMNS] = {false};
	bool		   in_chunks = batch->records.len > MAX_RECORDS_IN_ROW;
	Batch		   head = *batch;
	StringInfoData stored;
	HeapTuple	   tuple;

	Assert(row->partition >= 0 && row->last_offset >= batch->last_offset_delta);
	Assert(!batch_lacks_records(batch));

	if (in_chunks)
		head.records.data = NULL;
	initStringInfo(&stored);

	values[SEGMENT_COLUMN_PARTITION] = Int32GetDatum(row->partition);
	values[SEGMENT_COLUMN_LAST_OFFSET] = Int64GetDatum(row->last_offset);
	values[SEGMENT_COLUMN_MAX_TIMESTAMP] = Int64GetDatum(row->summary.max_timestamp);
	values[SEGMENT_COLUMN_WATERMARK] = Int64GetDatum(row->saved_watermark);
	nulls[SEGMENT_COLUMN_WATERMARK] = row->saved_watermark == NO_WATERMARK;
	values[SEGMENT_COLUMN_LATENESS] = Int32GetDatum(row->summary.lateness);
	values[SEGMENT_COLUMN_STRAYS] = BoolGetDatum(row->summary.strays);
	values[SEGMENT_COLUMN_BATCH] = batch_column(&head, &stored);
	tuple = heap_form_tuple(RelationGetDescr(open.heap), values, nulls);
	Assert(tuple->t_len <= MaxHeapTupleSize);

	if (in_chunks)
	{
		chunks_insert(open, row, batch->records,
					  row->may_compress && (batch->attributes & BATCH_CODEC_MASK) == CODEC_NONE);
		indexed_insert(open, tuple, values);
	}
	else
		grow_by_row(open, tuple, values);
	heap_freetuple(tuple);
	pfree(stored.data);
}

const char *
segment_scan_header(const SegmentScan *scan, Batch *batch)
{
	const char *problem = batch_unpack(segment_scan_bytes(scan), batch);

	if (problem == NULL && scan->fate == BATCH_ABORTED)
		batch_make_empty(batch);
	return problem;
}

const char *
segment_scan_records(const SegmentScan *scan, Batch *batch, char *room)
{
	if (batch_lacks_records(batch))
	{
		char	   *records = room != NULL ? room : palloc(batch->records.len);
		const char *problem = chunks_read(scan, records, batch->records.len);

		if (problem != NULL)
			return problem;
		batch->records.data = records;
	}
	return batch_check_crc(batch);
}
