/*
 * packed_rows_fuzz.c
 *	  A segment's rows as a dump carries them.
 *
 * Sources: src/admin/dump/packed_rows.c src/util/bytes.c
 */
#include "postgres.h"

#include "admin/dump/packed_rows.h"

#include "fuzz.h"

static void
pack(StringInfo out, Datum *values, bool *nulls, Bytes batch)
{
	values[SEGMENT_COLUMN_BATCH] = PointerGetDatum(bytes_to_bytea(batch));
	nulls[SEGMENT_COLUMN_BATCH] = false;
	pack_row(out, values, nulls);
}

void
fuzz_prepare(void)
{
	Datum values[SEGMENT_COLUMNS] = {Int32GetDatum(-3),			  Int64GetDatum(PG_INT64_MAX),
									 Int64GetDatum(PG_INT64_MIN), 0,
									 Int32GetDatum(PG_INT32_MAX), BoolGetDatum(true)};
	bool  nulls[SEGMENT_COLUMNS] = {[SEGMENT_COLUMN_WATERMARK] = true};
	StringInfoData seed;

	initStringInfo(&seed);
	pack(&seed, values, nulls, (Bytes){"batch", 5});
	pack(&seed, values, nulls, (Bytes){"", 0});
	fuzz_add_seed(contents(&seed));
}

/* Whatever unpacks comes back the same after packing. */
void
fuzz_one(Bytes input)
{
	Datum values[2][SEGMENT_COLUMNS];
	bool  nulls[2][SEGMENT_COLUMNS];
	Bytes batches[2];

	while (input.len > 0 && unpack_row(&input, values[0], nulls[0], &batches[0]))
	{
		StringInfoData again;
		Bytes		   packed;

		initStringInfo(&again);
		pack(&again, values[0], nulls[0], batches[0]);
		packed = contents(&again);
		FUZZ_CHECK(unpack_row(&packed, values[1], nulls[1], &batches[1]) && packed.len == 0);
		FUZZ_CHECK(same_bytes(batches[0], batches[1]));
		for (int i = 0; i < SEGMENT_COLUMN_BATCH; i++)
			FUZZ_CHECK(values[0][i] == values[1][i] && nulls[0][i] == nulls[1][i]);
	}
}
