/*
 * filter_document.c
 *	  A record as the JSON object that a filter is applied to.
 *
 * jsonb_in would raise an error for each value that is not JSON, and would
 * spend most of its time on members that the filter never looks at.  So we take
 * tokens from PostgreSQL's lexer, check them all, and keep only the wanted ones.
 */
#include "postgres.h"

#include "common/jsonapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "batch/headers.h"
#include "batch/headers_json.h"
#include "group/filter_document.h"

/* A value that is nested deeper is taken for a string, rather than overflow the stack. */
#define MAX_DEPTH 1000

/* A number whose length and exponent are both below this always fits the type numeric. */
#define MAX_NUMBER_SCALE 5000

typedef struct Builder
{
	const DocumentParts *parts;
	JsonLexContext		*lexer;
	JsonbParseState		*state;
} Builder;

static bool parse_value(Builder *builder, JsonbIteratorToken role, bool keep, int depth);

/* Returns false if the bytes are not text that this database can hold. */
static bool
make_string(Bytes bytes, JsonbValue *string)
{
	if (!scan_plain_ascii(bytes, NULL))
	{
		text *converted = bytes_to_text(bytes);

		if (converted == NULL)
			return false;
		bytes = (Bytes){VARDATA_ANY(converted), (int32) VARSIZE_ANY_EXHDR(converted)};
	}
	string->type = jbvString;
	string->val.string.val = (char *) bytes.data;
	string->val.string.len = bytes.len;
	return true;
}

static bool
advance(Builder *builder)
{
	return json_lex(builder->lexer) == JSON_SUCCESS;
}

/* Moves past the current token, if it is of that type. */
static bool
expect(Builder *builder, JsonTokenType type)
{
	return builder->lexer->token_type == type && advance(builder);
}

/* The current token as it is spelt, without a string's quotes. */
static Bytes
token_bytes(const JsonLexContext *lexer)
{
	int quote = lexer->token_type == JSON_TOKEN_STRING ? 1 : 0;

	return (Bytes){lexer->token_start + quote,
				   (int32) (lexer->token_terminator - lexer->token_start) - 2 * quote};
}

static bool
has_escape(Bytes bytes)
{
	return memchr(bytes.data, '\\', bytes.len) != NULL;
}

/* Reads the four hexadecimal digits of a \u escape, which the lexer has checked. */
static pg_wchar
read_code_unit(const char **next)
{
	char digits[5] = {0};

	memcpy(digits, *next, 4);
	*next += 4;
	return (pg_wchar) strtoul(digits, NULL, 16);
}

/* Reads what follows a backslash.  Returns 0 for what text cannot hold. */
static pg_wchar
read_escape(const char **next, const char *end)
{
	static const char letters[] = "bfnrt";
	char			  letter = *(*next)++;
	const char		 *control = strchr(letters, letter);
	pg_wchar		  first;
	pg_wchar		  second;

	if (letter != 'u')
		return control != NULL ? "\b\f\n\r\t"[control - letters] : letter;
	first = read_code_unit(next);
	if (!is_utf16_surrogate_first(first))
		return is_utf16_surrogate_second(first) ? 0 : first;
	if (end - *next < 2 || memcmp(*next, "\\u", 2) != 0)
		return 0;
	*next += 2;
	second = read_code_unit(next);
	return is_utf16_surrogate_second(second) ? surrogate_pair_to_codepoint(first, second) : 0;
}

/* A string that has \u0000 or half a surrogate pair stays as it is spelt. */
static Bytes
unescape(Bytes spelling)
{
	const char	  *next = spelling.data;
	const char	  *end = next + spelling.len;
	unsigned char *result = palloc(spelling.len); /* no escape is shorter than its character */
	int32		   length = 0;

	while (next < end)
	{
		pg_wchar character;

		if (*next++ != '\\')
		{
			result[length++] = next[-1];
			continue;
		}
		character = read_escape(&next, end);
		if (character == 0)
			return spelling;
		length += pg_utf_mblen(unicode_to_utf8(character, result + length));
	}
	return (Bytes){(char *) result, length};
}

