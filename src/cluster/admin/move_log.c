/*
 * move_log.c
 *	  Copying a partition's batches from its owner into staged segments on another node.
 *
 * Each batch travels as varints for its last offset, a time that none of its
 * records precedes and whether it may have strays, then its length and its stored form.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "admin/mirror/export.h"
#include "batch/varint.h"
#include "cluster/request.h"
#include "maintenance/limits.h"
#include "maintenance/rewrite.h"
#include "maintenance/segment_state.h"
#include "maintenance/staged.h"
#include "meta/placement.h"
#include "read/timeline.h"
#include "store/key_index.h"
#include "store/maintenance_request.h"
#include "store/segment_ddl.h"
#include "store/stored_batch.h"
#include "util/errcodes.h"

#define PART_BYTES (2 * 1024 * 1024)

/* Batches of one of the source's segments, and what its maintenance knows of them. */
typedef struct Part
{
	int64		end; /* it has no offset from here on */
	TimestampTz created_at;
	TimestampTz written_by;
	TimestampTz compacted_at;
	TimestampTz tombstones_since;
} Part;

/* The last segment that a move has staged. */
typedef struct Staged
{
	Segment segment;
	Part	part;
	int64	bytes;
} Staged;

static void start_again(const Topic *topic, int partition, const char *detail)
	__attribute__((noreturn));

/* The driver catches this a few times. */
static void
start_again(const Topic *topic, int partition, const char *detail)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_TOPICS_LOG_CUT),
		 errmsg("could not finish copying partition %d of topic \"%s\"", partition, topic->name),
		 errdetail_internal("%s", detail), errhint("Move it when that happens less often.")));
}

/*
 * "clean_below" is where the compacted segments end as the copy begins.  A tombstone
 * beyond that is first compacted no earlier than "dirty_since".
 */
static Jsonb *
describe_compaction(const SegmentStates *states, int partition)
{
	const Segment *first_dirty = states->layout->segments;
	TimestampTz	   since;

	while (states->states[first_dirty - states->layout->segments].compacted_at != 0)
		first_dirty++;
	since = first_dirty->sealed_at != 0 ? first_dirty->sealed_at : states->now;
	for (int i = 0; i < states->active; i++)
		since = Max(since, states->states[i].compacted_at);
	return FIELDS("'clean_below', $1, 'dirty_since', $2",
				  INT8_ARG(first_dirty->start_offsets[partition]), TIME_ARG(since));
}

/* We may have copied a value, and would now miss the tombstone that removed it. */
static bool
may_have_lost_tombstone(const SegmentStates *states, int partition, int64 copied, Jsonb *compaction)
{
	int64		from = Max(copied, field_number(compaction, "clean_below", 0, PG_INT64_MAX));
	TimestampTz expiry = time_after(field_time(compaction, "dirty_since"),
									states->topic->config.tombstone_retention);

	for (int i = 0; i < states->active; i++)
	{
		if (states->states[i].compacted_at >= expiry &&
			layout_segment_end(states->layout, i, partition) >
				Max(from, states->layout->segments[i].start_offsets[partition]))
			return true;
	}
	return false;
}

/* The part that begins with the reader's batch.  A mark divides a segment into two. */
static Part
find_part(const SegmentStates *states, Jsonb *compaction)
{
	const Reader	   *reader = states->reader;
	const Segment	   *segment = &states->layout->segments[reader->segment];
	const SegmentState *state = &states->states[reader->segment];
	Part part = {layout_segment_end(states->layout, reader->segment, reader->partition),
				 segment->created_at, segment->sealed_at != 0 ? segment->sealed_at : states->now};

	/* What was compacted later may supersede records that we had already copied. */
	if (part.end <= field_number(compaction, "clean_below", 0, PG_INT64_MAX))
	{
		part.compacted_at = state->compacted_at;
		part.tombstones_since = state->tombstones_since;
	}
	if (state->marked_at != 0 &&
		reader->scan.row.last_offset < state->marked_offsets[reader->partition])
	{
		part.end = Min(part.end, state->marked_offsets[reader->partition]);
		part.written_by = state->marked_at;
	}
	return part;
}

