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

StaticAssertDecl(RECEIPT_BYTES * 4 / 3 == RECEIPT_LENGTH,
				 "a receipt's base64 must need no padding");

/*
 * The receipts of one delivery differ only in their first and last bytes.  So
 * we remember the last conversion to or from base64, and reuse its middle.
 */
#define MIDDLE_START 3
#define MIDDLE_END	 24
#define CHARS(bytes) ((bytes) / 3 * 4)

StaticAssertDecl(MIDDLE_START % 3 == 0 && MIDDLE_END % 3 == 0,
				 "base64 can be cut only between groups of three bytes");

typedef struct Conversion
{
	char bytes[RECEIPT_BYTES];
	char text[RECEIPT_LENGTH];
	bool has_middle;
} Conversion;

static uint32
compute_seal(const Receipt *receipt, int64 secret)
{
	return (uint32) hash_bytes_extended((const unsigned char *) receipt, SEALED_BYTES, secret);
}

static inline void
encode_part(Conversion *last, const char *bytes, int from, int end)
{
	memcpy(last->bytes + from, bytes + from, end - from);
	if (pg_b64_encode((void *) (bytes + from), end - from, last->text + CHARS(from),
					  CHARS(end - from)) != CHARS(end - from))
		elog(ERROR, "could not encode a receipt");
}

void
receipt_format(const Receipt *receipt, int64 secret, char *out)
{
	static Conversion last;
	uint32			  seal = compute_seal(receipt, secret);
	char			  bytes[RECEIPT_BYTES];

	memcpy(bytes, receipt, SEALED_BYTES);
	memcpy(bytes + SEALED_BYTES, &seal, sizeof(seal));
	if (!last.has_middle ||
		memcmp(bytes + MIDDLE_START, last.bytes + MIDDLE_START, MIDDLE_END - MIDDLE_START) != 0)
		encode_part(&last, bytes, MIDDLE_START, MIDDLE_END);
	last.has_middle = true;
	encode_part(&last, bytes, 0, MIDDLE_START);
	encode_part(&last, bytes, MIDDLE_END, RECEIPT_BYTES);
	memcpy(out, last.text, RECEIPT_LENGTH);
}

static inline bool
decode_part(Conversion *last, const char *text, int from, int end)
{
	memcpy(last->text + CHARS(from), text + CHARS(from), CHARS(end - from));
	return pg_b64_decode(text + CHARS(from), CHARS(end - from), (void *) (last->bytes + from),
						 end - from) == end - from;
}

bool
receipt_parse(const char *string, size_t length, Receipt *receipt)
{
	static Conversion last;

	if (length != RECEIPT_LENGTH)
		return false;
	if (!last.has_middle || memcmp(string + CHARS(MIDDLE_START), last.text + CHARS(MIDDLE_START),
								   CHARS(MIDDLE_END - MIDDLE_START)) != 0)
		last.has_middle = decode_part(&last, string, MIDDLE_START, MIDDLE_END);
	if (!last.has_middle || !decode_part(&last, string, 0, MIDDLE_START) ||
		!decode_part(&last, string, MIDDLE_END, RECEIPT_BYTES))
		return false;
	memcpy(receipt, last.bytes, SEALED_BYTES);
	memcpy(&receipt->seal, last.bytes + SEALED_BYTES, sizeof(receipt->seal));
	return receipt->offset >= receipt->gap && receipt->offset < PG_INT64_MAX;
}

bool
receipt_is_genuine(const Receipt *receipt, int64 secret)
{
	return receipt->seal == compute_seal(receipt, secret);
}
