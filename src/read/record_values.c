/*
 * record_values.c
 *	  From records to SQL values.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "batch/headers_json.h"
#include "read/record_values.h"

static const char *
describe_record(const Topic *topic, int partition, const Record *record)
{
	if (record->offset < 0)
		return psprintf("a pending record of topic \"%s\"", topic->name);
	return psprintf("the record at offset " INT64_FORMAT " in partition %d of topic \"%s\"",
					record->offset, partition, topic->name);
}

static pg_noinline Datum
allocate_field(const RowFormat *format, int partition, const Record *record, RecordColumn column)
{
	Bytes bytes = column == COLUMN_KEY ? record->key : record->value;
	Oid	  type = column == COLUMN_KEY ? format->key_type : format->value_type;
	text *string;

	if (type == BYTEAOID)
		return PointerGetDatum(bytes_to_bytea(bytes));
	string = bytes_to_text(bytes);
	if (unlikely(string == NULL))
		ereport(ERROR,
				(errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
				 errmsg("the %s of %s is not text", column == COLUMN_KEY ? "key" : "value",
						describe_record(format->topic, partition, record)),
				 errhint("Use topics.%s().", format->twin != NULL ? format->twin : "read_bytes")));
	if (type == JSONBOID)
		return DirectFunctionCall1(jsonb_in, CStringGetDatum(text_to_cstring(string)));
	return PointerGetDatum(string);
}

static pg_attribute_always_inline Datum
field_datum(RowFormat *format, int partition, const Record *record, RecordColumn column)
{
	Bytes bytes = column == COLUMN_KEY ? record->key : record->value;
	Oid	  type = column == COLUMN_KEY ? format->key_type : format->value_type;
	int	  size = (int) INTALIGN(VARHDRSZ + bytes.len);
	char *field = format->space;

	if (size > format->space_left || type == JSONBOID ||
		(!scan_plain_ascii(bytes, field + VARHDRSZ) && type != BYTEAOID))
		return allocate_field(format, partition, record, column);
	SET_VARSIZE(field, VARHDRSZ + bytes.len);
	format->space += size;
	format->space_left -= size;
	return PointerGetDatum(field);
}

static Datum
headers_datum(const RowFormat *format, int partition, const Record *record)
{
	const char *problem = headers_check(record->headers);

	if (problem != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("the headers of %s are corrupt: %s",
						describe_record(format->topic, partition, record), problem),
				 errhint("Restore from a backup, or move past it with topics.commit_offset().")));
	return JsonbPGetDatum(headers_to_jsonb(record->headers));
}

void
record_to_values(RowFormat *format, int partition, const Record *record, Datum *values, bool *nulls)
{
	int columns = format->columns;

	nulls[COLUMN_PARTITION] = false;
	values[COLUMN_PARTITION] = Int32GetDatum(partition);
	nulls[COLUMN_OFFSET] = record->offset < 0;
	values[COLUMN_OFFSET] = Int64GetDatum(record->offset);
	nulls[COLUMN_TS] = false;
	values[COLUMN_TS] = TimestampTzGetDatum(timestamp_from_millis(record->timestamp));

	nulls[COLUMN_KEY] = !(columns & (1 << COLUMN_KEY)) || bytes_is_null(record->key);
	if (!nulls[COLUMN_KEY])
		values[COLUMN_KEY] = field_datum(format, partition, record, COLUMN_KEY);
	nulls[COLUMN_VALUE] = !(columns & (1 << COLUMN_VALUE)) || bytes_is_null(record->value);
	if (!nulls[COLUMN_VALUE])
		values[COLUMN_VALUE] = field_datum(format, partition, record, COLUMN_VALUE);
	nulls[COLUMN_HEADERS] = !(columns & (1 << COLUMN_HEADERS)) || record->headers.len <= 0;
	if (!nulls[COLUMN_HEADERS])
		values[COLUMN_HEADERS] = headers_datum(format, partition, record);
}
