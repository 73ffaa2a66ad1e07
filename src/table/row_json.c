/*
 * row_json.c
 *	  A table's rows as JSON, and their keys as text.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/datetime.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "batch/batch.h"
#include "table/capture_text.h"
#include "table/row_json.h"
#include "write/validate.h"

struct ColumnWriter
{
	char	*label; /* "name": or NULL if the column has no value */
	bool	 published;
	Oid		 type;
	FmgrInfo to_json; /* for the types that append_value does not know */
};

/* The settings that output functions read. */
typedef struct OutputStyle
{
	int	   date;
	int	   interval;
	int	   float_digits;
	int	   bytea;
	pg_tz *zone;
} OutputStyle;

/* We assign the variables directly, as set_config_option would cost more than the row. */
static OutputStyle
exchange_style(OutputStyle style)
{
	OutputStyle previous = {DateStyle, IntervalStyle, extra_float_digits, bytea_output,
							session_timezone};

	DateStyle = style.date;
	IntervalStyle = style.interval;
	extra_float_digits = style.float_digits;
	bytea_output = style.bytea;
	session_timezone = style.zone;
	return previous;
}

static Datum
call_in_fixed_style(FmgrInfo *function, Datum value)
{
	static pg_tz  *utc;
	OutputStyle	   session;
	volatile Datum result = 0;

	if (utc == NULL)
		utc = pg_tzset("GMT");
	session =
		exchange_style((OutputStyle){USE_ISO_DATES, INTSTYLE_POSTGRES, 1, BYTEA_OUTPUT_HEX, utc});
	PG_TRY();
	{
		result = FunctionCall1(function, value);
	}
	PG_FINALLY();
	{
		exchange_style(session);
	}
	PG_END_TRY();
	return result;
}

static void
append_integer(StringInfo out, int64 value)
{
	enlargeStringInfo(out, MAXINT8LEN + 1);
	out->len += pg_lltoa(value, out->data + out->len);
}

static void
append_timestamptz(StringInfo out, Datum value)
{
	char buffer[MAXDATELEN + 1];
	int	 utc = 0;

	escape_json(out, JsonEncodeDateTime(buffer, value, TIMESTAMPTZOID, &utc));
}

static void
append_by_to_json(ColumnWriter *column, Datum value, StringInfo out)
{
	text *json;

	if (!OidIsValid(column->to_json.fn_oid))
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(column->label));
		List		 *args = list_make1(makeNullConst(column->type, -1, InvalidOid));

		fmgr_info(F_TO_JSON, &column->to_json);
		fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSON, JSONOID, args, InvalidOid, InvalidOid,
												 COERCE_EXPLICIT_CALL),
						   &column->to_json);
		MemoryContextSwitchTo(caller);
	}
	json = DatumGetTextPP(call_in_fixed_style(&column->to_json, value));
	appendBinaryStringInfo(out, VARDATA_ANY(json), (int) VARSIZE_ANY_EXHDR(json));
}

static void
append_value(RowWriter *writer, TupleTableSlot *row, int n, StringInfo out)
{
	Datum value = row->tts_values[n];

	if (row->tts_isnull[n])
	{
		appendStringInfoString(out, "null");
		return;
	}
	switch (writer->columns[n].type)
	{
		case BOOLOID:
			appendStringInfoString(out, DatumGetBool(value) ? "true" : "false");
			break;
		case INT4OID:
			append_integer(out, DatumGetInt32(value));
			break;
		case INT8OID:
			append_integer(out, DatumGetInt64(value));
			break;
		case TEXTOID:
		case VARCHAROID:
			escape_json(out, TextDatumGetCString(value));
			break;
		case TIMESTAMPTZOID:
			append_timestamptz(out, value);
			break;
		default:
			append_by_to_json(&writer->columns[n], value, out);
			break;
	}
}

static char *
json_label(const char *name)
{
	StringInfoData label;

	label.maxlen = 2 * NAMEDATALEN;
	label.data = palloc(label.maxlen);
	resetStringInfo(&label);
	escape_json(&label, name);
	appendStringInfoChar(&label, ':');
	return label.data;
}

