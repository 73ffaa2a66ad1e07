/*
 * filter_precheck.c
 *	  Ruling out records by what a filter requires of their bytes, without parsing them.
 *
 * $.value.type == "paid" cannot be true unless the value's bytes hold "paid", or
 * an escape that could spell a part of it.  Searching for that is many times
 * cheaper than running the predicate, which decides on all the records that remain.
 * Likewise, $.value.total > 100 needs a "total" that is not followed by a smaller number.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "regex/regex.h"
#include "utils/builtins.h"

#include "group/filter_precheck.h"

/* Numbers of up to this many digits compare as doubles just as they do exactly. */
#define MAX_EXACT_DIGITS 15

typedef enum PrecheckKind
{
	PRECHECK_BOTH,
	PRECHECK_EITHER,
	PRECHECK_KEY,
	PRECHECK_KEY_PATTERN,
	PRECHECK_VALUE,
	PRECHECK_HEADERS,
	PRECHECK_NUMBER /* in the value, under the name "string"; with no name, the value itself */
} PrecheckKind;

struct Precheck
{
	PrecheckKind	 kind;
	Precheck		*left;
	Precheck		*right;
	Bytes			 string;
	bool			 is_plain; /* of all escapes, only \u0020 to \u007f can spell a part of it */
	JsonPathItemType comparison;
	double			 number;
	text			*pattern;
};

static bool
is_member_named(JsonPathItem *item, const char *name)
{
	return item->type == jpiKey && strcmp(jspGetString(item, NULL), name) == 0;
}

/* Whether the path only leads to items that stand in one field of the record, and under what name. */
static bool
find_field(JsonPathItem path, PrecheckKind *kind, Bytes *last_name)
{
	int members = 0;

	if (path.type != jpiRoot || !jspGetNext(&path, &path))
		return false;
	if (is_member_named(&path, "key"))
		*kind = PRECHECK_KEY;
	else if (is_member_named(&path, "value"))
		*kind = PRECHECK_VALUE;
	else if (is_member_named(&path, "headers"))
		*kind = PRECHECK_HEADERS;
	else
		return false;

	while (jspGetNext(&path, &path))
	{
		if (path.type == jpiAnyArray)
			continue;
		if (path.type != jpiKey)
			return false;
		last_name->data = jspGetString(&path, &last_name->len);
		members++;
	}

	/* Below a header there is only its base64 form, which the bytes do not hold. */
	return *kind != PRECHECK_HEADERS || members <= 1;
}

