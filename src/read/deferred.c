/*
 * deferred.c
 *	  Records of a large result that are read only as the query asks for them.
 *
 * A call decides which records it returns before the first row goes out.  To
 * hold them all would take a temporary file, so it keeps runs of offsets.  They
 * are read again with the call's snapshot.  Stored rows never change, and each
 * offset is checked, so the query gets the same records or an error.
 *
 * The records of one lane lie far apart, and to read them again would inflate a
 * batch for each.  So those are kept as copies, in runs of their own.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

#include "batch/flat_record.h"
#include "read/deferred.h"

#define MAX_COPY_BYTES		(16 * 1024)
#define RUN_OF_COPIES_BYTES (32 * 1024)

typedef enum RunKind
{
	RUN_OF_OFFSETS,
	RUN_OF_COPIES,		 /* they follow, and "end" is their number */
	RUN_OF_TAGGED_COPIES /* each comes after its own tag */
} RunKind;

typedef struct RecordRun
{
	int32  varlena_header;
	int16  partition;
	int16  kind;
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
	RecordRun		*copies; /* or NULL; while it has any, last_run is empty */
	char			*copies_end;

	RecordRun	rest; /* of the run being read */
	const char *next_copy;
	bool		in_last_run;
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
store_run(DeferredRecords *deferred, RecordRun *run)
{
	Datum value = PointerGetDatum(run);
	bool  isnull = false;

	if (run == NULL || run->from == run->end)
		return;
	if (deferred->earlier_runs == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(deferred->context);
		TupleDesc	  desc = CreateTemplateTupleDesc(1);

		TupleDescInitEntry(desc, 1, "run", BYTEAOID, -1, 0);
		deferred->slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
		deferred->earlier_runs = tuplestore_begin_heap(false, false, work_mem);
		MemoryContextSwitchTo(caller);
	}
	tuplestore_putvalues(deferred->earlier_runs, deferred->slot->tts_tupleDescriptor, &value,
						 &isnull);
	run->from = run->end = 0;
}

void
deferred_add(DeferredRecords *deferred, int partition, int64 offset, const RowTag *tag)
{
	RecordRun *run = &deferred->last_run;

	Assert(!deferred->in_last_run);
	if (run->from == run->end || run->end != offset || run->partition != partition ||
		(tag != NULL && memcmp(tag, &run->tag, sizeof(RowTag)) != 0))
	{
		store_run(deferred, deferred->copies);
		store_run(deferred, run);
		run->partition = (int16) partition;
		run->from = offset;
		if (tag != NULL)
			run->tag = *tag;
	}
	run->end = offset + 1;
}

void
deferred_add_copy(DeferredRecords *deferred, int partition, const Record *record, const RowTag *tag)
{
	RecordRun *run = deferred->copies;

	if (flat_record_size(record) > MAX_COPY_BYTES)
	{
		deferred_add(deferred, partition, record->offset, tag);
		return;
	}
	if (run == NULL)
		run = deferred->copies = MemoryContextAllocZero(
			deferred->context, RUN_OF_COPIES_BYTES + sizeof(RowTag) + MAX_COPY_BYTES);
	if (run->end == 0 || run->partition != partition || VARSIZE(run) > RUN_OF_COPIES_BYTES)
	{
		store_run(deferred, &deferred->last_run);
		store_run(deferred, run);
		run->partition = (int16) partition;
		run->kind = tag != NULL ? RUN_OF_TAGGED_COPIES : RUN_OF_COPIES;
		deferred->copies_end = (char *) (run + 1);
	}
	if (tag != NULL)
		deferred->copies_end =
			flat_put_bytes(deferred->copies_end, (Bytes){(const char *) tag, sizeof(RowTag)});
	deferred->copies_end = flat_record_put(deferred->copies_end, record);
	SET_VARSIZE(run, deferred->copies_end - (char *) run);
	run->end++;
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
	{
		const char *run = VARDATA_ANY(DatumGetPointer(slot_getattr(deferred->slot, 1, &isnull)));

		memcpy(VARDATA(&deferred->rest), run, sizeof(RecordRun) - VARHDRSZ);
		deferred->next_copy = run + sizeof(RecordRun) - VARHDRSZ;
	}
	MemoryContextSwitchTo(caller);
	return found;
}

static bool
next_run(DeferredRecords *deferred)
{
	if (deferred->in_last_run)
		return false;
	store_run(deferred, deferred->copies);
	deferred->in_last_run = !next_stored_run(deferred);
	if (deferred->in_last_run)
		deferred->rest = deferred->last_run;
	if (deferred->rest.from == deferred->rest.end)
		return false;
	if (deferred->rest.kind == RUN_OF_OFFSETS)
		reader_jump(deferred->reader, deferred->rest.partition, deferred->rest.from);
	return true;
}

bool
deferred_next(DeferredRecords *deferred, int *partition, Record *record, const RowTag **tag)
{
	RecordRun *rest = &deferred->rest;

	if (rest->from == rest->end && !next_run(deferred))
		return false;
	if (unlikely(rest->kind != RUN_OF_OFFSETS))
	{
		if (rest->kind == RUN_OF_TAGGED_COPIES)
		{
			memcpy(&rest->tag, deferred->next_copy, sizeof(RowTag));
			deferred->next_copy += sizeof(RowTag);
		}
		deferred->next_copy = flat_record_get(deferred->next_copy, record);
	}
	else if (unlikely(!reader_next(deferred->reader, record) || record->offset != rest->from))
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
