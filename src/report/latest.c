/*
 * latest.c
 *	  The last record of one key, or of each.
 *
 * A later epoch wins, and within a partition a higher offset.  A key with strays
 * can have a last record in several partitions of one epoch.  Only their
 * timestamps can order those.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "common/int.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "cluster/call.h"
#include "read/result.h"
#include "read/watermark.h"
#include "table/cluster_scan.h"
#include "table/prune.h"
#include "util/args.h"
#include "util/key_table.h"
#include "write/validate.h"

/* The last record of a key in one partition and epoch. */
typedef struct Candidate
{
	int	  partition; /* -1 for none */
	int64 offset;
	int64 timestamp;
} Candidate;

/* A record's place is a number that follows the order of partitions, then of offsets. */
typedef struct Places
{
	Reader *reader;
	int64  *first; /* each partition's, and one past the last partition's */
} Places;

static bool
is_later(Candidate one, Candidate other)
{
	return other.partition < 0 || one.timestamp > other.timestamp ||
		   (one.timestamp == other.timestamp && one.partition > other.partition);
}

static Record
record_at(Reader *reader, Candidate candidate)
{
	Record record;

	reader_jump(reader, candidate.partition, candidate.offset);
	if (!reader_next(reader, &record) || record.offset != candidate.offset)
		elog(ERROR, "record has vanished from its snapshot");
	return record;
}

/* The node that asked us needs tombstones, as the key may be on another node too. */
static void
put_unless_tombstone(RecordResult *result, Reader *reader, const Record *record)
{
	if (!bytes_is_null(record->value) || request_is_running())
		result_put(result, reader->topic, reader->partition, record, 0);
}

/* Goes back segment by segment, to the start of the last epoch that has the key. */
static void
latest_of_key(RecordResult *result, const Topic *topic, Bytes key)
{
	PrunedScan	  *pruned = pruned_scan_open(topic, GetActiveSnapshot());
	const Segment *segments = pruned->reader->layout->segments;
	Candidate	   best = {.partition = -1};
	Selection	   selection;
	Record		   record;

	selection_init_key(&selection, topic, key);
	pruned->order.offsets_descend = true;
	pruned->wants_few = true;
	for (int i = pruned->reader->layout->nsegments - 1; i >= 0; i--)
	{
		if (best.partition >= 0 && segments[i].partitions != segments[i + 1].partitions)
			break;
		pruned_scan_start_segment(pruned, &selection, i);
		while (pruned_scan_next(pruned, &record))
		{
			Candidate found = {pruned->partition, record.offset, record.timestamp};

			if (is_later(found, best))
				best = found;
			pruned_scan_drop_partition(pruned);
		}
	}
	if (best.partition >= 0)
	{
		record = record_at(pruned->reader, best);
		put_unless_tombstone(result, pruned->reader, &record);
	}
	pruned_scan_close(pruned);
}

static Bytes
copy_of(Bytes bytes)
{
	return bytes.len > 0 ? (Bytes){memcpy(palloc(bytes.len), bytes.data, bytes.len), bytes.len}
						 : (Bytes){bytes.len == 0 ? "" : NULL, bytes.len};
}

/* A distributed topic has one epoch. */
static void
latest_from_owners(RecordResult *result, const Topic *topic, Bytes key)
{
	PrunedScan	*pruned = pruned_scan_open(topic, GetActiveSnapshot());
	ClusterScan *scan = cluster_scan_open(pruned, ALL_COLUMNS);
	Candidate	 best = {.partition = -1};
	Record		 latest = {.value = NULL_BYTES};
	Selection	 selection;
	Record		 record;

	selection_init_key(&selection, topic, key);
	pruned->order.offsets_descend = true;
	cluster_scan_start(scan, &selection);
	while (cluster_scan_next(scan, &record))
	{
		Candidate found = {pruned->partition, record.offset, record.timestamp};

		if (is_later(found, best))
		{
			best = found;
			latest = (Record){record.offset, record.timestamp, key, copy_of(record.value),
							  copy_of(record.headers)};
		}
		cluster_scan_leave_partition(scan);
	}
	if (!bytes_is_null(latest.value))
		result_put(result, topic, best.partition, &latest, 0);
	cluster_scan_close(scan);
	pruned_scan_close(pruned);
}

static Places
number_places(Reader *reader)
{
	const Layout *layout = reader->layout;
	Places		  places = {reader, palloc0(sizeof(int64) * (layout->width + 1))};

	for (int p = 0; p < layout->width; p++)
	{
		int64 offsets = layout_owns(layout, p)
							? Max(high_watermark(reader, p) - layout->start_offsets[p], 0)
							: 0;

		if (pg_add_s64_overflow(places.first[p], offsets, &places.first[p + 1]))
			elog(ERROR, "topic \"%s\" has too many offsets", reader->topic->name);
	}
	return places;
}

