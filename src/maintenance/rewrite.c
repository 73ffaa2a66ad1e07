/*
 * rewrite.c
 *	  Replacing neighbouring settled segments by one copy.
 *
 * Small batches are joined; see packer.c.  Any other keeps its range of offsets and its
 * producer's id and sequence, though with index_keys a large one is cut into parts.
 * The copying holds no lock that anyone but drop_topic waits for.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "maintenance/detach.h"
#include "maintenance/limits.h"
#include "maintenance/rewrite.h"
#include "meta/tables.h"
#include "store/key_index.h"
#include "store/segment_ddl.h"
#include "write/writer.h"

/* Giving up on the lock throws the copy away, so it is worth some waiting. */
#define SWAP_PATIENCE_MS 2000

/* A merge may delay an expiry by one such part of its period. */
#define MERGE_TIME_PARTS 8

typedef struct PartitionOutput
{
	RunningSummary summary;

	/* The last batch so far, if it lost all its records. */
	bool  emptied;
	Batch header;
	int64 last_offset;
} PartitionOutput;

/*
 * A merged segment expires when its newest part would have.  Parts must share
 * a fixed slice of time, or merge after merge would put that off for ever.
 */
bool
expire_together(TimestampTz left, TimestampTz right, int64 period)
{
	int64 slice = Max(period / MERGE_TIME_PARTS, 1);

	return period == OPTION_UNSET || left == 0 || right == 0 || left / slice == right / slice;
}

int
find_sealed_segments(const Layout *layout, const int64 *ids, int count)
{
	int first = 0;

	while (first < layout->nsegments && layout->segments[first].id != ids[0])
		first++;
	if (first + count >= layout->nsegments)
		return -1;
	for (int i = 1; i < count; i++)
	{
		if (layout->segments[first + i].id != ids[i])
			return -1;
	}
	return first;
}

static void
store_batch(Rewrite *rewrite, int partition, const Batch *batch, int64 last_offset)
{
	MemoryContext caller = MemoryContextSwitchTo(rewrite->row_context);
	SegmentRow	  row = {
		   .partition = partition,
		   .last_offset = last_offset,
		   .summary = rewrite->partitions[partition].summary,
		   .saved_watermark = last_offset + 1, /* all that precedes it has settled */
		   .may_compress = rewrite->reader->topic->config.compression != COMPRESSION_NONE,
	   };

	segment_insert(rewrite->open, &row, batch);
	if (rewrite->segment.keys_indexed)
		key_index_add(rewrite->open, (Partitioner) rewrite->reader->topic->config.partitioner,
					  partition, last_offset - batch->last_offset_delta, batch);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(rewrite->row_context);
}

static int
count_survivors(const Verdict *verdict, int64 number, int count)
{
	int survivors = 0;

	for (int i = 0; i < count; i++)
		survivors += verdict == NULL || !is_doomed(verdict, number + i);
	return survivors;
}

static void
note_record(Rewrite *rewrite, const Record *record)
{
	const Reader   *reader = rewrite->reader;
	RunningSummary *summary = &rewrite->partitions[reader->partition].summary;
	bool			stray = false;

	if (!bytes_is_null(record->key))
	{
		rewrite->has_tombstones |= bytes_is_null(record->value);
		if (reader->scan.row.summary.strays && !summary->strays)
			stray = partition_for_key((Partitioner) reader->topic->config.partitioner,
									  record->key.data, record->key.len,
									  rewrite->segment.partitions) != reader->partition;
	}
	rewrite->earliest = Min(rewrite->earliest, record->timestamp);
	rewrite->latest = Max(rewrite->latest, record->timestamp);
	summary->strays |= stray;
}

/* Stores a batch whose records have all been noted. */
static void
store_noted(Rewrite *rewrite, int partition, const Batch *batch, int64 last_offset)
{
	int64 latest = Max(rewrite->latest, batch->max_timestamp);

	summary_add(&rewrite->partitions[partition].summary, rewrite->earliest, latest, false);
	rewrite->segment.max_timestamp = Max(rewrite->segment.max_timestamp, latest);
	store_batch(rewrite, partition, batch, last_offset);
	rewrite->earliest = PG_INT64_MAX;
	rewrite->latest = PG_INT64_MIN;
}

