/*
 * stored_batch_fuzz.c
 *	  A batch as it comes out of a segment, whatever its checksum.
 *
 * Sources: src/batch/batch.c src/batch/codec.c src/batch/headers.c src/batch/records.c
 * Sources: src/partitioner/bytes.c test/fuzz/batches.c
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
	}
}

void
fuzz_one(Bytes input)
{
	Batch batch;

	if (batch_unpack(input, &batch) == NULL)
		check_batch(&batch, 1000);
}
