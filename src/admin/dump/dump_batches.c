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
#include "utils/snapmgr.h"

#include "admin/dump/packed_rows.h"
#include "meta/tables.h"
#include "store/chunks.h"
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
} SegmentDump;

static void
end_dump(Datum argument)
{
	SegmentDump *dump = (SegmentDump *) DatumGetPointer(argument);

	ExecDropSingleTupleTableSlot(dump->row);
	table_endscan(dump->scan);
	table_close(dump->heap, AccessShareLock);
}

static SegmentDump *
begin_dump(int64 id)
{
	SegmentDump *dump = palloc0(sizeof(SegmentDump));

	if (pg_class_aclcheck(catalog_storage_relid("segment"), GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied to dump the records of topics"),
						errhint("It takes SELECT on all tables in schema %s.", DATA_SCHEMA)));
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