/* Stores what the builder has, in place of that part of the reader's batch. */
static void
store_built(Rewrite *rewrite, int64 base_offset, int64 last_offset)
{
	const Reader *reader = rewrite->reader;
	Batch		  part = reader->batch;
	Batch		  batch;

	part.last_offset_delta = (int32) (last_offset - base_offset);
	if (part.base_sequence >= 0)
		part.base_sequence =
			(int32) ((part.base_sequence + (base_offset - reader->base_offset)) & PG_INT32_MAX);
	batch_builder_finish(&rewrite->builder, topic_codec(reader->topic), &rewrite->compressed,
						 &batch);
	batch_inherit_header(&batch, &part);
	store_noted(rewrite, reader->partition, &batch, last_offset);
	batch_builder_reset(&rewrite->builder);
}

static void
store_packed(Rewrite *rewrite)
{
	Packer *packer = &rewrite->packer;
	Batch	batch;

	if (packer->builder.count == 0)
		return;
	packer_finish(packer, topic_codec(rewrite->reader->topic), &rewrite->compressed, &batch);
	store_noted(rewrite, packer->partition, &batch, packer->last_offset);
}

/* Copies the reader's current batch, whose first record has the given number. */
static void
copy_batch(Rewrite *rewrite, const Verdict *verdict, int64 number)
{
	Reader			*reader = rewrite->reader;
	PartitionOutput *partition = &rewrite->partitions[reader->partition];
	int				 survivors = count_survivors(verdict, number, reader->batch.count);
	int64			 base_offset = reader->base_offset;
	int64			 last_offset = reader->scan.row.last_offset;
	bool			 packs;
	bool			 splits;
	bool			 intact;
	Record			 record;

	partition->emptied = survivors == 0;
	if (partition->emptied)
	{
		partition->header = reader->batch;
		partition->last_offset = last_offset;
		return;
	}

	reader_decode_batch(reader);
	packs = rewrite->packs && packer_wants(&rewrite->packer, reader, survivors);
	if (!packs || !packer_has_room(&rewrite->packer, reader, survivors))
		store_packed(rewrite);
	if (packs)
		packer_begin_batch(&rewrite->packer, reader);
	splits = !packs && rewrite->segment.keys_indexed && survivors > 1 &&
			 reader->decoder.end - reader->decoder.next > 2 * INDEXED_BATCH_BYTES;
	intact = survivors == reader->batch.count && !reader->lost_records && !splits;
	batch_builder_reset(&rewrite->builder);
	while (survivors > 0 && batch_decoder_next(&reader->decoder, &record))
	{
		if (verdict != NULL && is_doomed(verdict, number++))
			continue;
		survivors--;
		note_record(rewrite, &record);
		if (packs)
			packer_add(&rewrite->packer, &record);
		else if (!intact)
			batch_builder_add(&rewrite->builder, &record, (int32) (record.offset - base_offset));
		if (splits && survivors > 0 && rewrite->builder.raw.len >= INDEXED_BATCH_BYTES)
		{
			store_built(rewrite, base_offset, record.offset);
			base_offset = record.offset + 1;
		}
	}
	if (reader->decoder.error != NULL)
		reader_corrupt(reader, reader->decoder.error);

	if (packs)
		return;
	if (intact)
		store_noted(rewrite, reader->partition, &reader->batch, last_offset);
	else
		store_built(rewrite, base_offset, last_offset);
}

/* A partition's last batch stays even if empty, to carry the high watermark over the hole. */
static void
keep_last_batches(Rewrite *rewrite, int width)
{
	for (int p = 0; p < width; p++)
	{
		const PartitionOutput *partition = &rewrite->partitions[p];
		Batch				   batch;

		if (!partition->emptied)
			continue;
		batch_builder_reset(&rewrite->builder);
		batch_builder_finish(&rewrite->builder, CODEC_NONE, &rewrite->compressed, &batch);
		batch_inherit_header(&batch, &partition->header);
		store_batch(rewrite, p, &batch, partition->last_offset);
	}
}

