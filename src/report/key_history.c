/*
 * key_history.c
 *	  One key's records, across resizes.
 *
 * Segments follow one another in time, so they are scanned one by one.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "meta/placement.h"
#include "read/result.h"
#include "table/cluster_scan.h"
#include "table/prune.h"
#include "util/args.h"
#include "write/validate.h"

static void
put_by_segment(RecordResult *result, PrunedScan *pruned, const Selection *selection)
{
	const Layout *layout = pruned->reader->layout;
	Record		  record;

	for (int segment = 0; segment < layout->nsegments; segment++)
	{
		pruned_scan_start_segment(pruned, selection, segment);
		while (pruned_scan_next(pruned, &record))
			result_put(result, selection->topic, pruned->partition, &record,
					   Int32GetDatum(layout_epoch(layout, pruned->partition, record.offset)));
	}
}

/* A distributed topic has one epoch. */
static void
put_from_owners(RecordResult *result, PrunedScan *pruned, const Selection *selection)
{
	ClusterScan *scan = cluster_scan_open(pruned, ALL_COLUMNS);
	Record		 record;

	cluster_scan_start(scan, selection);
	while (cluster_scan_next(scan, &record))
		result_put(result, selection->topic, pruned->partition, &record, Int32GetDatum(0));
	cluster_scan_close(scan);
}

PG_FUNCTION_INFO_V1(topics_key_history);
Datum
topics_key_history(PG_FUNCTION_ARGS)
{
	Topic		*topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	PrunedScan	*pruned = pruned_scan_open(topic, GetActiveSnapshot());
	RecordResult result;
	Selection	 selection;

	result_begin(&result, fcinfo, "key_history_bytes");
	selection_init_key(&selection, topic,
					   bytes_from_datum(required_arg(fcinfo, 1, "key"), result.format.key_type));

	if (topic_is_distributed(topic))
		put_from_owners(&result, pruned, &selection);
	else
		put_by_segment(&result, pruned, &selection);
	pruned_scan_close(pruned);
	result_end(&result);
	return (Datum) 0;
}
