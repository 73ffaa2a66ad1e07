/*
 * validate.c
 *	  Checking that a key or value is of its topic's type.
 */
#include "postgres.h"

#include "common/jsonapi.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"

#include "util/args.h"
#include "write/jsonb_text.h"
#include "write/validate.h"

/* Too short to hold a number or a nesting that jsonb cannot take. */
#define PLAIN_JSON_BYTES 4096

/* Whether valid JSON might yet be refused by jsonb: \u escapes, huge exponents. */
static bool
may_overwhelm_jsonb(Bytes json)
{
	const char *end = json.data + json.len;

	if (json.len > PLAIN_JSON_BYTES)
		return true;
	for (const char *at = json.data + 1; at + 4 < end; at++)
	{
		if (at[0] == 'u' && at[-1] == '\\')
			return true;
		if ((at[0] | 0x20) == 'e' && isdigit((unsigned char) at[-1]) &&
			isdigit((unsigned char) at[2]) && isdigit((unsigned char) at[3]) &&
			isdigit((unsigned char) at[4]))
			return true;
	}
	return false;
}

typedef struct JsonCheck
{
	Bytes json;
	Oid	  type;
} JsonCheck;

static bool
has_json_syntax(Bytes json)
{
	return pg_parse_json(make_json_lexer_compat(json.data, json.len), &nullSemAction) ==
		   JSON_SUCCESS;
}

static Datum
is_valid_json(const void *input)
{
	const JsonCheck *check = input;

	if (!has_json_syntax(check->json))
		return BoolGetDatum(false);
	if (check->type == JSONBOID)
		DirectFunctionCall1(jsonb_in, CStringGetDatum(text_to_cstring(bytes_to_text(check->json))));
	return BoolGetDatum(true);
}

static const char *
check_json(Bytes json, Oid type)
{
	Datum valid;

	/* Most records cannot make a parser raise an error, and so need no subtransaction. */
	if (type == JSONBOID ? !may_overwhelm_jsonb(json) : json.len <= PLAIN_JSON_BYTES)
		valid = BoolGetDatum(has_json_syntax(json));
	else if (!parse_or_fail(is_valid_json, &(JsonCheck){json, type}, &valid))
		return "it has an escape, a number or a depth of nesting that the type cannot hold";
	return DatumGetBool(valid) ? NULL : "it is not valid JSON";
}

const char *
check_type(Bytes bytes, Oid type)
{
	static MemoryContext scratch;
	MemoryContext		 caller;
	const char			*problem = NULL;

	if (type == BYTEAOID || bytes_is_null(bytes))
		return NULL;
	if (!bytes_are_utf8(bytes))
		return "it is not valid UTF-8, or has a zero byte";
	if (type == TEXTOID && GetDatabaseEncoding() == PG_UTF8)
		return NULL;

	if (scratch == NULL)
		scratch =
			AllocSetContextCreate(TopMemoryContext, "pg_topics types", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	if (GetDatabaseEncoding() != PG_UTF8 && bytes_to_text(bytes) == NULL)
		problem = "the database's encoding cannot hold it";
	else if (type != TEXTOID)
		problem = check_json(bytes, type);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scratch);
	return problem;
}

Bytes
bytes_from_datum(Datum value, Oid type)
{
	StringInfoData json;

	if (type == BYTEAOID)
		return bytes_from_bytea(value);
	if (type != JSONBOID)
		return bytes_from_text(value);

	initStringInfo(&json);
	appendStringInfoSpaces(&json, VARHDRSZ);
	append_jsonb(&json, DatumGetJsonbP(value));
	SET_VARSIZE(json.data, json.len);
	return bytes_from_text(PointerGetDatum(json.data));
}
