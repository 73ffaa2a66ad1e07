/*
 * batches.c
 *	  Sample batches, and properties of any batch.
 */
#include "postgres.h"

#include "batch/headers.h"
#include "batch/records.h"

#include "batches.h"

/* Keeps a run quick when a few bytes inflate to millions of records. */
#define MAX_CHECKED_RECORDS 1000

Batch
sample_batch(int number)
{
	static const Codec codecs[] = {CODEC_NONE, CODEC_LZ4, CODEC_ZSTD};
	static const int   counts[] = {0, 1, 3, 40};
	bool			   unusual = number >= SAMPLE_BATCHES / 2;
	BatchBuilder	   builder;
	Batch			   batch;

	batch_builder_init(&builder);
	for (int i = 0; i < counts[number % lengthof(counts)]; i++)
	{
		Record record = {
			.timestamp = INT64CONST(1700000000000) + (i % 2 ? 1000 * i : -i),
			.key = i % 3 == 2 ? NULL_BYTES : (Bytes){"order-1", i % 8},
			.value = i % 5 == 1 ? NULL_BYTES : (Bytes){"{\"status\": \"PAID\"}", 18},
		};

		if (unusual)
			record.headers = headers_append(record.headers, "trace", record.key);
		batch_builder_add(&builder, &record, unusual ? 70 * i : i);
	}
	batch_builder_finish(&builder, codecs[number % lengthof(codecs)], makeStringInfo(), &batch);
	if (unusual)
	{
		batch.attributes |= number % 2 ? BATCH_APPEND_TIME : BATCH_TRANSACTIONAL;
		batch.producer_id = 1000 + number;
		batch.producer_epoch = 1;
		batch.base_sequence = 200;
		batch_set_crc(&batch);
	}
	return batch;
}

Bytes
stored_form(const Batch *batch)
{
	StringInfo out = makeStringInfo();

	batch_pack(batch, out);
	return contents(out);
}

Bytes
kafka_form(const Batch *batch, int64 base_offset)
{
	StringInfo out = makeStringInfo();

	batch_to_kafka(batch, base_offset, 0, out);
	return contents(out);
}

bool
same_record(const Record *a, const Record *b)
{
	return a->offset == b->offset && a->timestamp == b->timestamp && same_bytes(a->key, b->key) &&
		   same_bytes(a->value, b->value) && same_bytes(a->headers, b->headers);
}

static void
check_forms(const Batch *batch, int64 base_offset)
{
	Bytes wire = kafka_form(batch, base_offset);
	Batch copy;
	int64 copied_offset;

	FUZZ_CHECK(batch_unpack(stored_form(batch), &copy) == NULL);
	FUZZ_CHECK(same_bytes(kafka_form(&copy, base_offset), wire));

	if (batch_check_crc(batch) != NULL)
	{
		FUZZ_CHECK(batch_from_kafka(wire, &copy, &copied_offset) != NULL);
		return;
	}
	FUZZ_CHECK(batch_from_kafka(wire, &copy, &copied_offset) == NULL);
	FUZZ_CHECK(copied_offset == base_offset);
	FUZZ_CHECK(same_bytes(stored_form(&copy), stored_form(batch)));
}

/* Rebuilds the records, and reads them back from the middle one on. */
static void
check_rebuild(const Record *records, int count, int64 base_offset)
{
	BatchBuilder builder;
	BatchDecoder decoder;
	Batch		 batch;
	Record		 record;
	jmp_buf		 timestamps_too_far_apart;

	if (setjmp(timestamps_too_far_apart) != 0)
		return;
	fuzz_error_handler = &timestamps_too_far_apart;
	batch_builder_init(&builder);
	for (int i = 0; i < count; i++)
		batch_builder_add(&builder, &records[i], (int32) (records[i].offset - base_offset));
	fuzz_error_handler = NULL;

	batch_builder_finish(&builder, count % 2 ? CODEC_LZ4 : CODEC_ZSTD, makeStringInfo(), &batch);
	FUZZ_CHECK(batch_decoder_open(&decoder, &batch, base_offset, makeStringInfo()) == NULL);
	batch_decoder_skip_to(&decoder, records[count / 2].offset);
	for (int i = count / 2; i < count; i++)
	{
		FUZZ_CHECK(batch_decoder_next(&decoder, &record));
		FUZZ_CHECK(same_record(&record, &records[i]));
		FUZZ_CHECK(record.timestamp >= builder.min_timestamp);
		FUZZ_CHECK(record.timestamp <= batch.max_timestamp);
	}
	FUZZ_CHECK(!batch_decoder_next(&decoder, &record) && decoder.error == NULL);
}

void
check_batch(const Batch *batch, int64 base_offset)
{
	static Record records[MAX_CHECKED_RECORDS];
	BatchDecoder  decoder;
	int			  count = 0;

	check_forms(batch, base_offset);

	batch_decoder_open(&decoder, batch, base_offset, makeStringInfo());
	for (; count < MAX_CHECKED_RECORDS && batch_decoder_next(&decoder, &records[count]); count++)
	{
		FUZZ_CHECK(records[count].offset >= base_offset);
		FUZZ_CHECK(records[count].offset <= base_offset + batch->last_offset_delta);
		FUZZ_CHECK(count == 0 || records[count].offset > records[count - 1].offset);
		headers_check(records[count].headers);
	}
	FUZZ_CHECK(decoder.error != NULL || count == Min(batch->count, MAX_CHECKED_RECORDS));
	if (count > 0)
		check_rebuild(records, count, base_offset);
}