/* A number too large for jsonb becomes a string, and text that the database cannot hold, null. */
static void
convert_token(const JsonLexContext *lexer, JsonbValue *scalar)
{
	Bytes bytes = token_bytes(lexer);

	if (lexer->token_type == JSON_TOKEN_NUMBER && bytes.len < MAX_NUMBER_SCALE)
	{
		char *spelling = pnstrdup(bytes.data, bytes.len);
		char *letter = strpbrk(spelling, "eE");
		long  exponent = letter != NULL ? strtol(letter + 1, NULL, 10) : 0;

		if (exponent > -MAX_NUMBER_SCALE && exponent < MAX_NUMBER_SCALE)
		{
			scalar->type = jbvNumeric;
			scalar->val.numeric = DatumGetNumeric(
				DirectFunctionCall3(numeric_in, CStringGetDatum(spelling),
									ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
			return;
		}
	}
	if (!make_string(has_escape(bytes) ? unescape(bytes) : bytes, scalar))
		*scalar = (JsonbValue){.type = jbvNull};
}

static bool
is_wanted_name(const DocumentParts *parts, Bytes name)
{
	ListCell *cell;

	foreach (cell, parts->names)
	{
		const Bytes *wanted = lfirst(cell);

		if (wanted->len == name.len && memcmp(wanted->data, name.data, name.len) == 0)
			return true;
	}
	return parts->all_names || has_escape(name);
}

static bool
parse_member(Builder *builder, bool keep, int depth)
{
	JsonbValue name;

	if (builder->lexer->token_type != JSON_TOKEN_STRING)
		return false;
	keep = keep && is_wanted_name(builder->parts, token_bytes(builder->lexer));
	if (keep)
	{
		convert_token(builder->lexer, &name);
		keep = name.type == jbvString;
	}
	if (keep)
		pushJsonbValue(&builder->state, WJB_KEY, &name);
	return advance(builder) && expect(builder, JSON_TOKEN_COLON) &&
		   parse_value(builder, WJB_VALUE, keep, depth);
}

static bool
parse_container(Builder *builder, bool keep, int depth)
{
	bool		  is_object = builder->lexer->token_type == JSON_TOKEN_OBJECT_START;
	JsonTokenType end = is_object ? JSON_TOKEN_OBJECT_END : JSON_TOKEN_ARRAY_END;

	check_stack_depth();
	if (depth > MAX_DEPTH || !advance(builder))
		return false;
	if (keep)
		pushJsonbValue(&builder->state, is_object ? WJB_BEGIN_OBJECT : WJB_BEGIN_ARRAY, NULL);
	for (bool first = true; builder->lexer->token_type != end; first = false)
	{
		CHECK_FOR_INTERRUPTS();
		if (!first && !expect(builder, JSON_TOKEN_COMMA))
			return false;
		if (is_object ? !parse_member(builder, keep, depth)
					  : !parse_value(builder, WJB_ELEM, keep, depth))
			return false;
	}
	if (keep)
		pushJsonbValue(&builder->state, is_object ? WJB_END_OBJECT : WJB_END_ARRAY, NULL);
	return advance(builder);
}

/* Moves past the value that starts at the current token.  Returns false if it is not JSON. */
static bool
parse_value(Builder *builder, JsonbIteratorToken role, bool keep, int depth)
{
	JsonTokenType type = builder->lexer->token_type;
	JsonbValue	  scalar = {.type = jbvNull};

	switch (type)
	{
		case JSON_TOKEN_OBJECT_START:
		case JSON_TOKEN_ARRAY_START:
			return parse_container(builder, keep, depth + 1);
		case JSON_TOKEN_STRING:
		case JSON_TOKEN_NUMBER:
			if (keep)
				convert_token(builder->lexer, &scalar);
			break;
		case JSON_TOKEN_TRUE:
		case JSON_TOKEN_FALSE:
			scalar = (JsonbValue){.type = jbvBool, .val.boolean = type == JSON_TOKEN_TRUE};
			break;
		case JSON_TOKEN_NULL:
			break;
		default:
			return false;
	}
	if (keep)
		pushJsonbValue(&builder->state, role, &scalar);
	return advance(builder);
}

static void
push_name(Builder *builder, const char *name)
{
	JsonbValue string = {.type = jbvString};

	string.val.string.val = (char *) name;
	string.val.string.len = (int) strlen(name);
	pushJsonbValue(&builder->state, WJB_KEY, &string);
}

static void
push_string_field(Builder *builder, const char *name, Bytes bytes)
{
	JsonbValue value = {.type = jbvNull};

	if (!bytes_is_null(bytes) && !make_string(bytes, &value))
		return;
	push_name(builder, name);
	pushJsonbValue(&builder->state, WJB_VALUE, &value);
}

static void
push_headers(Builder *builder, Bytes headers)
{
	JsonbValue	value = {.type = jbvNull};
	const char *problem = headers.len > 0 ? headers_check(headers) : NULL;

	if (problem != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("the headers of a record are corrupt: %s", problem),
				 errhint("Restore from a backup, or move past it with topics.commit_offset().")));
	if (headers.len > 0)
		JsonbToJsonbValue(headers_to_jsonb(headers), &value);
	push_name(builder, "headers");
	pushJsonbValue(&builder->state, WJB_VALUE, &value);
}

static bool
push_json_value(Builder *builder, Bytes value)
{
	if (bytes_is_null(value) || !(scan_plain_ascii(value, NULL) || bytes_are_utf8(value)))
		return false;
	builder->lexer = make_json_lexer_compat(value.data, value.len);
	push_name(builder, "value");
	return advance(builder) && parse_value(builder, WJB_VALUE, true, 0) &&
		   builder->lexer->token_type == JSON_TOKEN_END;
}

/* Returns NULL if the value is to be read as JSON, and is not. */
static Jsonb *
build_document(const Record *record, const DocumentParts *parts, bool as_json)
{
	Builder builder = {.parts = parts};

	pushJsonbValue(&builder.state, WJB_BEGIN_OBJECT, NULL);
	if (parts->value && !as_json)
		push_string_field(&builder, "value", record->value);
	else if (parts->value && !push_json_value(&builder, record->value))
		return NULL;
	if (parts->key)
		push_string_field(&builder, "key", record->key);
	if (parts->headers)
		push_headers(&builder, record->headers);
	return JsonbValueToJsonb(pushJsonbValue(&builder.state, WJB_END_OBJECT, NULL));
}

Jsonb *
filter_document(const Record *record, const DocumentParts *parts)
{
	Jsonb *document = build_document(record, parts, true);

	return document != NULL ? document : build_document(record, parts, false);
}
