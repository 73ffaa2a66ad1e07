/*
 * show_key.c
 *	  A key as the reports print it: as text if it is printable, else in hexadecimal.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "util/bytes.h"

/* Text that starts with \x needs it too, or it would be mistaken for hexadecimal. */
static bool
needs_hex(Bytes key)
{
	for (int i = 0; i < key.len; i++)
	{
		if ((uint8) key.data[i] < ' ' || key.data[i] == 0x7f)
			return true;
	}
	return key.len >= 2 && key.data[0] == '\\' && key.data[1] == 'x';
}

PG_FUNCTION_INFO_V1(topics_show_key);
Datum
topics_show_key(PG_FUNCTION_ARGS)
{
	Bytes key = bytes_from_bytea(PG_GETARG_DATUM(0));
	text *shown = needs_hex(key) ? NULL : bytes_to_text(key);

	if (shown == NULL)
	{
		Size size = VARHDRSZ + 2 + 2 * (Size) key.len;

		shown = palloc(size);
		SET_VARSIZE(shown, size);
		VARDATA(shown)[0] = '\\';
		VARDATA(shown)[1] = 'x';
		hex_encode(key.data, key.len, VARDATA(shown) + 2);
	}
	PG_RETURN_TEXT_P(shown);
}