static const char *
skip_spaces(const char *at, const char *end)
{
	while (at < end && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
		at++;
	return at;
}

/*
 * Reads a short number that has no exponent.  A boolean counts as 0 or 1, which
 * does no harm: a comparison between a boolean and a number is never true.
 */
static bool
read_number(const char *at, const char *end, double *number)
{
	int64 digits = 0;
	int64 scale = 0;
	int	  count = 0;
	bool  negative;

	at = skip_spaces(at, end);
	if (at < end && (*at == 't' || *at == 'f'))
	{
		*number = *at == 't';
		return true;
	}
	negative = at < end && *at == '-';
	for (at += negative; at < end && (*at == '.' || (*at >= '0' && *at <= '9')); at++)
	{
		if (*at == '.')
			scale = 1;
		else if (++count > MAX_EXACT_DIGITS)
			return false;
		else
		{
			digits = digits * 10 + (*at - '0');
			scale *= 10;
		}
	}
	*number = (double) (negative ? -digits : digits) / (double) Max(scale, 1);
	return count > 0 && (at == end || (*at != 'e' && *at != 'E'));
}

static bool
read_literal(JsonPathItem *literal, double *number)
{
	const char *spelling;

	if (literal->type == jpiBool)
		spelling = jspGetBool(literal) ? "true" : "false";
	else if (literal->type == jpiNumeric)
		spelling = DatumGetCString(
			DirectFunctionCall1(numeric_out, NumericGetDatum(jspGetNumeric(literal))));
	else
		return false;
	return read_number(spelling, spelling + strlen(spelling), number);
}

static Precheck *
require_comparison(JsonPathItem *path, JsonPathItemType comparison, JsonPathItem *literal)
{
	Precheck check = {.is_plain = true, .comparison = comparison};

	if (jspHasNext(literal) || !find_field(*path, &check.kind, &check.string))
		return NULL;
	if (literal->type == jpiString && (comparison == jpiEqual || comparison == jpiStartsWith))
		check.string.data = jspGetString(literal, &check.string.len);
	else if (check.kind == PRECHECK_VALUE && read_literal(literal, &check.number))
		check.kind = PRECHECK_NUMBER;
	else
		return NULL;

	/* Records are in UTF-8, and the path is in the database's encoding. */
	if (check.string.data != NULL &&
		(check.string.len == 0 ||
		 (GetDatabaseEncoding() != PG_UTF8 && !scan_plain_ascii(check.string, NULL))))
		return NULL;
	for (int i = 0; check.string.data != NULL && i < check.string.len; i++)
	{
		uint8 byte = (uint8) check.string.data[i];

		check.is_plain &= byte >= ' ' && byte <= '~' && strchr("\"\\/", byte) == NULL;
	}
	return memcpy(palloc(sizeof(Precheck)), &check, sizeof(Precheck));
}

/* A key needs no parsing, so matching it here saves making a document of it. */
static Precheck *
require_key_pattern(JsonPathItem *match)
{
	Precheck	 check = {0};
	JsonPathItem path;

	jspInitByBuffer(&path, match->base, match->content.like_regex.expr);
	if (match->content.like_regex.flags != 0 || !find_field(path, &check.kind, &check.string) ||
		check.kind != PRECHECK_KEY)
		return NULL;
	check.kind = PRECHECK_KEY_PATTERN;
	check.pattern = cstring_to_text_with_len(match->content.like_regex.pattern,
											 match->content.like_regex.patternlen);
	return memcpy(palloc(sizeof(Precheck)), &check, sizeof(Precheck));
}

static bool
is_comparison(JsonPathItemType type)
{
	return type == jpiEqual || type == jpiNotEqual || type == jpiLess || type == jpiLessOrEqual ||
		   type == jpiGreater || type == jpiGreaterOrEqual || type == jpiStartsWith;
}

Precheck *
precheck_create(JsonPathItem *predicate)
{
	JsonPathItemType type = predicate->type;
	JsonPathItem	 left;
	JsonPathItem	 right;
	Precheck		*check;

	check_stack_depth();
	if (type == jpiLikeRegex && !jspHasNext(predicate))
		return require_key_pattern(predicate);
	if (jspHasNext(predicate) || (type != jpiAnd && type != jpiOr && !is_comparison(type)))
		return NULL;
	jspGetLeftArg(predicate, &left);
	jspGetRightArg(predicate, &right);
	if (is_comparison(type))
		return require_comparison(&left, type, &right);

	check = palloc0(sizeof(Precheck));
	check->kind = type == jpiAnd ? PRECHECK_BOTH : PRECHECK_EITHER;
	check->left = precheck_create(&left);
	check->right = precheck_create(&right);
	return check;
}

static bool
contains(Bytes bytes, Bytes string)
{
	return bytes.len >= string.len &&
		   memmem(bytes.data, bytes.len, string.data, string.len) != NULL;
}

static bool
may_hide_in_escape(const Precheck *check, Bytes value)
{
	const char *end;

	if (value.len <= 0)
		return false;
	end = value.data + value.len;
	for (const char *at = value.data; (at = memchr(at, '\\', end - at)) != NULL; at++)
	{
		if (!check->is_plain || (end - at > 4 && memcmp(at, "\\u00", 4) == 0 && at[4] <= '7'))
			return true;
	}
	return false;
}

/* What is not a plain number, such as an array or null, is left to the predicate. */
static bool
number_may_pass(const Precheck *check, const char *at, const char *end)
{
	double number;

	if (!read_number(at, end, &number))
		return true;
	if (number == check->number)
		return check->comparison == jpiEqual || check->comparison == jpiLessOrEqual ||
			   check->comparison == jpiGreaterOrEqual;
	if (check->comparison == jpiNotEqual)
		return true;
	if (number < check->number)
		return check->comparison == jpiLess || check->comparison == jpiLessOrEqual;
	return check->comparison == jpiGreater || check->comparison == jpiGreaterOrEqual;
}

/* It tries every member whose name ends in ours, at any depth. */
static bool
has_number_that_may_pass(const Precheck *check, Bytes value)
{
	Bytes		name = check->string;
	const char *end;

	if (value.len <= 0)
		return name.data == NULL;
	end = value.data + value.len;
	if (name.data == NULL)
		return number_may_pass(check, value.data, end);

	for (const char *at = value.data; (at = memmem(at, end - at, name.data, name.len)) != NULL;
		 at++)
	{
		const char *next = at + name.len;

		if (next == end || *next != '"')
			continue;
		next = skip_spaces(next + 1, end);
		if (next < end && *next == ':' && number_may_pass(check, next + 1, end))
			return true;
	}
	return may_hide_in_escape(check, value);
}

/* The options are those of a like_regex that has no flags. */
static bool
key_may_match(const Precheck *check, Bytes key)
{
	return key.len <= 0 || !scan_plain_ascii(key, NULL) ||
		   RE_compile_and_execute(check->pattern, (char *) key.data, key.len,
								  REG_ADVANCED | REG_NLSTOP, DEFAULT_COLLATION_OID, 0, NULL);
}

bool
precheck_allows(const Precheck *check, const Record *record)
{
	if (check == NULL)
		return true;
	switch (check->kind)
	{
		case PRECHECK_BOTH:
			return precheck_allows(check->left, record) && precheck_allows(check->right, record);
		case PRECHECK_EITHER:
			return precheck_allows(check->left, record) || precheck_allows(check->right, record);
		case PRECHECK_KEY:
			return contains(record->key, check->string);
		case PRECHECK_KEY_PATTERN:
			return key_may_match(check, record->key);
		case PRECHECK_HEADERS:
			return contains(record->headers, check->string);
		case PRECHECK_NUMBER:
			return has_number_that_may_pass(check, record->value);
		case PRECHECK_VALUE:
			break;
	}
	return contains(record->value, check->string) || may_hide_in_escape(check, record->value);
}
