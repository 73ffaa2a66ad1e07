/*
 * receipt.c
 *	  The token that comes with a delivery, and that ack and nack take back.
 *
 * The seal catches a receipt that was edited, made up or given by another
 * database.  It is no access control: privileges are checked besides.
 */
#include "postgres.h"

#include "common/base64.h"
#include "common/hashfn.h"

#include "group/receipt.h"

#define SEALED_BYTES  (offsetof(Receipt, gap) + sizeof(uint16))
#define RECEIPT_BYTES (SEALED_BYTES + sizeof(uint32))

StaticAssertDecl(RECEIPT_BYTES * 4 / 3 == RECEIPT_LENGTH, "a receipt must have no padding");

static uint32
compute_seal(const Receipt *receipt, int64 secret)
{
	return (uint32) hash_bytes_extended((const unsigned char *) receipt, SEALED_BYTES, secret);
}

void
receipt_format(const Receipt *receipt, int64 secret, char *out)
{
	uint32 seal = compute_seal(receipt, secret);
	char   bytes[RECEIPT_BYTES];

	memcpy(bytes, receipt, SEALED_BYTES);
	memcpy(bytes + SEALED_BYTES, &seal, sizeof(seal));
	if (pg_b64_encode((void *) bytes, RECEIPT_BYTES, out, RECEIPT_LENGTH) != RECEIPT_LENGTH)
		elog(ERROR, "could not encode a receipt");
}

bool
receipt_parse(const char *string, size_t length, Receipt *receipt)
{
	char bytes[RECEIPT_BYTES];

	if (length != RECEIPT_LENGTH ||
		pg_b64_decode(string, RECEIPT_LENGTH, (void *) bytes, RECEIPT_BYTES) != RECEIPT_BYTES)
		return false;
	memcpy(receipt, bytes, SEALED_BYTES);
	memcpy(&receipt->seal, bytes + SEALED_BYTES, sizeof(receipt->seal));
	return receipt->offset >= receipt->gap && receipt->offset < PG_INT64_MAX;
}

bool
receipt_is_genuine(const Receipt *receipt, int64 secret)
{
	return receipt->seal == compute_seal(receipt, secret);
}
