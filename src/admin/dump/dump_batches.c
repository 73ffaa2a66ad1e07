/*
 * dump_batches.c
 *	  Handing a segment's rows to pg_dump, a few at a time.
 *
 * The dump's snapshot keeps its segments from being dropped, so each is locked
 * only while it is read.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xlog.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "admin/dump/dump_batches.h"
#include "admin/dump/packed_rows.h"
#include "meta/tables.h"
#include "read/erased.h"
#include "store/chunks.h"
#include "store/key_index.h"
#include "store/segment_ddl.h"
#include "store/stored_batch.h"

#define VALUE_BYTES (128 * 1024)

typedef struct SegmentDump
{
	Relation		heap;
	TableScanDesc	scan;
	TupleTableSlot *row;
	int64			id;
	bool			has_uncommitted; /* batches of Kafka's transactions */
	bool			finished;		 /* a scan would start again after its last row */

	/* These are used if the topic has erased records. */
	bool		  erasing;
	ErasedList	  erased;
	SegmentScan	  by_offset;
	MemoryContext row_context;
} SegmentDump;

static void
end_dump(Datum argument)
{
	SegmentDump *dump = (SegmentDump *) DatumGetPointer(argument);

	if (dump->erasing)
	{
		segment_scan_end(&dump->by_offset);
		segment_close(dump->by_offset.open, AccessShareLock);
	}
	ExecDropSingleTupleTableSlot(dump->row);
	table_endscan(dump->scan);
	table_close(dump->heap, AccessShareLock);
}

void
check_may_dump(void)
{
	if (pg_class_aclcheck(catalog_storage_relid("segment"), GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied to dump the records of topics"),
						errhint("It takes SELECT on all tables in schema %s.", DATA_SCHEMA)));
}

static SegmentDump *
begin_dump(int64 id)
{
	SegmentDump *dump = palloc0(sizeof(SegmentDump));

	check_may_dump();
	dump->heap = try_table_open(segment_table_oid(id), AccessShareLock);
	if (dump->heap == NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			 errmsg("segment " INT64_FORMAT " was removed during the dump", id),
			 RecoveryInProgress()
				 ? errhint("Dump again, between pg_wal_replay_pause() and pg_wal_replay_resume().")
				 : errhint("Dump again.")));
	segment_check_shape(dump->heap);
	dump->row = table_slot_create(dump->heap, NULL);
	dump->id = id;
	dump->has_uncommitted = segment_has_batch(id, BATCH_ABORTED, GetActiveSnapshot()) ||
							segment_has_batch(id, BATCH_OPEN, GetActiveSnapshot());

	/* A scan that joined another half way would put the rows out of order. */
	dump->scan = table_beginscan_strat(dump->heap, GetActiveSnapshot(), 0, NULL, true, false);
	return dump;
}

static void
begin_erasing(SegmentDump *dump, int32 topic_id)
{
	OpenSegment open = {.heap = table_open(RelationGetRelid(dump->heap), AccessShareLock)};

	if (!indexed_open(&open, AccessShareLock, true))
		catalog_damaged(psprintf("Table %s has no index.", segment_table_name(dump->id)));
	segment_scan_begin(&dump->by_offset, open, GetActiveSnapshot());
	dump->by_offset.segment_id = dump->id;
	dump->erased = erased_list(topic_id, GetActiveSnapshot());
	dump->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics row", ALLOCSET_DEFAULT_SIZES);
	dump->erasing = true;
}

/* The batch of the current row with its records, even if those are in chunks, but no erased one. */
static Datum
batch_without_erased(SegmentDump *dump, int partition, int64 last_offset)
{
	SegmentScan *scan = &dump->by_offset;
	const char	*problem = "it is missing from the index";
	Batch		 batch = {0};
	int64		 base_offset;

	segment_scan_range(scan, partition, last_offset, last_offset, ForwardScanDirection);
	if (segment_scan_next(scan))
		problem = segment_scan_header(scan, &batch);
	if (problem == NULL && scan->fate == BATCH_OPEN)
		batch_make_empty(&batch);
	if (problem == NULL)
		problem = segment_scan_records(scan, &batch, NULL);

	base_offset = last_offset - batch.last_offset_delta;
	if (problem == NULL && erased_next(&dump->erased, partition, base_offset) <= last_offset)
		problem = erased_remove(&dump->erased, partition, base_offset, CODEC_LZ4, &batch);
	if (problem != NULL)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("corrupt batch ending at offset " INT64_FORMAT
							   " in partition %d of table %s: %s",
							   last_offset, partition, segment_table_name(dump->id), problem),
						errhint("Call topics.verify().")));
	return batch_column(&batch, makeStringInfo());
}

