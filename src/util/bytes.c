/*
 * bytes.c
 *	  Conversion between byte strings, bytea and text.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "fmgr.h"
#include "mb/pg_wchar.h"

#include "compat.h"
#include "util/bytes.h"

static inline bool
is_plain_ascii(Bytes bytes)
{
	return scan_plain_ascii(bytes, NULL);
}

bool
bytes_are_utf8(Bytes bytes)
{
	return is_plain_ascii(bytes) ||
		   pg_encoding_verifymbstr(PG_UTF8, bytes.data, bytes.len) == bytes.len;
}

Bytes
bytes_from_bytea(Datum value)
{
	struct varlena *plain = (struct varlena *) DatumGetPointer(value);

	if (unlikely(VARATT_IS_COMPRESSED(plain) || VARATT_IS_EXTERNAL(plain)))
		plain = pg_detoast_datum_packed(plain);
	return (Bytes){VARDATA_ANY(plain), (int32) VARSIZE_ANY_EXHDR(plain)};
}

Bytes
bytes_from_string(const char *string, int len)
{
	Bytes bytes = {string, len};
	char *converted;

	if (GetDatabaseEncoding() == PG_UTF8 || is_plain_ascii(bytes))
		return bytes;

	/* SQL_ASCII text is not converted, only refused unless it is UTF-8. */
	converted = pg_server_to_any(string, len, PG_UTF8);
	return converted == string ? bytes : (Bytes){converted, (int32) strlen(converted)};
}

Bytes
bytes_from_text(Datum value)
{
	Bytes bytes = bytes_from_bytea(value);

	return bytes_from_string(bytes.data, bytes.len);
}

bytea *
bytes_to_bytea(Bytes bytes)
{
	bytea *result = palloc(VARHDRSZ + bytes.len);

	SET_VARSIZE(result, VARHDRSZ + bytes.len);
	if (bytes.len > 0)
		memcpy(VARDATA(result), bytes.data, bytes.len);
	return result;
}

/* Returns NULL for bad UTF-8, or a character that the database's encoding lacks. */
static text *
convert_from_utf8(Bytes bytes, int encoding)
{
	static Oid conversion = InvalidOid;
	int		   capacity = bytes.len * MAX_CONVERSION_GROWTH + 1;
	text	  *result;

	if (!OidIsValid(conversion))
		conversion = FindDefaultConversionProc(PG_UTF8, encoding);
	if (!OidIsValid(conversion))
		return NULL;

	result = palloc(VARHDRSZ + capacity);
	if (pg_do_encoding_conversion_buf(conversion, PG_UTF8, encoding, (unsigned char *) bytes.data,
									  bytes.len, (unsigned char *) VARDATA(result), capacity,
									  true) != bytes.len)
	{
		pfree(result);
		return NULL;
	}
	SET_VARSIZE(result, VARHDRSZ + strlen(VARDATA(result)));
	return result;
}

text *
bytes_to_text(Bytes bytes)
{
	int encoding;

	if (is_plain_ascii(bytes))
		return bytes_to_bytea(bytes);

	encoding = GetDatabaseEncoding();
	if (encoding != PG_UTF8 && encoding != PG_SQL_ASCII)
		return convert_from_utf8(bytes, encoding);
	if (pg_encoding_verifymbstr(PG_UTF8, bytes.data, bytes.len) != bytes.len)
		return NULL;
	return bytes_to_bytea(bytes);
}
