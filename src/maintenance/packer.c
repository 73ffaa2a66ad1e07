/*
 * packer.c
 *	  Joining a partition's small batches into one that fills a page.
 *
 * The records keep their offsets, so a gap between two batches becomes a hole.  The
 * result has no producer: retries are recognized by the producer's own row, and all
 * transactions of a settled segment are decided.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "batch/append_times.h"
#include "batch/codec.h"
#include "maintenance/packer.h"
#include "store/key_index.h"

/* A little under a page, as the next batch may compress a little less well. */
#define STORED_TARGET ((int) MaxHeapTupleSize * 31 / 32)

/* No two times within this of 1970 are too far apart for one batch. */
#define ORDINARY_TIME (PG_INT64_MAX / 2)

void
packer_init(Packer *packer, bool keys_indexed)
{
	int limit = keys_indexed ? INDEXED_BATCH_BYTES : PACKED_RAW_BYTES;

	*packer = (Packer){.raw_limit = limit, .raw_target = Min(STORED_TARGET, limit)};
	batch_builder_init(&packer->builder);
}

static bool
has_append_time(const Batch *batch)
{
	return (batch->attributes & (BATCH_APPEND_TIME | BATCH_APPEND_TIMES)) != 0;
}

static int64
share_of(int64 bytes, const Reader *reader, int survivors)
{
	return survivors == reader->batch.count ? bytes : bytes * survivors / reader->batch.count;
}

static int64
raw_bytes(const Reader *reader, int survivors)
{
	return share_of(reader->decoder.end - reader->decoder.next, reader, survivors);
}

/* The row's summary bounds the times, unless some record was very late. */
static bool
has_ordinary_times(const Reader *reader)
{
	const RunningSummary *summary = &reader->scan.row.summary;
	BatchDecoder		  decoder;
	Record				  record;

	if (summary->lateness != UNBOUNDED_LATENESS && summary->max_timestamp < ORDINARY_TIME &&
		summary->max_timestamp > UNBOUNDED_LATENESS - ORDINARY_TIME)
		return true;
	decoder = reader->decoder;
	while (batch_decoder_next(&decoder, &record))
	{
		if (record.timestamp >= ORDINARY_TIME || record.timestamp <= -ORDINARY_TIME)
			return false;
	}
	return true;
}

bool
packer_wants(const Packer *packer, const Reader *reader, int survivors)
{
	return share_of(reader->batch.records.len, reader, survivors) < SMALL_BATCH_BYTES &&
		   raw_bytes(reader, survivors) <= packer->raw_limit / 2 && has_ordinary_times(reader);
}

bool
packer_has_room(const Packer *packer, const Reader *reader, int survivors)
{
	return packer->builder.count == 0 ||
		   (packer->partition == reader->partition &&
			packer->append_time == has_append_time(&reader->batch) &&
			reader->scan.row.last_offset - packer->base_offset < PG_INT32_MAX &&
			packer->builder.raw.len + raw_bytes(reader, survivors) <= packer->raw_target);
}

void
packer_begin_batch(Packer *packer, const Reader *reader)
{
	if (packer->builder.count == 0)
	{
		batch_builder_reset(&packer->builder);
		packer->partition = reader->partition;
		packer->base_offset = reader->base_offset;
		packer->append_time = has_append_time(&reader->batch);
	}
	packer->last_offset = reader->scan.row.last_offset;
}

void
packer_finish(Packer *packer, Codec codec, StringInfo scratch, Batch *batch)
{
	BatchBuilder *builder = &packer->builder;

	batch_builder_finish(builder, CODEC_NONE, scratch, batch);
	if (codec_compress_tightly(codec, batch->records, scratch))
	{
		batch->attributes = (int16) codec;
		batch->records = (Bytes){scratch->data, scratch->len};
	}
	batch->last_offset_delta = (int32) (packer->last_offset - packer->base_offset);
	if (packer->append_time)
		batch->attributes |= BATCH_APPEND_TIMES;
	batch_set_crc(batch);

	/* A short batch says little of how a full one would compress. */
	if (builder->raw.len >= packer->raw_target / 2 || batch->records.len > STORED_TARGET)
		packer->raw_target = (int) Min(
			(int64) builder->raw.len * STORED_TARGET / batch->records.len, packer->raw_limit);
	builder->count = 0;
}