RowWriter *
row_writer_create(TupleDesc desc, const AttrNumber *keys, int nkeys, const Bitmapset *withheld)
{
	RowWriter *writer = palloc0(sizeof(RowWriter));

	writer->ncolumns = desc->natts;
	writer->columns = palloc0(sizeof(ColumnWriter) * desc->natts);
	writer->valid_jsonb = true;
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		Oid				  type = column->atttypid;

		if (!column_is_stored(column))
			continue;
		writer->columns[i].label = json_label(NameStr(column->attname));
		writer->columns[i].published = !bms_is_member(i, withheld);
		writer->columns[i].type = type;
		if (type == JSONOID || type == JSONARRAYOID || type >= FirstGenbkiObjectId)
			writer->valid_jsonb = false;
	}

	writer->nkeys = nkeys;
	writer->keys = palloc(sizeof(int) * nkeys);
	for (int i = 0; i < nkeys; i++)
		writer->keys[i] = keys[i] - 1;
	if (nkeys == 1)
	{
		Oid	 function;
		bool is_varlena;

		getTypeOutputInfo(writer->columns[writer->keys[0]].type, &function, &is_varlena);
		fmgr_info(function, &writer->key_output);
	}
	return writer;
}

static bool
is_key_column(const RowWriter *writer, int n)
{
	for (int i = 0; i < writer->nkeys; i++)
	{
		if (writer->keys[i] == n)
			return true;
	}
	return false;
}

/* These types only grow as JSON, and a huge value would overflow PostgreSQL's 1 GB on the way. */
static bool
is_too_large(const RowWriter *writer, TupleTableSlot *row, int n)
{
	Oid type = writer->columns[n].type;

	return (type == TEXTOID || type == VARCHAROID || type == BYTEAOID || type == JSONOID) &&
		   !row->tts_isnull[n] && toast_raw_datum_size(row->tts_values[n]) > MAX_RECORD_BYTES;
}

/* Replaces the JSON from "start" on with a string that holds it, if the form asks for that. */
static void
quote_if_needed(StringInfo out, int start, RowForm form)
{
	char *json = out->data + start;
	bool  is_container =
		json[strspn(json, " \t\r\n")] == '[' || json[strspn(json, " \t\r\n")] == '{';

	if (!(form == ROW_FLAT && is_container) &&
		check_type(captured_text_to_utf8(json, out->len - start, true), JSONBOID) == NULL)
		return;
	json = pstrdup(json);
	out->len = start;
	escape_json(out, json);
	pfree(json);
}

bool
row_append_json(RowWriter *writer, TupleTableSlot *row, RowForm form, bool only_key, StringInfo out)
{
	bool is_first = true;

	slot_getallattrs(row);
	appendStringInfoChar(out, '{');
	for (int i = 0; i < writer->ncolumns; i++)
	{
		int start;

		if (only_key ? !is_key_column(writer, i) : !writer->columns[i].published)
			continue;
		if (is_too_large(writer, row, i))
			return false;
		if (!is_first)
			appendStringInfoChar(out, ',');
		appendStringInfoString(out, writer->columns[i].label);
		start = out->len;
		append_value(writer, row, i, out);
		if (out->len > MAX_RECORD_BYTES)
			return false;
		if (form != ROW_AS_IS)
			quote_if_needed(out, start, form);
		is_first = false;
	}
	appendStringInfoChar(out, '}');
	return true;
}

bool
rows_are_alike(const RowWriter *writer, TupleTableSlot *a, TupleTableSlot *b)
{
	slot_getallattrs(a);
	slot_getallattrs(b);
	for (int i = 0; i < writer->ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(a->tts_tupleDescriptor, i);

		if (!writer->columns[i].published || (a->tts_isnull[i] && b->tts_isnull[i]))
			continue;
		if (a->tts_isnull[i] != b->tts_isnull[i])
			return false;

		/* The first test spares fetching a large value that the update has not touched. */
		if (!datumIsEqual(a->tts_values[i], b->tts_values[i], column->attbyval, column->attlen) &&
			!datum_image_eq(a->tts_values[i], b->tts_values[i], column->attbyval, column->attlen))
			return false;
	}
	return true;
}

char *
row_key(RowWriter *writer, TupleTableSlot *row)
{
	int			   first = writer->keys[0];
	StringInfoData array;

	slot_getallattrs(row);
	if (writer->nkeys == 1)
		return row->tts_isnull[first] ? NULL
									  : DatumGetCString(call_in_fixed_style(
											&writer->key_output, row->tts_values[first]));

	initStringInfo(&array);
	for (int i = 0; i < writer->nkeys; i++)
	{
		appendStringInfoChar(&array, i == 0 ? '[' : ',');
		append_value(writer, row, writer->keys[i], &array);
	}
	appendStringInfoChar(&array, ']');
	return array.data;
}
