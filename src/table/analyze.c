/*
 * analyze.c
 *	  ANALYZE of a topic's table, for conditions on keys, values and headers.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/sampling.h"
#include "utils/snapmgr.h"

#include "meta/tables.h"
#include "table/cluster_scan.h"
#include "table/prune.h"
#include "table/topic_table.h"
#include "table/wrapper.h"

/* ANALYZE ignores wider values, so the sample need not hold them. */
#define MAX_SAMPLED_VALUE_BYTES 1025

static HeapTuple
form_row(Relation table, RowFormat *format, int partition, const Record *record,
		 MemoryContext scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Record		  clipped = *record;
	Datum		  values[RECORD_COLUMNS];
	bool		  nulls[RECORD_COLUMNS];
	HeapTuple	  row;

	if (clipped.value.len > MAX_SAMPLED_VALUE_BYTES)
	{
		/* A JSON string of that width is a value of every type. */
		char *filler = memset(palloc(MAX_SAMPLED_VALUE_BYTES), ' ', MAX_SAMPLED_VALUE_BYTES);

		filler[0] = filler[MAX_SAMPLED_VALUE_BYTES - 1] = '"';
		clipped.value = (Bytes){filler, MAX_SAMPLED_VALUE_BYTES};
	}
	record_to_values(format, partition, &clipped, values, nulls);
	MemoryContextSwitchTo(caller);
	row = heap_form_tuple(RelationGetDescr(table), values, nulls);
	MemoryContextReset(scratch);
	return row;
}

static int
sample_rows(Relation table, int elevel, HeapTuple *rows, int wanted, double *total, double *dead)
{
	const Topic	 *topic = topic_of_table(table);
	RowFormat	  format = topic_table_row_format(table, topic, ALL_COLUMNS);
	Snapshot	  snapshot = register_latest_snapshot(); /* we may have waited for an erasure */
	PrunedScan	 *pruned = pruned_scan_open(topic, snapshot);
	ClusterScan	 *scan = cluster_scan_open(pruned, ALL_COLUMNS);
	MemoryContext scratch;
	ReservoirStateData reservoir;
	Selection		   everything;
	Record			   record;
	double			   to_skip = -1;
	int				   count = 0;

	scratch = AllocSetContextCreate(CurrentMemoryContext, "topic sample", ALLOCSET_DEFAULT_SIZES);
	reservoir_init_selection_state(&reservoir, wanted);
	selection_init(&everything, topic);
	cluster_scan_start(scan, &everything);
	for (*total = *dead = 0; cluster_scan_next(scan, &record); *total += 1)
	{
		int place = count;

		if (count < wanted)
			count++;
		else
		{
			if (to_skip < 0)
				to_skip = reservoir_get_next_S(&reservoir, *total, wanted);
			if (--to_skip >= 0)
				continue;
			place = (int) (wanted * sampler_random_fract(&reservoir.randstate));
			heap_freetuple(rows[place]);
		}
		rows[place] = form_row(table, &format, pruned->partition, &record, scratch);
	}
	cluster_scan_close(scan);
	pruned_scan_close(pruned);
	UnregisterSnapshot(snapshot);
	MemoryContextDelete(scratch);

	ereport(elevel, errmsg("\"%s\": topic contains %.0f records; %d records in sample",
						   RelationGetRelationName(table), *total, count));
	return count;
}

static bool
begin_analyze(Relation table, AcquireSampleRowsFunc *sample, BlockNumber *pages)
{
	*sample = sample_rows;
	*pages = 1;
	return topic_find_by_relid(RelationGetRelid(table)) != NULL;
}

void
add_analyze_routines(FdwRoutine *routine)
{
	routine->AnalyzeForeignTable = begin_analyze;
}
