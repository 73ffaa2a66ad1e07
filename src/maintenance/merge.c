/*
 * merge.c
 *	  Replacing segments by one that holds their surviving records.
 *
 * A batch keeps its range of offsets and its producer's id and sequence.  The
 * copying holds no lock that anyone but drop_topic waits for.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "batch/records.h"
#include "maintenance/detach.h"
#include "maintenance/merge.h"
#include "meta/tables.h"
#include "store/segment_ddl.h"
#include "store/stored_batch.h"
#include "write/writer.h"

/* Giving up on the lock throws the copy away, so it is worth some waiting. */
#define SWAP_PATIENCE_MS 2000

typedef struct PartitionOutput
{
	RunningSummary summary;

	/* The last batch so far, if it lost all its records. */
	bool  emptied;
	Batch header;
	int64 last_offset;
} PartitionOutput;

typedef struct Output
{
	Segment			 segment;
	OpenSegment		 open;
	PartitionOutput *partitions;
	bool			 has_tombstones;
	BatchBuilder	 builder;
	StringInfoData	 compressed;
	MemoryContext	 row_context;
} Output;

/* Returns the index of the first input in the layout, or -1 if they are no longer as judged. */
static int
find_inputs(const Layout *layout, const Merge *merge)
{
	int first = 0;

	while (first < layout->nsegments && layout->segments[first].id != merge->inputs[0].segment.id)
		first++;
	if (first + merge->ninputs >= layout->nsegments)
		return -1;
	for (int i = 0; i < merge->ninputs; i++)
	{
		int64 id = layout->segments[first + i].id;

		if (id != merge->inputs[i].segment.id ||
			get_rel_tablespace(segment_table_oid(id)) != merge->inputs[i].tablespace)
			return -1;
	}
	return first;
}

/* Records are numbered from the start offsets, which may have moved into the inputs. */
static bool
numbering_holds(const Layout *layout, const Merge *merge, int first)
{
	for (int p = 0; p < merge->round->width; p++)
	{
		int64 from = Max(layout->segments[first].start_offsets[p], merge->round->start_offsets[p]);

		if (layout->start_offsets[p] > from &&
			from < layout_segment_end(layout, first + merge->ninputs - 1, p))
			return false;
	}
	return true;
}

static void
store_batch(Output *output, int partition, const Batch *batch, int64 last_offset)
{
	MemoryContext caller = MemoryContextSwitchTo(output->row_context);
	SegmentRow	  row = {
		   .partition = partition,
		   .last_offset = last_offset,
		   .summary = output->partitions[partition].summary,
		   .saved_watermark = last_offset + 1, /* all that precedes it has settled */
	   };

	segment_insert(output->open, &row, batch);
	output->partitions[partition].emptied = false;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(output->row_context);
}

/* Gives a batch of fewer records the identity of the one that it replaces. */
static void
inherit_header(Batch *batch, const Batch *original)
{
	batch->attributes = (int16) (batch->attributes | (original->attributes & ~BATCH_CODEC_MASK));
	batch->last_offset_delta = original->last_offset_delta;
	batch->producer_id = original->producer_id;
	batch->producer_epoch = original->producer_epoch;
	batch->base_sequence = original->base_sequence;
	batch_set_crc(batch);
}

static int
count_survivors(const Verdict *verdict, int64 number, int count)
{
	int survivors = 0;

	for (int i = 0; i < count; i++)
		survivors += !is_doomed(verdict, number + i);
	return survivors;
}

/* Copies the reader's current batch, whose first record has the given number. */
static void
copy_batch(Output *output, Reader *reader, const Verdict *verdict, int64 number)
{
	PartitionOutput *partition = &output->partitions[reader->partition];
	const Batch		*original = &reader->batch;
	int				 survivors = count_survivors(verdict, number, original->count);
	bool			 intact = survivors == original->count;
	int64			 last_offset = reader->scan.row.last_offset;
	int64			 earliest = PG_INT64_MAX;
	int64			 latest = PG_INT64_MIN;
	bool			 strays = false;
	Record			 record;
	Batch			 batch = *original;

	if (survivors == 0)
	{
		partition->emptied = true;
		partition->header = *original;
		partition->last_offset = last_offset;
		return;
	}

	reader_decode_batch(reader);
	batch_builder_reset(&output->builder);
	while (survivors > 0 && batch_decoder_next(&reader->decoder, &record))
	{
		if (is_doomed(verdict, number++))
			continue;
		survivors--;
		earliest = Min(earliest, record.timestamp);
		latest = Max(latest, record.timestamp);
		if (!bytes_is_null(record.key))
		{
			output->has_tombstones |= bytes_is_null(record.value);
			if (reader->scan.row.summary.strays && !strays)
				strays = partition_for_key((Partitioner) reader->topic->config.partitioner,
										   record.key.data, record.key.len,
										   verdict->segment.partitions) != reader->partition;
		}
		if (!intact)
			batch_builder_add(&output->builder, &record,
							  (int32) (record.offset - reader->base_offset));
	}
	if (reader->decoder.error != NULL)
		reader_corrupt(reader, reader->decoder.error);

	if (!intact)
	{
		batch_builder_finish(&output->builder, topic_codec(reader->topic), &output->compressed,
							 &batch);
		inherit_header(&batch, original);
	}
	latest = Max(latest, batch.max_timestamp);
	summary_add(&partition->summary, earliest, latest, strays);
	output->segment.max_timestamp = Max(output->segment.max_timestamp, latest);
	store_batch(output, reader->partition, &batch, last_offset);
}

