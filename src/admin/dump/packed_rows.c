/*
 * packed_rows.c
 *	  A segment's rows in the form that a dump carries.
 */
#include "postgres.h"

#include "admin/dump/packed_rows.h"
#include "batch/varint.h"

#define FIXED_COLUMNS SEGMENT_COLUMN_BATCH

static bool
is_wide(int column)
{
	return column == SEGMENT_COLUMN_LAST_OFFSET || column == SEGMENT_COLUMN_MAX_TIMESTAMP ||
		   column == SEGMENT_COLUMN_WATERMARK;
}

static int64
number_of(int column, Datum value)
{
	if (column == SEGMENT_COLUMN_STRAYS)
		return DatumGetBool(value);
	return is_wide(column) ? DatumGetInt64(value) : DatumGetInt32(value);
}

void
pack_row(StringInfo out, const Datum *values, const bool *nulls)
{
	Bytes batch = nulls[SEGMENT_COLUMN_BATCH] ? (Bytes){"", 0}
											  : bytes_from_bytea(values[SEGMENT_COLUMN_BATCH]);
	char *at;
	int	  present = 0;

	for (int i = 0; i < FIXED_COLUMNS; i++)
		present |= !nulls[i] << i;
	enlargeStringInfo(out, (FIXED_COLUMNS + 2) * MAX_VARLONG_SIZE + batch.len);
	at = put_varint(out->data + out->len, present);
	for (int i = 0; i < FIXED_COLUMNS; i++)
	{
		if (!nulls[i])
			at = put_varint(at, number_of(i, values[i]));
	}
	out->len = (int) (put_sized_bytes(at, batch) - out->data);
}

bool
unpack_row(Bytes *packed, Datum *values, bool *nulls, Bytes *batch)
{
	const char *at = packed->data;
	const char *end = at + packed->len;
	int32		present;

	if (!get_varint(&at, end, &present))
		return false;
	for (int i = 0; i < FIXED_COLUMNS; i++)
	{
		int64 number = 0;

		nulls[i] = !(present & (1 << i));
		if (!nulls[i] && !get_varlong(&at, end, &number))
			return false;
		values[i] = is_wide(i) ? Int64GetDatum(number) : Int32GetDatum((int32) number);
		if (number_of(i, values[i]) != number)
			return false;
	}
	if (nulls[SEGMENT_COLUMN_PARTITION] || nulls[SEGMENT_COLUMN_LAST_OFFSET] ||
		!get_sized_bytes(&at, end, batch) || bytes_is_null(*batch))
		return false;
	*packed = (Bytes){at, (int32) (end - at)};
	return true;
}