/* A chunk does not say which offsets it has, so each batch goes as one row, however large. */
static void
pack_unerased(SegmentDump *dump, StringInfo packed)
{
	Datum		 *values = dump->row->tts_values;
	int			  partition = DatumGetInt32(values[SEGMENT_COLUMN_PARTITION]);
	MemoryContext caller = MemoryContextSwitchTo(dump->row_context);

	if (partition >= 0)
		values[SEGMENT_COLUMN_BATCH] = batch_without_erased(
			dump, partition, DatumGetInt64(values[SEGMENT_COLUMN_LAST_OFFSET]));
	if (partition >= 0 || partition == KEY_ROW)
		pack_row(packed, values, dump->row->tts_isnull);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(dump->row_context);
}

/*
 * A batch that Kafka's transaction has not committed goes in empty, and without
 * its chunks.  It keeps its offsets, as a group may have passed them.
 */
static void
pack_committed(const SegmentDump *dump, StringInfo packed)
{
	Datum		  *values = dump->row->tts_values;
	int			   partition = DatumGetInt32(values[SEGMENT_COLUMN_PARTITION]);
	StringInfoData stored;
	Batch		   batch;

	if (dump->has_uncommitted &&
		uncommitted_fate(dump->id, Max(partition, chunk_partition(partition)),
						 DatumGetInt64(values[SEGMENT_COLUMN_LAST_OFFSET]), GetActiveSnapshot(),
						 NULL) != BATCH_COMMITTED)
	{
		if (partition < 0 ||
			batch_unpack(bytes_from_bytea(values[SEGMENT_COLUMN_BATCH]), &batch) != NULL)
			return;
		batch_make_empty(&batch);
		initStringInfo(&stored);
		values[SEGMENT_COLUMN_BATCH] = batch_column(&batch, &stored);
	}
	pack_row(packed, values, dump->row->tts_isnull);
}

/* NULL after the last row. */
static bytea *
next_rows(SegmentDump *dump)
{
	StringInfoData packed;

	initStringInfo(&packed);
	appendStringInfoSpaces(&packed, VARHDRSZ);
	while (!dump->finished && packed.len < VALUE_BYTES)
	{
		dump->finished = !table_scan_getnextslot(dump->scan, ForwardScanDirection, dump->row);
		if (dump->finished)
			break;
		slot_getallattrs(dump->row);
		if (dump->erasing)
			pack_unerased(dump, &packed);
		else
			pack_committed(dump, &packed);
	}
	SET_VARSIZE(packed.data, packed.len);
	return packed.len > VARHDRSZ ? (bytea *) packed.data : NULL;
}

PG_FUNCTION_INFO_V1(topics_dump_batches);
Datum
topics_dump_batches(PG_FUNCTION_ARGS)
{
	ExprContext		*query;
	FuncCallContext *call;
	bytea			*rows;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	call = SRF_IS_FIRSTCALL() ? SRF_FIRSTCALL_INIT() : SRF_PERCALL_SETUP();
	query = ((ReturnSetInfo *) fcinfo->resultinfo)->econtext;
	if (call->user_fctx == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);

		call->user_fctx = begin_dump(PG_GETARG_INT64(0));
		if (!PG_ARGISNULL(1))
			begin_erasing(call->user_fctx, PG_GETARG_INT32(1));
		MemoryContextSwitchTo(caller);
		RegisterExprContextCallback(query, end_dump, PointerGetDatum(call->user_fctx));
	}

	rows = next_rows(call->user_fctx);
	if (rows != NULL)
		SRF_RETURN_NEXT(call, PointerGetDatum(rows));
	UnregisterExprContextCallback(query, end_dump, PointerGetDatum(call->user_fctx));
	end_dump(PointerGetDatum(call->user_fctx));
	SRF_RETURN_DONE(call);
}