/* A rewrite at the source may have made a batch that begins below what we have copied. */
static void
put_batch(StringInfo out, Reader *reader, int64 copied, StringInfo packed)
{
	const RunningSummary *summary = &reader->scan.row.summary;
	Batch				  batch = reader->batch;
	int64				  earliest = PG_INT64_MIN;
	char				 *at;

	if (reader->base_offset < copied)
		drop_records_below(reader, copied, &batch);
	if (batch.count > 0 && summary->lateness != UNBOUNDED_LATENESS &&
		summary->max_timestamp > PG_INT64_MIN + UNBOUNDED_LATENESS)
		earliest = summary->max_timestamp - summary->lateness;
	resetStringInfo(packed);
	batch_pack(&batch, packed);

	enlargeStringInfo(out, 4 * MAX_VARLONG_SIZE + packed->len);
	at = put_varint(out->data + out->len, reader->scan.row.last_offset);
	at = put_varint(at, earliest);
	at = put_varint(at, summary->strays);
	at = put_sized_bytes(at, (Bytes){packed->data, packed->len});
	out->len = (int) (at - out->data);
}

/* Whatever changes this voids a copy.  An erasure does, as we cannot tell what it removed. */
static char *
identify_log(const Topic *topic, int partition)
{
	return field_string(
		fields_query(
			"SELECT jsonb_build_object('log', concat_ws(' ', extract(epoch FROM created_at),"
			" owners[$2], coalesce(epoch_bases[$2], 0) + $3, erasures, key_type, value_type))"
			" FROM topics_data.topic WHERE id = $1",
			SQL_ARGS(INT4_ARG(topic->id), INT4_ARG(partition + 1), INT8_ARG(current_timeline()))),
		"log");
}

/* The next part after the one that "previous" describes, which is empty at first. */
PG_FUNCTION_INFO_V1(topics_export_part);
Datum
topics_export_part(PG_FUNCTION_ARGS)
{
	Topic		  *topic = request_topic(fcinfo, TOPIC_READ);
	int			   partition = PG_GETARG_INT32(1);
	Jsonb		  *previous = PG_GETARG_JSONB_P(2);
	int64		   from = field_number(previous, "copied", 0, PG_INT64_MAX);
	int64		   copied = from;
	SegmentStates  states = segment_states_open(topic);
	char		  *log = identify_log(topic, partition);
	Reader		  *reader = states.reader;
	Part		   part = {0};
	Jsonb		  *compaction;
	StringInfoData out;
	StringInfo	   packed = makeStringInfo();
	bool		   more;
	TupleDesc	   desc;
	Datum		   values[2];

	topic_check_partition(topic, partition, topic->layout.partitions);
	topic_check_owner(&(Topic){.name = topic->name, .layout = *states.layout}, partition);
	compaction = from == 0 ? describe_compaction(&states, partition)
						   : field_container(previous, "compaction");
	if (from > 0 && strcmp(log, field_string(previous, "log")) != 0)
		start_again(topic, partition,
					"A key was erased, the types were changed, or another server took it over.");
	if (from > 0 && may_have_lost_tombstone(&states, partition, from, compaction))
		start_again(topic, partition, "Compaction removed tombstones before they were copied.");

	initStringInfo(&out);
	appendStringInfoSpaces(&out, VARHDRSZ);
	reader_resume(reader, partition, from, END_OF_LOG);
	more = reader_next_batch(reader, false);
	if (more)
		part = find_part(&states, compaction);
	while (more && out.len < PART_BYTES && reader->scan.row.last_offset < part.end)
	{
		CHECK_FOR_INTERRUPTS();
		put_batch(&out, reader, copied, packed);
		copied = reader->scan.row.last_offset + 1;
		more = reader_next_batch(reader, false);
	}
	SET_VARSIZE(out.data, out.len);

	values[0] = JsonbPGetDatum(FIELDS(
		"'log', $1, 'compaction', $2, 'from', $3, 'copied', $4, 'more', $5, 'blocked', $6,"
		" 'created_at', $7, 'written_by', $8, 'compacted_at', $9, 'tombstones_since', $10",
		TEXT_ARG(log), JSONB_ARG(compaction), INT8_ARG(from), INT8_ARG(copied), BOOL_ARG(more),
		BOOL_ARG(TransactionIdIsValid(reader->blocker)), TIME_ARG(part.created_at),
		TIME_ARG(part.written_by), TIME_ARG(part.compacted_at), TIME_ARG(part.tombstones_since)));
	values[1] = PointerGetDatum(out.data);
	segment_states_close(&states);
	get_call_result_type(fcinfo, NULL, &desc);
	PG_RETURN_DATUM(
		HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, (bool[]){false, false})));
}

