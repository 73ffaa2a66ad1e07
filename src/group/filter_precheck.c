/*
 * filter_precheck.c
 *	  Ruling out records by the strings that a filter requires, without parsing them.
 *
 * $.value.type == "paid" cannot be true unless the value's bytes hold "paid", or
 * an escape that could spell a part of it.  Searching for that is many times
 * cheaper than running the predicate, which decides on all the records that remain.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "group/filter_precheck.h"

typedef enum PrecheckKind
{
	PRECHECK_BOTH,
	PRECHECK_EITHER,
	PRECHECK_KEY,
	PRECHECK_VALUE,
	PRECHECK_HEADERS
} PrecheckKind;

struct Precheck
{
	PrecheckKind kind;
	Precheck	*left;
	Precheck	*right;
	Bytes		 string;
	bool		 is_plain; /* of all escapes, only \u0020 to \u007f can spell a part of it */
};

static bool
is_member_named(JsonPathItem *item, const char *name)
{
	return item->type == jpiKey && strcmp(jspGetString(item, NULL), name) == 0;
}

/* Whether the path only leads to strings that stand in one field of the record. */
static bool
find_field(JsonPathItem path, PrecheckKind *kind)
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
		if (path.type != jpiKey && path.type != jpiAnyArray)
			return false;
		members += path.type == jpiKey;
	}

	/* Below a header there is only its base64 form, which the bytes do not hold. */
	return *kind != PRECHECK_HEADERS || members <= 1;
}

static Precheck *
require_string(JsonPathItem *path, JsonPathItem *literal)
{
	Precheck check = {.is_plain = true};

	if (literal->type != jpiString || jspHasNext(literal) || !find_field(*path, &check.kind))
		return NULL;
	check.string.data = jspGetString(literal, &check.string.len);

	/* Records are in UTF-8, and the literal is in the database's encoding. */
	if (check.string.len == 0 ||
		(GetDatabaseEncoding() != PG_UTF8 && !scan_plain_ascii(check.string, NULL)))
		return NULL;
	for (int i = 0; i < check.string.len; i++)
	{
		uint8 byte = (uint8) check.string.data[i];

		check.is_plain &= byte >= ' ' && byte <= '~' && strchr("\"\\/", byte) == NULL;
	}
	return memcpy(palloc(sizeof(Precheck)), &check, sizeof(Precheck));
}

Precheck *
precheck_create(JsonPathItem *predicate)
{
	JsonPathItemType type = predicate->type;
	JsonPathItem	 left;
	JsonPathItem	 right;
	Precheck		*check;

	check_stack_depth();
	if (jspHasNext(predicate) ||
		(type != jpiAnd && type != jpiOr && type != jpiEqual && type != jpiStartsWith))
		return NULL;
	jspGetLeftArg(predicate, &left);
	jspGetRightArg(predicate, &right);
	if (type == jpiEqual || type == jpiStartsWith)
		return require_string(&left, &right);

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
		case PRECHECK_HEADERS:
			return contains(record->headers, check->string);
		case PRECHECK_VALUE:
			break;
	}
	return contains(record->value, check->string) || may_hide_in_escape(check, record->value);
}
