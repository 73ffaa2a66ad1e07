/*
 * capture_text.c
 *	  Turning any text that a table holds into a record's UTF-8.
 *
 * A SQL_ASCII database takes any bytes, and some other encodings have codes that
 * Unicode lacks.  A capture must not refuse a row for those.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "table/capture_text.h"

/* Appends all of the text, or nothing.  With no conversion, it must be UTF-8 already. */
static bool
append_converted(StringInfo out, Bytes text, Oid conversion)
{
	int capacity = text.len * MAX_CONVERSION_GROWTH + 1;

	if (!OidIsValid(conversion))
	{
		if (GetDatabaseEncoding() != PG_SQL_ASCII || !bytes_are_utf8(text))
			return false;
		appendBinaryStringInfo(out, text.data, text.len);
		return true;
	}
	enlargeStringInfo(out, capacity);
	if (pg_do_encoding_conversion_buf(
			conversion, GetDatabaseEncoding(), PG_UTF8, (unsigned char *) text.data, text.len,
			(unsigned char *) out->data + out->len, capacity, true) != text.len)
		return false;
	out->len += (int) strlen(out->data + out->len);
	return true;
}

Bytes
captured_text_to_utf8(const char *string, int length, bool is_json)
{
	Bytes		   text = {string, length};
	int			   encoding = GetDatabaseEncoding();
	Oid			   conversion;
	StringInfoData out;

	if (encoding == PG_UTF8 || scan_plain_ascii(text, NULL))
		return text;
	conversion = FindDefaultConversionProc(encoding, PG_UTF8);
	initStringInfo(&out);
	if (append_converted(&out, text, conversion))
		return (Bytes){out.data, out.len};

	for (int at = 0; at < length;)
	{
		int size = pg_encoding_verifymbchar(encoding == PG_SQL_ASCII ? PG_UTF8 : encoding,
											string + at, length - at);
		int end = at + Max(size, 1);

		CHECK_FOR_INTERRUPTS();
		if (!IS_HIGHBIT_SET(string[at]))
			appendStringInfoChar(&out, string[at]);
		else if (!append_converted(&out, (Bytes){string + at, end - at}, conversion))
		{
			for (int i = at; i < end; i++)
				appendStringInfo(&out, "%s\\x%02x", is_json ? "\\" : "", (uint8) string[i]);
		}
		at = end;
	}
	return (Bytes){out.data, out.len};
}