static void
take_staged(HeapTuple row, TupleDesc desc, void *context)
{
	Staged *staged = context;
	Datum	values[6];
	bool	nulls[6];

	heap_deform_tuple(row, desc, values, nulls);
	staged->segment.id = DatumGetInt64(values[0]);
	staged->segment.keys_indexed = DatumGetBool(values[1]);
	staged->bytes = DatumGetInt64(values[2]);
	staged->part.written_by = DatumGetTimestampTz(values[3]);
	staged->part.compacted_at = DatumGetTimestampTz(values[4]);
	staged->part.tombstones_since = DatumGetTimestampTz(values[5]);
}

/* The staged segment's last row.  Its offset is -1 if there is none. */
static SegmentRow
last_staged_row(const Topic *topic, int partition, Staged *staged)
{
	SegmentRow	row = {partition, -1, EMPTY_SUMMARY};
	OpenSegment open;
	SegmentScan scan;

	if (staged->segment.id == 0)
		return row;
	open = segment_open(topic, &staged->segment, RowExclusiveLock);
	segment_scan_begin(&scan, open, NULL);
	segment_scan_seek(&scan, partition, PG_INT64_MAX, BackwardScanDirection);
	if (segment_scan_next(&scan))
		row = scan.row;
	segment_scan_end(&scan);
	segment_close(open, NoLock);
	return row;
}

static bool
can_join(const Topic *topic, const Staged *staged, const Part *part)
{
	return staged->segment.id != 0 && staged->bytes < topic_segment_bytes(topic) &&
		   (staged->part.compacted_at == 0) == (part->compacted_at == 0) &&
		   expire_together(staged->part.written_by, part->written_by, topic_retention(topic)) &&
		   expire_together(staged->part.tombstones_since, part->tombstones_since,
						   topic->config.tombstone_retention);
}

