/*
 * remap.c
 *	  What a resize would do to given keys, and to each group.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "cluster/call.h"
#include "report/epoch_scan.h"
#include "util/args.h"

PG_FUNCTION_INFO_V1(topics_remap);
Datum
topics_remap(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ArrayType	  *keys = DatumGetArrayTypeP(required_arg(fcinfo, 0, "keys"));
	int			   from = partition_count_arg(fcinfo, 1, "from_partitions");
	int			   to = partition_count_arg(fcinfo, 2, "to_partitions");
	Partitioner	   partitioner = partitioner_from_name(required_string(fcinfo, 3, "partitioner"));
	ArrayIterator  iterator = array_create_iterator(keys, 0, NULL);
	Datum		   key;
	bool		   keyless;

	InitMaterializedSRF(fcinfo, 0);
	while (array_iterate(iterator, &key, &keyless))
	{
		Datum values[] = {key, 0, 0, BoolGetDatum(false)};
		bool  nulls[] = {keyless, keyless, keyless, false};

		CHECK_FOR_INTERRUPTS();
		if (!keyless)
		{
			Bytes  bytes = bytes_from_text(key);
			uint32 hash = partitioner_hash(partitioner, bytes.data, bytes.len);

			values[1] = Int32GetDatum(hash % from);
			values[2] = Int32GetDatum(hash % to);
			values[3] = BoolGetDatum(hash % from != hash % to);
		}
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

static int
shared_residues(int from, int to)
{
	return resize_residues(&(Resize){.from_partitions = from, .to_partitions = to});
}

/*
 * Finds which partitions would wait for the scan's current records if the topic
 * were now resized to "partitions".  They are those that equal the scan's
 * partition modulo the result.  A result of 0 means that none would.
 */
static int
barrier_modulus(const EpochScan *scan, int partitions)
{
	const Layout *layout = scan->reader->layout;
	int			  modulus = shared_residues(layout->partitions, partitions);
	int			  found = scan->partition < layout->partitions ? modulus : 0;

	Assert(scan->epoch <= layout->nresizes);
	for (int epoch = layout->nresizes - 1; epoch >= scan->epoch; epoch--)
	{
		const Resize *resize = &layout->resizes[epoch];

		if (!resize->preserve_order)
			break;
		modulus = shared_residues(modulus, resize->from_partitions);
		if (scan->partition < resize->from_partitions)
			found = modulus;
	}
	return found;
}

static void
put_waits(ReturnSetInfo *result, const Topic *topic, const ConsumerGroup *group, int partitions)
{
	EpochScan	 *scan = epoch_scan_begin(topic, ALL_TIMES, group);
	const Layout *layout = scan->reader->layout;
	int			 *moduli = palloc0(layout->width * sizeof(int));
	Datum		 *awaited = palloc(layout->width * sizeof(Datum));
	Datum		  name = CStringGetTextDatum(group->name);
	Record		  record;

	/* Whoever waits for a partition's later records also waits for its oldest unread one. */
	while (epoch_scan_next_epoch(scan))
	{
		if (moduli[scan->partition] == 0 && epoch_scan_next_record(scan, &record))
			moduli[scan->partition] = barrier_modulus(scan, partitions);
	}

	for (int waiter = 0; waiter < partitions; waiter++)
	{
		int count = 0;

		CHECK_FOR_INTERRUPTS();
		for (int p = 0; p < layout->width; p++)
		{
			if (p != waiter && moduli[p] != 0 && (p - waiter) % moduli[p] == 0)
				awaited[count++] = Int32GetDatum(p);
		}
		if (count > 0)
		{
			ArrayType *list =
				construct_array(awaited, count, INT4OID, sizeof(int32), true, TYPALIGN_INT);
			Datum values[] = {name, Int32GetDatum(waiter), PointerGetDatum(list)};
			bool  nulls[3] = {0};

			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
			pfree(list);
		}
	}
	pfree(awaited);
	pfree(moduli);
	epoch_scan_end(scan);
}

PG_FUNCTION_INFO_V1(topics_remap_waits);
Datum
topics_remap_waits(PG_FUNCTION_ARGS)
{
	Topic	 *topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	int		  partitions = partition_count_arg(fcinfo, 1, "partitions");
	List	 *groups = group_list(topic);
	ListCell *cell;

	if (call_spans_nodes(topic))
		return call_all_nodes(topic, fcinfo, CALL_READS,
							  "SELECT group_name, partition, array_agg(p ORDER BY p) AS waits_for"
							  " FROM parts, unnest(waits_for) p GROUP BY 1, 2 ORDER BY 1, 2");
	InitMaterializedSRF(fcinfo, 0);
	foreach (cell, groups)
	{
		if (group_allows(topic, lfirst(cell), GetUserId()))
			put_waits((ReturnSetInfo *) fcinfo->resultinfo, topic, lfirst(cell), partitions);
	}
	return (Datum) 0;
}
