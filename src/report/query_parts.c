/*
 * query_parts.c
 *	  Small functions that the reports' queries are built from.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "report/epoch_scan.h"
#include "util/args.h"

PG_FUNCTION_INFO_V1(topics_report_subject);
Datum
topics_report_subject(PG_FUNCTION_ARGS)
{
	Topic	 *topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	int		  partitions = topic_layout(topic, GetActiveSnapshot())->partitions;
	int		  proposed = partitions;
	TupleDesc desc;
	Datum	  values[3];
	bool	  nulls[3] = {0};

	if (!PG_ARGISNULL(1) || DatumGetBool(required_arg(fcinfo, 2, "required")))
		proposed = partition_count_arg(fcinfo, 1, "partitions");

	values[0] = CStringGetTextDatum(topic->name);
	values[1] = Int32GetDatum(partitions);
	values[2] = Int32GetDatum(proposed);
	get_call_result_type(fcinfo, NULL, &desc);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, nulls));
}

PG_FUNCTION_INFO_V1(topics_positive);
Datum
topics_positive(PG_FUNCTION_ARGS)
{
	char *name = required_string(fcinfo, 1, "name");
	int32 value = DatumGetInt32(required_arg(fcinfo, 0, name));

	if (value < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"%s\" is out of range: %d", name, value),
				errhint("It must be at least 1."));
	PG_RETURN_INT32(value);
}

/* Text that starts like the hexadecimal form would be mistaken for it. */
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
