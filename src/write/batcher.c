/*
 * batcher.c
 *	  Sorting a topic's records into one batch after another per partition.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "miscadmin.h"

#include "batch/records.h"
#include "store/key_index.h"
#include "write/batcher.h"
#include "write/writer.h"

/* A little under a page, as the next batch may compress a little less well. */
#define STORED_TARGET	 ((int) TOAST_TUPLE_TARGET_MAIN * 15 / 16)
#define MAX_RAW_TARGET	 (64 * 1024)
#define RAW_TARGET_SLOTS 64

/* The most that the unfinished batches of all partitions may take together. */
#define MAX_OPEN_BYTES (24 * 1024 * 1024)

/* After so many batches in a row that would not compress, only one in several is tried. */
#define HOPELESS_BATCHES 2
#define TRY_AGAIN_EVERY	 8

/* About what a record's encoding adds to its bytes. */
#define RECORD_OVERHEAD 10

typedef struct OpenBatch
{
	int			 partition;
	bool		 strays;
	BatchBuilder builder;
} OpenBatch;

struct Batcher
{
	const Topic	  *topic;
	BatchVisitor   output;
	void		  *context;
	OpenBatch	 **by_partition;
	List		  *batches;
	int			   raw_target;
	int			   uncompressed_run;
	StringInfoData compressed;
};

/* By topic: how many raw bytes have lately compressed into one page. */
static int raw_per_page[RAW_TARGET_SLOTS];

Batcher *
batcher_create(const Topic *topic, BatchVisitor output, void *context)
{
	Batcher *batcher = palloc(sizeof(Batcher));

	*batcher = (Batcher){.topic = topic, .output = output, .context = context};
	batcher->by_partition = palloc0(sizeof(OpenBatch *) * topic->layout.partitions);
	initStringInfo(&batcher->compressed);
	return batcher;
}

static void
update_raw_target(Batcher *batcher)
{
	batcher->raw_target =
		Min(Max(raw_per_page[batcher->topic->id % RAW_TARGET_SLOTS], STORED_TARGET),
			MAX_OPEN_BYTES / Max(list_length(batcher->batches), 1));
	if (batcher->topic->config.index_keys)
		batcher->raw_target = Min(batcher->raw_target, INDEXED_BATCH_BYTES);
}

static void
learn_ratio(Batcher *batcher, int raw_bytes, int stored_bytes)
{
	/* A short batch says little of how a full one would compress. */
	if (raw_bytes < batcher->raw_target / 2 && stored_bytes <= STORED_TARGET)
		return;
	raw_per_page[batcher->topic->id % RAW_TARGET_SLOTS] =
		(int) Min((int64) raw_bytes * STORED_TARGET / Max(stored_bytes, 1), MAX_RAW_TARGET);
	update_raw_target(batcher);
}

static void
put_out(Batcher *batcher, OpenBatch *open, bool full, bool compress)
{
	BatchBuilder *builder = &open->builder;
	FinishedBatch finished = {.partition = open->partition,
							  .min_timestamp = builder->min_timestamp,
							  .strays = open->strays,
							  .full = full};

	if (builder->count == 0)
		return;
	CHECK_FOR_INTERRUPTS();
	compress &= batcher->uncompressed_run < HOPELESS_BATCHES ||
				batcher->uncompressed_run % TRY_AGAIN_EVERY == 0;
	batch_builder_finish(builder, compress ? topic_codec(batcher->topic) : CODEC_NONE,
						 &batcher->compressed, &finished.batch);
	if (compress)
		learn_ratio(batcher, builder->raw.len, finished.batch.records.len);

	/* A short batch does not count against compression, as it may just be too small. */
	if (finished.batch.records.len < builder->raw.len)
		batcher->uncompressed_run = 0;
	else if (builder->raw.len > Min(STORED_TARGET, batcher->raw_target) / 2)
		batcher->uncompressed_run++;
	batcher->output(&finished, batcher->context);
	open->strays = false;
	batch_builder_reset(builder);
}

void
batcher_add_record(const BufferedRecord *buffered, void *context)
{
	Batcher		 *batcher = context;
	OpenBatch	 *open = batcher->by_partition[buffered->partition];
	const Record *record = &buffered->record;
	int size = record->key.len + record->value.len + record->headers.len + RECORD_OVERHEAD;

	if (unlikely(open == NULL))
	{
		open = batcher->by_partition[buffered->partition] = palloc0(sizeof(OpenBatch));
		open->partition = buffered->partition;
		batch_builder_init(&open->builder);
		batcher->batches = lappend(batcher->batches, open);
		update_raw_target(batcher);
	}
	else if (open->builder.raw.len + size > batcher->raw_target)
		put_out(batcher, open, true, true);

	batch_builder_add(&open->builder, record, open->builder.count);
	open->strays |= buffered->stray;

	/* Do not keep a large record's buffer for each partition. */
	if (unlikely(size > batcher->raw_target))
	{
		put_out(batcher, open, true, true);
		pfree(open->builder.raw.data);
		batch_builder_init(&open->builder);
	}
}

void
batcher_add_batch(const FinishedBatch *finished, void *context)
{
	Batcher	  *batcher = context;
	OpenBatch *earlier = batcher->by_partition[finished->partition];

	if (earlier != NULL)
		put_out(batcher, earlier, false, true);
	batcher->output(finished, batcher->context);
}

void
batcher_finish(Batcher *batcher, bool compress)
{
	ListCell *cell;

	foreach (cell, batcher->batches)
		put_out(batcher, lfirst(cell), false, compress);
}
