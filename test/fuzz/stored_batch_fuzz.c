/*
 * stored_batch_fuzz.c
 *	  A batch as it comes out of a segment, whatever its checksum.
 *
 * Sources: src/batch/batch.c src/batch/codec.c src/batch/headers.c src/batch/records.c
 * Sources: src/batch/crc32c.c src/util/bytes.c test/fuzz/batches.c
 */
#include "postgres.h"

#include "batches.h"

void
fuzz_prepare(void)
{
	for (int i = 0; i < SAMPLE_BATCHES; i++)
	{
		Batch batch = sample_batch(i);

		fuzz_add_seed(stored_form(&batch));
		batch.records.data = NULL;
		fuzz_add_seed(stored_form(&batch));
	}
}

void
fuzz_one(Bytes input)
{
	Batch batch;
	Batch copy;

	if (batch_unpack(input, &batch) != NULL)
		return;
	if (!batch_lacks_records(&batch))
	{
		check_batch(&batch, 1000);
		return;
	}
	FUZZ_CHECK(batch.records.len > 0 && batch.records.len <= MAX_BATCH_RAW_BYTES);
	FUZZ_CHECK(batch_check_crc(&batch) != NULL);
	FUZZ_CHECK(batch_unpack(stored_form(&batch), &copy) == NULL);
	FUZZ_CHECK(batch_lacks_records(&copy) && copy.records.len == batch.records.len);
}
