/*
 * skew.c
 *	  How a topic's records would fall on given numbers of partitions.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/array.h"

#include "report/epoch_scan.h"
#include "util/args.h"

#define MAX_TRIALS 16

typedef struct Load
{
	int64 records;
	int64 bytes;
} Load;

/* One number of partitions to try, with the load that each partition would get. */
typedef struct Trial
{
	uint32 partitions;
	uint32 next_keyless;
	Load  *loads;
} Trial;

/*
 * Adds the record to each trial's loads.  With the number of partitions that it
 * was written under, it stays where it is.  With another number, keyless records
 * are dealt out in turn, a stray stays in its partition if that still exists,
 * and any other record goes where its key hashes to.
 */
static void
place_record(const EpochScan *scan, const Record *record, Trial *trials, int ntrials)
{
	bool   keyless = bytes_is_null(record->key);
	uint32 hash =
		keyless ? 0 : partitioner_hash(scan->partitioner, record->key.data, record->key.len);
	bool  stray = !keyless && epoch_scan_is_stray(scan, hash);
	int64 bytes = Max(record->key.len, 0) + Max(record->value.len, 0) + record->headers.len;

	for (Trial *trial = trials; trial < trials + ntrials; trial++)
	{
		uint32 partition = scan->partition;

		if (trial->partitions != (uint32) scan->hashed_over)
		{
			if (keyless)
				partition = trial->next_keyless++ % trial->partitions;
			else if (!stray || partition >= trial->partitions)
				partition = hash % trial->partitions;
		}
		Assert(partition < trial->partitions);
		trial->loads[partition].records++;
		trial->loads[partition].bytes += bytes;
	}
}

static int
trials_arg(FunctionCallInfo fcinfo, int n, Trial *trials)
{
	ArrayType *array = DatumGetArrayTypeP(required_arg(fcinfo, n, "counts"));
	Datum	  *counts;
	int		   ntrials;

	deconstruct_array(array, INT4OID, sizeof(int32), true, TYPALIGN_INT, &counts, NULL, &ntrials);
	if (ntrials > MAX_TRIALS)
		elog(ERROR, "too many partition counts to try");
	for (int i = 0; i < ntrials; i++)
	{
		int partitions = DatumGetInt32(counts[i]);

		check_partition_count(partitions);
		trials[i] = (Trial){.partitions = partitions, .loads = palloc0(partitions * sizeof(Load))};
	}
	return ntrials;
}

PG_FUNCTION_INFO_V1(topics_partition_loads);
Datum
topics_partition_loads(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Topic		  *topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	Trial		   trials[MAX_TRIALS];
	int			   ntrials = trials_arg(fcinfo, 1, trials);
	EpochScan	  *scan = epoch_scan_begin(topic, since_arg(fcinfo, 2), NULL);
	Record		   record;

	while (epoch_scan_next_epoch(scan))
	{
		while (epoch_scan_next_record(scan, &record))
			place_record(scan, &record, trials, ntrials);
	}
	epoch_scan_end(scan);

	InitMaterializedSRF(fcinfo, 0);
	for (const Trial *trial = trials; trial < trials + ntrials; trial++)
	{
		for (uint32 p = 0; p < trial->partitions; p++)
		{
			Datum values[] = {UInt32GetDatum(trial->partitions), UInt32GetDatum(p),
							  Int64GetDatum(trial->loads[p].records),
							  Int64GetDatum(trial->loads[p].bytes)};
			bool  nulls[4] = {0};

			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		}
	}
	return (Datum) 0;
}
