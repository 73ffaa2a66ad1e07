/*
 * deferred.c
 *	  Records of a large result that are read only as the query asks for them.
 *
 * A call decides which records it returns before the first row goes out.  To
 * hold them all would take a temporary file, so it keeps runs of offsets.  They
 * are read again with the call's snapshot.  Stored rows never change, and each
 * offset is checked, so the query gets the same records or an error.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

#include "read/deferred.h"

typedef struct RecordRun
{
	int32  varlena_header;
	int32  partition;
	int64  from;
	int64  end;
	RowTag tag;
} RecordRun;

struct DeferredRecords
{
	MemoryContext	 context;
	Reader			*reader;
	Tuplestorestate *earlier_runs; /* or NULL; with lanes, each record may be a run */
	TupleTableSlot	*slot;
	RecordRun		 last_run;

	RecordRun rest; /* of the run being read */
	bool	  in_last_run;
};

DeferredRecords *
deferred_create(const Reader *source)
{
	DeferredRecords *deferred = palloc0(sizeof(DeferredRecords));

	deferred->context = CurrentMemoryContext;
	deferred->reader = reader_open(source->topic, RegisterSnapshot(source->snapshot));

	/* The call's own layout must serve, even if the cache has got a newer one since. */
	if (source->layout->cached)
		deferred->reader->layout = source->layout;
	SET_VARSIZE(&deferred->last_run, sizeof(RecordRun));
	return deferred;
}

static void
store_last_run(DeferredRecords *deferred)
{
	Datum run = PointerGetDatum(&deferred->last_run);
	bool  isnull = false;

	if (deferred->earlier_runs == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(deferred->context);
		TupleDesc	  desc = CreateTemplateTupleDesc(1);

		TupleDescInitEntry(desc, 1, "run", BYTEAOID, -1, 0);
		deferred->slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
		deferred->earlier_runs = tuplestore_begin_heap(false, false, work_mem);
		MemoryContextSwitchTo(caller);
	}
	tuplestore_putvalues(deferred->earlier_runs, deferred->slot->tts_tupleDescriptor, &run,
						 &isnull);
}

void
deferred_add(DeferredRecords *deferred, int partition, int64 offset, const RowTag *tag)
{
	RecordRun *run = &deferred->last_run;

	Assert(!deferred->in_last_run);
	if (run->from == run->end || run->end != offset || run->partition != partition ||
		(tag != NULL && memcmp(tag, &run->tag, sizeof(RowTag)) != 0))
	{
		if (run->from < run->end)
			store_last_run(deferred);
		run->partition = partition;
		run->from = offset;
		if (tag != NULL)
			run->tag = *tag;
	}
	run->end = offset + 1;
}

static bool
next_stored_run(DeferredRecords *deferred)
{
	/* The slot keeps a run that comes from the file until the next call. */
	MemoryContext caller = MemoryContextSwitchTo(deferred->context);
	bool		  found = deferred->earlier_runs != NULL &&
				 tuplestore_gettupleslot(deferred->earlier_runs, true, false, deferred->slot);
	bool isnull;

	if (found)
		memcpy(VARDATA(&deferred->rest),
			   VARDATA_ANY(DatumGetPointer(slot_getattr(deferred->slot, 1, &isnull))),
			   sizeof(RecordRun) - VARHDRSZ);
	MemoryContextSwitchTo(caller);
	return found;
}

static bool
next_run(DeferredRecords *deferred)
{
	if (deferred->in_last_run || deferred->last_run.from == deferred->last_run.end)
		return false;
	deferred->in_last_run = !next_stored_run(deferred);
	if (deferred->in_last_run)
		deferred->rest = deferred->last_run;
	reader_jump(deferred->reader, deferred->rest.partition, deferred->rest.from);
	return true;
}

bool
deferred_next(DeferredRecords *deferred, int *partition, Record *record, const RowTag **tag)
{
	RecordRun *rest = &deferred->rest;

	if (rest->from == rest->end && !next_run(deferred))
		return false;
	if (unlikely(!reader_next(deferred->reader, record) || record->offset != rest->from))
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("offset " INT64_FORMAT
						" in partition %d of topic \"%s\" was removed while it was being read",
						rest->from, rest->partition, deferred->reader->topic->name),
				 errhint("Retry the transaction.")));
	rest->from++;
	*partition = rest->partition;
	*tag = &rest->tag;
	return true;
}

void
deferred_rewind(DeferredRecords *deferred)
{
	deferred->rest.from = deferred->rest.end;
	deferred->in_last_run = false;
	if (deferred->earlier_runs != NULL)
		tuplestore_rescan(deferred->earlier_runs);
}

void
deferred_pause(DeferredRecords *deferred)
{
	reader_pause(deferred->reader);
}

void
deferred_end(DeferredRecords *deferred)
{
	Snapshot snapshot = deferred->reader->snapshot;

	reader_close(deferred->reader);
	UnregisterSnapshot(snapshot);
	if (deferred->earlier_runs != NULL)
	{
		ExecDropSingleTupleTableSlot(deferred->slot);
		tuplestore_end(deferred->earlier_runs);
	}
}
