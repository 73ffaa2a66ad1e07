/*
 * crc32c.c
 *	  CRC-32C of long inputs.
 *
 * The processor can start a CRC instruction in every cycle, but each takes
 * three, and PostgreSQL's loop waits for one before the next.  So we checksum
 * three stripes side by side, and join their results.
 */
#include "postgres.h"

#include "batch/crc32c.h"

#ifdef __x86_64__
#include <nmmintrin.h>

#define STRIPE_BYTES 1024

/* What each byte of a checksum turns into when a stripe of zeros follows. */
static uint32 after_stripe[sizeof(uint32)][256];

static pg_noinline void
fill_table(void)
{
	static const char zeros[STRIPE_BYTES];

	for (int place = 0; place < (int) lengthof(after_stripe); place++)
	{
		for (uint32 byte = 1; byte < 256; byte++)
		{
			uint32	  lowest_bit = byte & -byte;
			pg_crc32c crc = lowest_bit << (8 * place);

			/* A CRC is linear, so only single bits need computing. */
			if (byte == lowest_bit)
				COMP_CRC32C(crc, zeros, STRIPE_BYTES);
			else
				crc = after_stripe[place][lowest_bit] ^ after_stripe[place][byte ^ lowest_bit];
			after_stripe[place][byte] = crc;
		}
	}
}

static inline uint32
pass_stripe(uint32 crc)
{
	return after_stripe[0][crc & 0xff] ^ after_stripe[1][crc >> 8 & 0xff] ^
		   after_stripe[2][crc >> 16 & 0xff] ^ after_stripe[3][crc >> 24];
}

static inline uint64
word_at(const char *place)
{
	uint64 word;

	memcpy(&word, place, sizeof(word));
	return word;
}

__attribute__((target("sse4.2"))) static pg_crc32c
add_three_stripes(pg_crc32c crc, const char *data)
{
	const char *middle = data + STRIPE_BYTES;
	const char *last = middle + STRIPE_BYTES;
	uint64		crcs[] = {crc, 0, 0};

	for (size_t at = 0; at < STRIPE_BYTES; at += sizeof(uint64))
	{
		crcs[0] = _mm_crc32_u64(crcs[0], word_at(data + at));
		crcs[1] = _mm_crc32_u64(crcs[1], word_at(middle + at));
		crcs[2] = _mm_crc32_u64(crcs[2], word_at(last + at));
	}
	return pass_stripe(pass_stripe((uint32) crcs[0]) ^ (uint32) crcs[1]) ^ (uint32) crcs[2];
}
#endif

pg_crc32c
crc32c_add(pg_crc32c crc, Bytes bytes)
{
#ifdef __x86_64__
	const int step = 3 * STRIPE_BYTES;

	while (bytes.len >= step && __builtin_cpu_supports("sse4.2"))
	{
		if (unlikely(after_stripe[0][1] == 0))
			fill_table();
		crc = add_three_stripes(crc, bytes.data);
		bytes = (Bytes){bytes.data + step, bytes.len - step};
	}
#endif
	COMP_CRC32C(crc, bytes.data, bytes.len);
	return crc;
}