void
rewrite_begin(Rewrite *rewrite, Reader *reader, int first, int count)
{
	const Segment *inputs = &reader->layout->segments[first];
	int			   width = reader->layout->width;

	*rewrite = (Rewrite){.reader = reader,
						 .earliest = PG_INT64_MAX,
						 .latest = PG_INT64_MIN,
						 .ninputs = count,
						 .input_ids = palloc(sizeof(int64) * count),
						 .input_tablespaces = palloc(sizeof(Oid) * count),
						 .position = inputs->position,
						 .packs = topic_repacks(reader->topic),
						 .partitions = palloc(sizeof(PartitionOutput) * width)};
	for (int i = 0; i < count; i++)
	{
		rewrite->input_ids[i] = inputs[i].id;
		rewrite->input_tablespaces[i] = segment_tablespace(inputs[i].id);
	}
	for (int p = 0; p < width; p++)
		rewrite->partitions[p] = (PartitionOutput){.summary = EMPTY_SUMMARY};

	rewrite->segment =
		(Segment){.id = segment_create_table(segment_destination(reader->topic, inputs->id)),
				  .partitions = inputs->partitions,
				  .max_timestamp = PG_INT64_MIN,
				  .keys_indexed = reader->topic->config.index_keys != 0};
	rewrite->open = segment_open(reader->topic, &rewrite->segment, RowExclusiveLock);
	rewrite->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics row", ALLOCSET_DEFAULT_SIZES);
	batch_builder_init(&rewrite->builder);
	packer_init(&rewrite->packer, rewrite->segment.keys_indexed);
	initStringInfo(&rewrite->compressed);
}

int64
rewrite_segment(Rewrite *rewrite, int segment, const Verdict *verdict)
{
	int64 number = 0;
	int	  partition = -1;

	while (next_batch_of_segment(rewrite->reader, segment, &partition))
	{
		copy_batch(rewrite, verdict, number);
		number += rewrite->reader->batch.count;
	}
	return number;
}

void
rewrite_end(Rewrite *rewrite)
{
	store_packed(rewrite);
	keep_last_batches(rewrite, rewrite->reader->layout->width);
	segment_close(rewrite->open, NoLock);
	rewrite->reader = NULL;
}

bool
rewrite_may_begin(Task *task)
{
	return task_could_lock_topic(task, SWAP_PATIENCE_MS);
}

Topic *
rewrite_lock_topic(Task *task)
{
	return task_lock_topic(task, SWAP_PATIENCE_MS);
}

bool
rewrite_swap(const Rewrite *rewrite, const Topic *topic, TimestampTz compacted_at,
			 TimestampTz tombstones_since)
{
	const Segment *copy = &rewrite->segment;
	int first = find_sealed_segments(&topic->layout, rewrite->input_ids, rewrite->ninputs);

	/* A partition that comes or goes changes every position. */
	if (first < 0 || topic->layout.segments[first].position != rewrite->position)
		return false;
	for (int i = 0; i < rewrite->ninputs; i++)
	{
		if (segment_tablespace(rewrite->input_ids[i]) != rewrite->input_tablespaces[i])
			return false;
	}

	catalog_execute(
		"INSERT INTO topics_data.segment (topic_id, id, position, partitions,"
		"  start_offsets, created_at, sealed_at, max_timestamp, bytes, marked_at,"
		"  marked_offsets, compacted_at, tombstones_since, keys_indexed, no_dead_rows, packed)"
		" SELECT $1, $2, f.position, f.partitions, f.start_offsets, f.created_at,"
		"  l.sealed_at, $5, $6, l.marked_at, l.marked_offsets, $7, $8, $9, true,"
		"  nullif($10, false)"
		" FROM topics_data.segment f, topics_data.segment l"
		" WHERE (f.topic_id, f.id, l.topic_id, l.id) = ($1, $3, $1, $4)",
		INT4_ARG(topic->id), INT8_ARG(copy->id), INT8_ARG(rewrite->input_ids[0]),
		INT8_ARG(rewrite->input_ids[rewrite->ninputs - 1]), INT8_ARG(copy->max_timestamp),
		INT8_ARG(segment_table_bytes(segment_table_oid(copy->id))), TIME_ARG(compacted_at),
		TIME_ARG(rewrite->has_tombstones ? tombstones_since : 0), BOOL_ARG(copy->keys_indexed),
		BOOL_ARG(rewrite->packs));
	detach_segments(topic->id, &topic->layout.segments[first], rewrite->ninputs);
	topic_changed(topic);
	return true;
}

void
rewrite_abandon(const Rewrite *rewrite)
{
	segment_drop_table(rewrite->segment.id);
}
