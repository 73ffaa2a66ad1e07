/*
 * key_counts.c
 *	  A topic's keys and their counts, as a stream of rows for the reports.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "cluster/call.h"
#include "report/epoch_scan.h"
#include "util/args.h"
#include "util/key_table.h"

typedef enum CountColumn
{
	COUNT_RECORDS,
	COUNT_STRAY_RECORDS,
	COUNT_ALL_RECORDS,
	COUNT_HASH,
	COUNT_PARTITION,
	COUNT_KEY,
	COUNT_SPLIT_OVER,
	COUNT_SPLIT_CAUSE,
	COUNT_COLUMNS
} CountColumn;

/* Some of a key's records, all in one partition.  It is stored as a value of the key table. */
typedef union Placement
{
	struct
	{
		int32 records;
		int16 partition;
		bool  stray;
		uint8 matches; /* for strays, a bit for each partitioner that picks this partition */
	};
	uint64 value;
} Placement;

StaticAssertDecl(sizeof(Placement) == sizeof(uint64), "a placement must fit in a value");

typedef struct KeyStream
{
	KeyTable   *keys;
	Partitioner partitioner;
	int64		all_records;
	int64		keyless_records;
	bool		by_partition;
	bool		explain_splits;

	/* The current key. */
	Bytes  key;
	uint32 hash;
	Datum *partitions;
} KeyStream;

/* The sum of some placements. */
typedef struct KeyTotal
{
	int64 records;
	int64 stray_records;
	int	  npartitions; /* listed in the stream's "partitions" */
	bool  resized;
	uint8 matches;
} KeyTotal;

static uint8
matching_partitioners(const EpochScan *scan, Bytes key)
{
	uint8 matches = 0;

	for (Partitioner other = 0; other <= PARTITIONER_FNV1A; other++)
	{
		if (!epoch_scan_is_stray(scan, partitioner_hash(other, key.data, key.len)))
			matches |= 1 << other;
	}
	return matches;
}

static bool
merge_placements(uint64 *last, uint64 value, void *context)
{
	Placement sum = {.value = *last};
	Placement more = {.value = value};

	/* The scan goes partition by partition, so each lists once in a key's total. */
	Assert(sum.partition <= more.partition);
	if (sum.partition != more.partition || sum.stray != more.stray ||
		sum.records > PG_INT32_MAX - more.records)
		return false;
	sum.records += more.records;
	sum.matches &= more.matches;
	*last = sum.value;
	return true;
}

static void
count_record(KeyStream *stream, const EpochScan *scan, Bytes key)
{
	Placement placement = {.records = 1, .partition = (int16) scan->partition};
	uint32	  hash;

	stream->all_records++;
	if (bytes_is_null(key))
	{
		stream->keyless_records++;
		return;
	}
	hash = partitioner_hash(scan->partitioner, key.data, key.len);
	placement.stray = epoch_scan_is_stray(scan, hash);
	if (placement.stray && stream->explain_splits)
		placement.matches = matching_partitioners(scan, key);
	key_table_add(stream->keys, key, 0, placement.value);
}

static KeyStream *
count_keys(FunctionCallInfo fcinfo)
{
	Topic		  *topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	KeyStream	  *stream = palloc0(sizeof(KeyStream));
	ConsumerGroup *group = NULL;
	EpochScan	  *scan;
	Record		   record;

	stream->keys = key_table_create((size_t) work_mem * 1024, merge_placements, NULL, NULL);
	stream->by_partition = !PG_ARGISNULL(2);
	stream->explain_splits = DatumGetBool(required_arg(fcinfo, 3, "explain_splits"));
	if (stream->by_partition)
	{
		group = group_find(topic, name_arg(fcinfo, 2, "unread_by"));
		if (group == NULL)
			return stream; /* dropped while the report ran */
		group_check_access(topic, group);
	}

	scan = epoch_scan_begin(topic, since_arg(fcinfo, 1), group);
	stream->partitioner = scan->partitioner;
	stream->partitions = palloc(scan->reader->layout->width * sizeof(Datum));
	while (epoch_scan_next_epoch(scan))
	{
		while (epoch_scan_next_record(scan, &record))
			count_record(stream, scan, record.key);
	}
	epoch_scan_end(scan);
	return stream;
}

/* Sums the current key's placements, or with by_partition, those of its next partition. */
static KeyTotal
sum_placements(KeyStream *stream)
{
	KeyTotal  total = {.matches = PG_UINT8_MAX};
	int		  partition = -1;
	int		  hashed_to = -1;
	Placement next;

	while (key_table_peek_value(stream->keys, &next.value))
	{
		if (next.partition != partition)
		{
			if (stream->by_partition && partition >= 0)
				break;
			partition = next.partition;
			stream->partitions[total.npartitions++] = Int32GetDatum(partition);
		}
		total.records += next.records;
		if (next.stray)
		{
			total.stray_records += next.records;
			total.matches &= next.matches;
		}
		else
		{
			total.resized |= hashed_to >= 0 && hashed_to != partition;
			hashed_to = partition;
		}
		key_table_skip_value(stream->keys);
	}
	return total;
}

