/*
 * key_history.c
 *	  One key's records, across resizes.
 *
 * Segments follow one another in time, so they are scanned one by one.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "read/result.h"
#include "table/prune.h"
#include "util/args.h"
#include "write/validate.h"

PG_FUNCTION_INFO_V1(topics_key_history);
Datum
topics_key_history(PG_FUNCTION_ARGS)
{
	Topic		 *topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	PrunedScan	 *pruned = pruned_scan_open(topic, GetActiveSnapshot());
	const Layout *layout = pruned->reader->layout;
	RecordResult  result;
	Selection	  selection;
	Record		  record;

	result_begin(&result, fcinfo, "key_history_bytes");
	selection_init_key(&selection, topic,
					   bytes_from_datum(required_arg(fcinfo, 1, "key"), result.format.key_type));

	for (int segment = 0; segment < layout->nsegments; segment++)
	{
		pruned_scan_start_segment(pruned, &selection, segment);
		while (pruned_scan_next(pruned, &record))
			result_put(&result, topic, pruned->partition, &record,
					   Int32GetDatum(layout_epoch(layout, pruned->partition, record.offset)));
	}
	pruned_scan_close(pruned);
	result_end(&result);
	return (Datum) 0;
}
