/*
 * kafka_batch_fuzz.c
 *	  A batch as a Kafka client sends it.
 *
 * Sources: src/batch/batch.c src/batch/codec.c src/batch/headers.c src/batch/records.c
 * Sources: src/batch/crc32c.c src/util/bytes.c test/fuzz/batches.c
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "port/pg_crc32c.h"

#include "batches.h"
#include "batch/records.h"

#define AT_LENGTH	  8
#define AFTER_LENGTH  12
#define AT_EPOCH_END  16
#define AT_CRC		  17
#define AT_ATTRIBUTES 21

/* Key "k" and value "v" at time 1000, worked out from Kafka's specification. */
static void
check_known_batch(void)
{
	Record		 record = {.timestamp = 1000, .key = {"k", 1}, .value = {"v", 1}};
	BatchBuilder builder;
	Batch		 batch;

	batch_builder_init(&builder);
	batch_builder_add(&builder, &record, 0);
	batch_builder_finish(&builder, CODEC_LZ4, makeStringInfo(), &batch);
	FUZZ_CHECK(same_bytes(batch.records, (Bytes){"\x10\0\0\0\x02k\x02v\0", 9}));
	FUZZ_CHECK(batch.crc == 0x716a6189);
	FUZZ_CHECK(kafka_form(&batch, 0).len == AFTER_LENGTH + 58);
}

void
fuzz_prepare(void)
{
	check_known_batch();
	for (int i = 0; i < SAMPLE_BATCHES; i++)
	{
		Batch batch = sample_batch(i);

		fuzz_add_seed(kafka_form(&batch, i));
	}
}

/* Mutations would never get past the length and the checksum by themselves. */
static Bytes
with_length_and_crc(Bytes input)
{
	char	 *copy = memcpy(palloc(input.len), input.data, input.len);
	uint32	  length = pg_hton32(input.len - AFTER_LENGTH);
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, copy + AT_ATTRIBUTES, input.len - AT_ATTRIBUTES);
	FIN_CRC32C(crc);
	crc = pg_hton32(crc);
	memcpy(copy + AT_LENGTH, &length, sizeof(length));
	memcpy(copy + AT_CRC, &crc, sizeof(crc));
	memset(copy + AFTER_LENGTH, 0, AT_EPOCH_END - AFTER_LENGTH);
	return (Bytes){copy, input.len};
}

void
fuzz_one(Bytes input)
{
	Batch batch;
	int64 base_offset;

	batch_from_kafka(input, &batch, &base_offset);
	if (input.len < AT_ATTRIBUTES)
		return;

	input = with_length_and_crc(input);
	if (batch_from_kafka(input, &batch, &base_offset) != NULL)
		return;
	FUZZ_CHECK(same_bytes(kafka_form(&batch, base_offset), input));
	check_batch(&batch, base_offset);
}