static char *
split_cause(const KeyTotal *total)
{
	const char *resize = total->resized ? "resize; " : "";

	if (total->stray_records == 0)
		return "resize";
	for (Partitioner other = 0; other <= PARTITIONER_FNV1A; other++)
	{
		if (total->matches & (1 << other))
			return psprintf("%sanother partitioner (%s) or a named partition", resize,
							partitioner_names[other]);
	}
	return psprintf("%sa named partition or an unknown partitioner", resize);
}

static Datum
count_row(TupleDesc desc, const KeyStream *stream, const KeyTotal *total)
{
	bool  keyless = total->npartitions == 0;
	bool  split = stream->explain_splits && total->npartitions > 1;
	bool  nulls[COUNT_COLUMNS] = {[COUNT_HASH] = keyless || total->records == total->stray_records,
								  [COUNT_PARTITION] = keyless,
								  [COUNT_KEY] = keyless,
								  [COUNT_SPLIT_OVER] = !split,
								  [COUNT_SPLIT_CAUSE] = !split};
	Datum values[COUNT_COLUMNS] = {[COUNT_RECORDS] = Int64GetDatum(total->records),
								   [COUNT_STRAY_RECORDS] = Int64GetDatum(total->stray_records),
								   [COUNT_ALL_RECORDS] = Int64GetDatum(stream->all_records),
								   [COUNT_HASH] = Int64GetDatum(stream->hash)};

	if (!keyless)
	{
		values[COUNT_PARTITION] = stream->partitions[0];
		values[COUNT_KEY] = PointerGetDatum(bytes_to_bytea(stream->key));
	}
	if (split)
	{
		values[COUNT_SPLIT_OVER] = PointerGetDatum(construct_array(
			stream->partitions, total->npartitions, INT4OID, sizeof(int32), true, TYPALIGN_INT));
		values[COUNT_SPLIT_CAUSE] = CStringGetTextDatum(split_cause(total));
	}
	return HeapTupleGetDatum(heap_form_tuple(desc, values, nulls));
}

/* Stays on the current key while it has placements left.  Returns false after the last. */
static bool
find_placements(KeyStream *stream)
{
	uint64 value;

	if (key_table_peek_value(stream->keys, &value))
		return true;
	if (!key_table_next_key(stream->keys, &stream->key))
		return false;
	stream->hash = partitioner_hash(stream->partitioner, stream->key.data, stream->key.len);
	return true;
}

/* Closes the temporary files of a query that stops before the last row. */
static void
end_early(Datum keys)
{
	key_table_free((KeyTable *) DatumGetPointer(keys));
}

PG_FUNCTION_INFO_V1(topics_key_counts);
Datum
topics_key_counts(PG_FUNCTION_ARGS)
{
	ReturnSetInfo	*result = (ReturnSetInfo *) fcinfo->resultinfo;
	FuncCallContext *call;
	KeyStream		*stream;
	KeyTotal		 total = {0};

	if (SRF_IS_FIRSTCALL())
	{
		MemoryContext caller;

		/* Only its owner knows how far a group has read a partition. */
		if (!PG_ARGISNULL(2))
		{
			Topic *topic = topic_open_arg(fcinfo, 0, TOPIC_READ);

			if (call_spans_nodes(topic))
				return call_all_nodes(topic, fcinfo, CALL_READS, "TABLE parts");
		}
		call = SRF_FIRSTCALL_INIT();
		caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
		get_call_result_type(fcinfo, NULL, &call->tuple_desc);
		BlessTupleDesc(call->tuple_desc);
		call->user_fctx = stream = count_keys(fcinfo);
		MemoryContextSwitchTo(caller);
		RegisterExprContextCallback(result->econtext, end_early, PointerGetDatum(stream->keys));
	}
	call = SRF_PERCALL_SETUP();
	stream = call->user_fctx;

	if (stream->keyless_records > 0)
	{
		total.records = stream->keyless_records;
		stream->keyless_records = 0;
	}
	else if (find_placements(stream))
		total = sum_placements(stream);
	else
	{
		UnregisterExprContextCallback(result->econtext, end_early, PointerGetDatum(stream->keys));
		key_table_free(stream->keys);
		SRF_RETURN_DONE(call);
	}
	SRF_RETURN_NEXT(call, count_row(call->tuple_desc, stream, &total));
}
