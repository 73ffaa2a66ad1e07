/*
 * crc.c
 *	  CRC-32C of long input.
 *
 * Each step of PostgreSQL's loop waits for the one before.  Stripes that start
 * from zero do not depend on each other, so the processor overlaps them.  A CRC
 * is linear: that of a stripe is XORed with the earlier one, advanced over as
 * many zeros.
 */
#include "postgres.h"

#include "batch/crc.h"

#define STRIPE_BYTES 256

/* Below this, a backend need not make the table. */
#define MIN_STRIPED_BYTES (8 * STRIPE_BYTES)

/* By each byte of a CRC: what it becomes after a stripe of zeros. */
static pg_crc32c advanced[sizeof(pg_crc32c)][256];

static void
make_table(void)
{
	static const char zeros[STRIPE_BYTES];

	for (int place = 0; place < (int) sizeof(pg_crc32c); place++)
	{
		for (int bit = 1; bit < 256; bit *= 2)
		{
			pg_crc32c crc = (pg_crc32c) bit << (8 * place);

			COMP_CRC32C(crc, zeros, STRIPE_BYTES);
			for (int lower = 0; lower < bit; lower++)
				advanced[place][bit | lower] = crc ^ advanced[place][lower];
		}
	}
}

pg_crc32c
crc_add(pg_crc32c crc, Bytes bytes)
{
	if (bytes.len >= MIN_STRIPED_BYTES)
	{
		if (unlikely(advanced[0][1] == 0))
			make_table();
		for (; bytes.len >= STRIPE_BYTES; bytes.data += STRIPE_BYTES, bytes.len -= STRIPE_BYTES)
		{
			pg_crc32c stripe = 0;

			COMP_CRC32C(stripe, bytes.data, STRIPE_BYTES);
			crc = stripe ^ advanced[0][crc & 0xff] ^ advanced[1][(crc >> 8) & 0xff] ^
				  advanced[2][(crc >> 16) & 0xff] ^ advanced[3][crc >> 24];
		}
	}
	COMP_CRC32C(crc, bytes.data, bytes.len);
	return crc;
}
