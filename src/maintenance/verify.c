/*
 * verify.c
 *	  topics.verify(): checks everything that the reader takes on trust.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "batch/headers.h"
#include "batch/records.h"
#include "cluster/call.h"
#include "meta/tables.h"
#include "store/chunks.h"
#include "store/key_index.h"
#include "store/segment_ddl.h"
#include "store/stored_batch.h"
#include "write/validate.h"

#define NO_PLACE (-1)

typedef struct Check
{
	const Topic	  *topic;
	const Layout  *layout;
	int			   segment;
	SegmentScan	   scan;
	StringInfoData inflated;
	ReturnSetInfo *result;
	MemoryContext  row_context;

	/* These are for the partition being checked. */
	int64		   next_offset;
	RunningSummary summary;
} Check;

static void
complain(const Check *check, int partition, int64 offset, const char *problem)
{
	Datum values[] = {Int64GetDatum(check->layout->segments[check->segment].id),
					  Int32GetDatum(partition), Int64GetDatum(offset),
					  CStringGetTextDatum(problem)};
	bool  nulls[] = {false, partition == NO_PLACE, offset == NO_PLACE, false};

	tuplestore_putvalues(check->result->setResult, check->result->setDesc, values, nulls);
}

static const char *
check_record(const Check *check, const Record *record)
{
	const char *problem = record->headers.len > 0 ? headers_check(record->headers) : NULL;

	if (problem != NULL || record->offset < check->layout->start_offsets[check->scan.partition])
		return problem;
	if (!bytes_is_null(record->key) && check_type(record->key, check->topic->key_type) != NULL)
		return "key is not of the topic's type";
	if (!bytes_is_null(record->value) &&
		check_type(record->value, check->topic->value_type) != NULL)
		return "value is not of the topic's type";
	return NULL;
}

/* Also adds the records to check->summary. */
static const char *
check_records(Check *check, const Batch *batch, int64 base_offset)
{
	const Segment *segment = &check->layout->segments[check->segment];
	int64		   earliest = PG_INT64_MAX;
	int64		   latest = PG_INT64_MIN;
	bool		   strays = false;
	BatchDecoder   decoder;
	Record		   record;

	batch_decoder_open(&decoder, batch, base_offset, &check->inflated);
	while (batch_decoder_next(&decoder, &record))
	{
		const char *problem = check_record(check, &record);

		if (problem != NULL)
			return problem;
		earliest = Min(earliest, record.timestamp);
		latest = Max(latest, record.timestamp);
		strays |= !bytes_is_null(record.key) &&
				  partition_for_key((Partitioner) check->topic->config.partitioner, record.key.data,
									record.key.len, segment->partitions) != check->scan.partition;
	}
	if (decoder.error == NULL && batch->count > 0)
		summary_add(&check->summary, earliest, latest, strays);
	return decoder.error;
}

static const char *
check_summary(const Check *check)
{
	const RunningSummary *stored = &check->scan.row.summary;

	if (stored->max_timestamp < check->summary.max_timestamp ||
		stored->lateness < check->summary.lateness ||
		check->layout->segments[check->segment].max_timestamp < check->summary.max_timestamp)
		return "summary of timestamps leaves out a record";
	if (check->summary.strays && !stored->strays)
		return "summary of keys leaves out one that hashes elsewhere";
	return NULL;
}

static const char *
check_row(Check *check)
{
	const SegmentRow *row = &check->scan.row;
	int64			  previous_end = check->next_offset;
	const char		 *problem;
	int64			  base_offset;
	Batch			  batch;

	check->next_offset = row->last_offset + 1;
	if (row->last_offset >= layout_segment_end(check->layout, check->segment, row->partition))
		return "offsets lie past the end of the segment";
	if (row->saved_watermark > row->last_offset + 1)
		return "checkpoint lies past its row";

	problem = segment_scan_header(&check->scan, &batch);
	if (problem == NULL)
		problem = segment_scan_records(&check->scan, &batch, NULL);
	if (problem != NULL)
		return problem;

	base_offset = row->last_offset - batch.last_offset_delta;
	if (base_offset < previous_end)
		return "offsets overlap those of an earlier batch or segment";
	problem = check_records(check, &batch, base_offset);
	return problem != NULL ? problem : check_summary(check);
}

