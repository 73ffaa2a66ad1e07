/*
 * receipt_fuzz.c
 *	  The receipts that ack and nack take from clients.
 *
 * Sources: src/group/receipt.c
 */
#include "postgres.h"

#include "group/receipt.h"

#include "fuzz.h"

#define SECRET INT64CONST(0x0123456789abcdef)

void
fuzz_prepare(void)
{
	static const Receipt samples[] = {
		{.group_id = 1, .member_id = 1, .lease = 1, .attempt = 1},
		{PG_INT64_MAX - 1, PG_INT32_MAX, PG_INT32_MAX, -1, 9999, 255, 255, PG_UINT16_MAX},
	};

	for (size_t i = 0; i < lengthof(samples); i++)
	{
		char	string[RECEIPT_LENGTH];
		Receipt parsed;

		receipt_format(&samples[i], SECRET, string);
		FUZZ_CHECK(receipt_parse(string, RECEIPT_LENGTH, &parsed));
		FUZZ_CHECK(memcmp(&parsed, &samples[i], offsetof(Receipt, gap) + sizeof(uint16)) == 0);
		FUZZ_CHECK(receipt_is_genuine(&parsed, SECRET) && !receipt_is_genuine(&parsed, SECRET + 1));
		fuzz_add_seed((Bytes){string, RECEIPT_LENGTH});
	}
}

void
fuzz_one(Bytes input)
{
	Receipt receipt;
	char	sealed[RECEIPT_LENGTH];

	if (!receipt_parse(input.data, input.len, &receipt))
		return;

	/* ack makes this range of it. */
	FUZZ_CHECK(receipt.offset - receipt.gap >= 0 && receipt.offset + 1 > 0);

	/* A genuine receipt has one spelling. */
	receipt_format(&receipt, SECRET, sealed);
	FUZZ_CHECK(receipt_is_genuine(&receipt, SECRET) ==
			   same_bytes(input, (Bytes){sealed, RECEIPT_LENGTH}));
	FUZZ_CHECK(receipt_parse(sealed, RECEIPT_LENGTH, &receipt));
	FUZZ_CHECK(receipt_is_genuine(&receipt, SECRET));
}
