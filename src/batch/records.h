/*
 * records.h
 *	  Building and decoding the records inside a batch.
 */
#ifndef TOPICS_RECORDS_H
#define TOPICS_RECORDS_H

#include "batch/batch.h"

/* Collects records, in rising order of offset. */
typedef struct BatchBuilder
{
	StringInfoData raw; /* the records so far, not compressed */
	int32		   count;
	int32		   last_offset_delta;
	int64		   base_timestamp;
	int64		   min_timestamp;
	int64		   max_timestamp;
} BatchBuilder;

extern void batch_builder_init(BatchBuilder *builder);
extern void batch_builder_reset(BatchBuilder *builder);

/* Ignores record->offset. */
extern void batch_builder_add(BatchBuilder *builder, const Record *record, int32 offset_delta);

/*
 * Fills in *batch, with no producer.  The codec is one of none, lz4 and zstd,
 * and is not used if it would save too little.  batch->records points into the
 * builder or into "scratch", which is overwritten.
 */
extern void batch_builder_finish(BatchBuilder *builder, Codec codec, StringInfo scratch,
								 Batch *batch);

/* Iterates over a batch's records. */
typedef struct BatchDecoder
{
	const char *next;
	const char *end;
	int32		remaining;
	int32		previous_delta;
	int32		last_offset_delta;
	int64		base_offset;
	int64		base_timestamp;
	bool		append_time; /* every record has base_timestamp */
	const char *error;		 /* set when batch_decoder_next meets bad bytes */
} BatchDecoder;

/* Inflates into "scratch" if need be.  The records point into that, or into the batch. */
extern const char *batch_decoder_open(BatchDecoder *decoder, const Batch *batch, int64 base_offset,
									  StringInfo scratch);

/*
 * Returns false at the end, or on bad bytes.  It checks lengths, the count
 * and that offsets rise within the batch, but does not look inside headers.
 */
extern bool batch_decoder_next(BatchDecoder *decoder, Record *record);

/* Passes quickly over the records below "offset". */
extern void batch_decoder_skip_to(BatchDecoder *decoder, int64 offset);

#endif