/* Continues from "row", and leaves the last row there.  Returns the first offset. */
static int64
store_batches(const Topic *topic, Segment *segment, Bytes batches, SegmentRow *row)
{
	OpenSegment	  open = segment_open(topic, segment, RowExclusiveLock);
	const char	 *end = batches.data + batches.len;
	int64		  first = -1;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (const char *at = batches.data; at < end;)
	{
		int64 previous = row->last_offset;
		int64 earliest;
		int32 strays;
		Bytes packed;
		Batch batch;

		CHECK_FOR_INTERRUPTS();
		if (!get_varlong(&at, end, &row->last_offset) || !get_varlong(&at, end, &earliest) ||
			!get_varint(&at, end, &strays) || !get_sized_bytes(&at, end, &packed) ||
			packed.len <= 0 || batch_unpack(packed, &batch) != NULL ||
			batch_check_crc(&batch) != NULL ||
			row->last_offset - batch.last_offset_delta <= previous)
			ereport(ERROR,
					(errcode(ERRCODE_DATA_CORRUPTED),
					 errmsg("another node has sent a bad batch for topic \"%s\"", topic->name),
					 errhint("Install the same version of pg_topics on every node.")));
		if (first < 0)
			first = row->last_offset - batch.last_offset_delta;
		if (batch.count > 0)
			summary_add(&row->summary, earliest, batch.max_timestamp, strays != 0);
		row->saved_watermark = row->last_offset + 1;
		row->may_compress = topic->config.compression != COMPRESSION_NONE;
		segment_insert(open, row, &batch);
		if (segment->keys_indexed)
			key_index_add(open, (Partitioner) topic->config.partitioner, row->partition,
						  row->last_offset - batch.last_offset_delta, &batch);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	segment_close(open, NoLock);
	return first;
}

/* Until it is attached, a staged segment's position is its first offset. */
static void
stage_part(const Topic *topic, int32 move, Staged *staged, SegmentRow row, Jsonb *fields,
		   Bytes batches)
{
	Part	 part = {0, field_time(fields, "created_at"), field_time(fields, "written_by"),
					 field_time(fields, "compacted_at"), field_time(fields, "tombstones_since")};
	bool	 joins = can_join(topic, staged, &part);
	Segment *segment = &staged->segment;
	int64	 first;

	if (!joins)
	{
		*segment = (Segment){.id = segment_create_table(InvalidOid),
							 .keys_indexed = topic->config.index_keys != 0};
		row.summary = EMPTY_SUMMARY;
	}
	first = store_batches(topic, segment, batches, &row);
	if (!joins)
		catalog_execute("INSERT INTO topics_data.segment (topic_id, id, position, partitions,"
						"  start_offsets, created_at, keys_indexed, staged_by, unlinked_at)"
						" VALUES ($1, $2, $3, $4, '{}', $5, $6, $7, clock_timestamp())",
						INT4_ARG(topic->id), INT8_ARG(segment->id), INT8_ARG(first),
						INT4_ARG(topic->layout.partitions), TIME_ARG(part.created_at),
						BOOL_ARG(segment->keys_indexed), INT4_ARG(move));
	catalog_execute(
		"UPDATE topics_data.segment SET max_timestamp = $3, bytes = $4,"
		" sealed_at = greatest(sealed_at, $5), compacted_at = greatest(compacted_at, $6),"
		" tombstones_since = greatest(tombstones_since, $7)"
		" WHERE topic_id = $1 AND id = $2",
		INT4_ARG(topic->id), INT8_ARG(segment->id), INT8_ARG(row.summary.max_timestamp),
		INT8_ARG(segment_table_bytes(segment->relid)), TIME_ARG(part.written_by),
		TIME_ARG(part.compacted_at), TIME_ARG(part.tombstones_since));
}

/* A part may have no batches.  It then only shows that the move is alive and its copy whole. */
PG_FUNCTION_INFO_V1(topics_import_part);
Datum
topics_import_part(PG_FUNCTION_ARGS)
{
	Topic	  *topic = request_topic(fcinfo, TOPIC_READ);
	int		   partition = PG_GETARG_INT32(1);
	int32	   move = PG_GETARG_INT32(2);
	Jsonb	  *fields = PG_GETARG_JSONB_P(3);
	Bytes	   batches = bytes_from_bytea(PG_GETARG_DATUM(4));
	int64	   from = field_number(fields, "from", 0, PG_INT64_MAX);
	Staged	   staged = {0};
	SegmentRow row;

	topic_check_partition(topic, partition, topic->layout.partitions);
	maintenance_before_write();
	staged_lock(topic->id, move, true);
	if (from == 0)
		staged_abandon(topic->id, move);
	catalog_query("SELECT id, keys_indexed, bytes, sealed_at, compacted_at, tombstones_since"
				  " FROM topics_data.segment WHERE topic_id = $1 AND staged_by = $2"
				  " ORDER BY position DESC LIMIT 1",
				  SQL_ARGS(INT4_ARG(topic->id), INT4_ARG(move)), take_staged, &staged);
	row = last_staged_row(topic, partition, &staged);
	if (row.last_offset + 1 != from)
		start_again(topic, partition, "The new node no longer has what was copied.");

	if (batches.len > 0)
		stage_part(topic, move, &staged, row, fields, batches);
	catalog_execute("UPDATE topics_data.segment SET unlinked_at = clock_timestamp()"
					" WHERE topic_id = $1 AND id = $2",
					INT4_ARG(topic->id), INT8_ARG(staged.segment.id));
	maintenance_at_commit(topic->id, topic->relid);
	PG_RETURN_VOID();
}
