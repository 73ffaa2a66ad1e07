/*
 * append_times.c
 *	  Batches whose records were appended at different times.
 */
#include "postgres.h"

#include "batch/append_times.h"

/* It makes a batch for each time.  The last takes in any hole at the end. */
void
append_times_to_kafka(BatchDecoder *decoder, int32 leader_epoch, StringInfo out)
{
	BatchBuilder builder;
	Record		 record;
	bool		 more = batch_decoder_next(decoder, &record);

	batch_builder_init(&builder);
	while (more)
	{
		int64 base_offset = record.offset;
		Batch batch;

		batch_builder_reset(&builder);
		do
			batch_builder_add(&builder, &record, (int32) (record.offset - base_offset));
		while ((more = batch_decoder_next(decoder, &record)) &&
			   record.timestamp == builder.base_timestamp);

		batch_builder_finish(&builder, CODEC_NONE, NULL, &batch);
		batch.attributes |= BATCH_APPEND_TIME;
		if (!more)
			batch.last_offset_delta =
				(int32) (decoder->base_offset + decoder->last_offset_delta - base_offset);
		batch_set_crc(&batch);
		batch_to_kafka(&batch, base_offset, leader_epoch, out);
	}
	pfree(builder.raw.data);
}