static Candidate
candidate_at(const Places *places, int64 place)
{
	const Layout *layout = places->reader->layout;
	int			  low = 0;
	int			  high = layout->width - 1;

	while (low < high)
	{
		int middle = (low + high + 1) / 2;

		if (places->first[middle] <= place)
			low = middle;
		else
			high = middle - 1;
	}
	return (Candidate){low, place - places->first[low] + layout->start_offsets[low]};
}

static int
epoch_of(const Places *places, Candidate candidate)
{
	return layout_epoch(places->reader->layout, candidate.partition, candidate.offset);
}

/* Places come in rising order.  A key keeps several only if their timestamps must decide. */
static bool
keep_later(uint64 *last, uint64 place, void *context)
{
	Candidate old = candidate_at(context, (int64) *last);
	Candidate added = candidate_at(context, (int64) place);

	if (added.partition == old.partition || epoch_of(context, added) > epoch_of(context, old))
		*last = place;
	else if (epoch_of(context, added) == epoch_of(context, old))
		return false;
	return true;
}

static void
add_keys(KeyTable *keys, const Places *places)
{
	Reader *reader = places->reader;
	Record	record;

	for (int p = 0; p < reader->layout->width; p++)
	{
		int64 start = reader->layout->start_offsets[p];

		reader_resume(reader, p, start, start + (places->first[p + 1] - places->first[p]));
		while (reader_next(reader, &record))
		{
			if (!bytes_is_null(record.key))
				key_table_add(keys, record.key, 0, places->first[p] + (record.offset - start));
		}
	}
}

static bool
beats(const Places *places, int64 place, int64 rival)
{
	Candidate one = candidate_at(places, place);
	Candidate other = candidate_at(places, rival);

	if (epoch_of(places, one) != epoch_of(places, other))
		return epoch_of(places, one) > epoch_of(places, other);
	if (one.partition == other.partition)
		return one.offset > other.offset;
	one.timestamp = record_at(places->reader, one).timestamp;
	other.timestamp = record_at(places->reader, other).timestamp;
	return is_later(one, other);
}

static int64
take_best_place(KeyTable *keys, const Places *places)
{
	int64  best = -1;
	uint64 place;

	for (; key_table_peek_value(keys, &place); key_table_skip_value(keys))
	{
		if (best < 0 || beats(places, (int64) place, best))
			best = (int64) place;
	}
	return best;
}

/* One pass finds each key's place, and a second reads those records in order. */
static void
latest_of_each_key(RecordResult *result, const Topic *topic)
{
	Reader		   *reader = reader_open(topic, GetActiveSnapshot());
	Places			places = number_places(reader);
	KeyTable	   *keys = key_table_create(get_hash_memory_limit(), keep_later, NULL, &places);
	Tuplesortstate *sort = tuplesort_begin_datum(INT8OID, Int8LessOperator, InvalidOid, false,
												 work_mem, NULL, TUPLESORT_NONE);
	Bytes			key;
	Datum			place;
	bool			isnull;

	add_keys(keys, &places);
	while (key_table_next_key(keys, &key))
		tuplesort_putdatum(sort, Int64GetDatum(take_best_place(keys, &places)), false);
	key_table_free(keys);

	tuplesort_performsort(sort);
	while (tuplesort_getdatum_compat(sort, &place, &isnull))
	{
		Record record = record_at(reader, candidate_at(&places, DatumGetInt64(place)));

		CHECK_FOR_INTERRUPTS();
		put_unless_tombstone(result, reader, &record);
	}
	tuplesort_end(sort);
	reader_close(reader);
}

PG_FUNCTION_INFO_V1(topics_latest);
Datum
topics_latest(PG_FUNCTION_ARGS)
{
	Topic		*topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	RecordResult result;

	if (PG_ARGISNULL(1) && call_spans_nodes(topic))
		return call_all_nodes(topic, fcinfo, CALL_READS,
							  "SELECT * FROM (SELECT DISTINCT ON (key) * FROM parts"
							  "  ORDER BY key, ts DESC, partition DESC) AS last"
							  " WHERE value IS NOT NULL ORDER BY partition, \"offset\"");
	result_begin(&result, fcinfo, "latest_bytes");
	if (PG_ARGISNULL(1))
		latest_of_each_key(&result, topic);
	else
		(topic_is_distributed(topic) ? latest_from_owners : latest_of_key)(
			&result, topic, bytes_from_datum(PG_GETARG_DATUM(1), result.format.key_type));
	result_end(&result);
	return (Datum) 0;
}