/* A partition's last batch stays even if empty, to carry the high watermark over the hole. */
static void
keep_last_batches(Output *output, int width)
{
	for (int p = 0; p < width; p++)
	{
		const PartitionOutput *partition = &output->partitions[p];
		Batch				   batch;

		if (!partition->emptied)
			continue;
		batch_builder_reset(&output->builder);
		batch_builder_finish(&output->builder, CODEC_NONE, &output->compressed, &batch);
		inherit_header(&batch, &partition->header);
		store_batch(output, p, &batch, partition->last_offset);
	}
}

static void
write_output(Output *output, Reader *reader, const Merge *merge, int first)
{
	int width = reader->layout->width;

	output->segment.id = segment_create_table(merge->inputs[0].tablespace);
	output->segment.max_timestamp = PG_INT64_MIN;
	output->open = segment_open(reader->topic, &output->segment, RowExclusiveLock);
	output->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics row", ALLOCSET_DEFAULT_SIZES);
	output->partitions = palloc(sizeof(PartitionOutput) * width);
	for (int p = 0; p < width; p++)
		output->partitions[p] = (PartitionOutput){.summary = EMPTY_SUMMARY};
	batch_builder_init(&output->builder);
	initStringInfo(&output->compressed);

	for (int i = 0; i < merge->ninputs; i++)
	{
		const Verdict *verdict = &merge->inputs[i];
		int64		   number = 0;
		int			   partition = -1;

		while (next_batch_of_segment(reader, first + i, &partition))
		{
			copy_batch(output, reader, verdict, number);
			number += reader->batch.count;
		}
		if (verdict->doomed > 0 && number != verdict->records)
			elog(ERROR, "segment %lld changed during compaction", (long long) verdict->segment.id);
	}
	keep_last_batches(output, width);
	segment_close(output->open, NoLock);
}

static void
link_output(const Topic *topic, const Output *output, const Merge *merge)
{
	const Verdict *last = &merge->inputs[merge->ninputs - 1];
	TimestampTz	   tombstones_since = 0;

	for (int i = 0; i < merge->ninputs && output->has_tombstones; i++)
		tombstones_since = Max(tombstones_since, tombstone_clock(merge->round, &merge->inputs[i]));

	catalog_execute("INSERT INTO topics_data.segment (topic_id, id, position, partitions,"
					"  start_offsets, created_at, sealed_at, max_timestamp, bytes, marked_at,"
					"  marked_offsets, compacted_at, tombstones_since)"
					" SELECT $1, $2, f.position, f.partitions, f.start_offsets, f.created_at,"
					"  l.sealed_at, $5, $6, l.marked_at, l.marked_offsets, $7, $8"
					" FROM topics_data.segment f, topics_data.segment l"
					" WHERE (f.topic_id, f.id, l.topic_id, l.id) = ($1, $3, $1, $4)",
					INT4_ARG(topic->id), INT8_ARG(output->segment.id),
					INT8_ARG(merge->inputs[0].segment.id), INT8_ARG(last->segment.id),
					INT8_ARG(output->segment.max_timestamp),
					INT8_ARG(segment_table_bytes(segment_table_oid(output->segment.id))),
					TIME_ARG(merge->round->now), TIME_ARG(tombstones_since));
}

static void
note_clean(Task *task, Merge *merge)
{
	const Verdict *verdict = merge->inputs;
	TimestampTz	   tombstones_since = tombstone_clock(merge->round, verdict);

	merge->done =
		catalog_execute("UPDATE topics_data.segment SET compacted_at = $3, tombstones_since = $4"
						" WHERE topic_id = $1 AND id = $2 AND unlinked_at IS NULL",
						INT4_ARG(task->topic_id), INT8_ARG(verdict->segment.id),
						TIME_ARG(merge->round->now), TIME_ARG(tombstones_since)) == 1;
	merge->overtaken = !merge->done;
}

void
merge_segments(Task *task, void *arg)
{
	Merge		 *merge = arg;
	Output		  output = {0};
	SegmentStates states;
	Topic		 *topic;
	int			  first;

	if (merge->ninputs == 1 && merge->inputs->doomed == 0)
	{
		note_clean(task, merge);
		return;
	}

	states = segment_states_open(task->topic);
	first = find_inputs(states.layout, merge);
	merge->overtaken = first < 0 || !numbering_holds(states.layout, merge, first);
	if (!merge->overtaken)
		write_output(&output, states.reader, merge, first);
	segment_states_close(&states);
	if (merge->overtaken)
		return;

	topic = task_lock_topic(task, SWAP_PATIENCE_MS);
	if (topic != NULL)
	{
		first = find_inputs(&topic->layout, merge);
		merge->overtaken = first < 0 || !(topic->config.cleanup & CLEANUP_COMPACT);
	}
	if (topic == NULL || merge->overtaken)
	{
		segment_drop_table(output.segment.id);
		return;
	}
	link_output(topic, &output, merge);
	detach_segments(topic->id, &topic->layout.segments[first], merge->ninputs);
	topic_changed(topic);
	merge->done = true;
}