static void
check_partition(Check *check, int partition)
{
	check->next_offset = check->layout->segments[check->segment].start_offsets[partition];
	check->summary = EMPTY_SUMMARY;
	if (check->next_offset > layout_segment_end(check->layout, check->segment, partition))
		complain(check, partition, check->next_offset, "segment starts after the next one");
	if (check->layout->segments[check->segment].leftovers_since != 0 &&
		check->next_offset == layout_segment_end(check->layout, check->segment, partition))
		return;

	segment_scan_seek(&check->scan, partition, PG_INT64_MIN, ForwardScanDirection);
	while (segment_scan_next(&check->scan))
	{
		MemoryContext caller = MemoryContextSwitchTo(check->row_context);
		const char	 *problem = check->scan.state == ROW_COMMITTED ? check_row(check) : NULL;

		if (problem != NULL)
			complain(check, partition, check->scan.row.last_offset, problem);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(check->row_context);
		CHECK_FOR_INTERRUPTS();
	}
}

static bool
index_leads_to(Check *check, int partition, int64 last_offset, ItemPointer tid)
{
	segment_scan_seek(&check->scan, partition, last_offset, ForwardScanDirection);
	while (segment_scan_next(&check->scan) && check->scan.row.last_offset == last_offset)
	{
		if (ItemPointerEquals(&check->scan.slot->tts_tid, tid))
			return true;
	}
	return false;
}

/* A chunk that the index lacks has already shown as missing from its batch. */
static void
check_index(Check *check, Snapshot snapshot)
{
	TableScanDesc	scan = table_beginscan(check->scan.open.heap, snapshot, 0, NULL);
	TupleTableSlot *slot = table_slot_create(check->scan.open.heap, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		int	  partition;
		int64 last_offset;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		partition = DatumGetInt32(slot->tts_values[SEGMENT_COLUMN_PARTITION]);
		last_offset = DatumGetInt64(slot->tts_values[SEGMENT_COLUMN_LAST_OFFSET]);
		if (partition == KEY_ROW && check->layout->segments[check->segment].keys_indexed)
			continue;
		if (Max(partition, chunk_partition(partition)) >= check->layout->width)
			complain(check, NO_PLACE, last_offset, "row belongs to no partition of the topic");
		else if (partition >= 0 && !index_leads_to(check, partition, last_offset, &slot->tts_tid))
			complain(check, partition, last_offset, "row is missing from the index");
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
}

static void
check_segment(Check *check, Snapshot snapshot)
{
	Segment	   *segment = &check->layout->segments[check->segment];
	OpenSegment open;

	if (!OidIsValid(segment_table_oid(segment->id)))
	{
		complain(check, NO_PLACE, NO_PLACE, "table is missing");
		return;
	}
	open = segment_open(check->topic, segment, AccessShareLock);
	segment_scan_begin(&check->scan, open, snapshot);
	for (int p = 0; p < check->layout->width; p++)
		check_partition(check, p);
	check_index(check, snapshot);
	segment_scan_end(&check->scan);
	segment_close(open, AccessShareLock);
}

PG_FUNCTION_INFO_V1(topics_verify);

Datum
topics_verify(PG_FUNCTION_ARGS)
{
	Check	 check = {.topic = topic_open_arg(fcinfo, 0, TOPIC_READ)};
	Snapshot snapshot;

	if (call_spans_nodes(check.topic))
		return call_all_nodes(check.topic, fcinfo, CALL_READS,
							  "SELECT segment, partition, \"offset\", format('on node %s: %s',"
							  " topics_data.node_name(node), problem) AS problem FROM parts");
	snapshot = register_latest_snapshot();
	InitMaterializedSRF(fcinfo, 0);
	check.result = (ReturnSetInfo *) fcinfo->resultinfo;
	check.layout = topic_layout(check.topic, snapshot);
	check.row_context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics row", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&check.inflated);
	for (; check.segment < check.layout->nsegments; check.segment++)
		check_segment(&check, snapshot);
	UnregisterSnapshot(snapshot);
	return (Datum) 0;
}
