/*
 * crc_fuzz.c
 *	  The striped CRC against PostgreSQL's plain one.
 *
 * Sources: src/batch/crc.c
 */
#include "postgres.h"

#include "batch/crc.h"
#include "fuzz.h"

void
fuzz_prepare(void)
{
	static char pattern[5000];

	for (int i = 0; i < (int) sizeof(pattern); i++)
		pattern[i] = (char) (i * i >> 3);
	for (int length = 0; length <= (int) sizeof(pattern); length++)
		fuzz_one((Bytes){pattern, length});
	fuzz_add_seed((Bytes){pattern, sizeof(pattern)});
}

void
fuzz_one(Bytes input)
{
	pg_crc32c start = (pg_crc32c) input.len * 0x9E3779B9U;
	pg_crc32c plain = start;

	COMP_CRC32C(plain, input.data, input.len);
	FUZZ_CHECK(crc_add(start, input) == plain);
}
