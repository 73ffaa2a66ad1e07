/*
 * filter.c
 *	  A group's filter: a jsonpath predicate that picks the records it gets.
 *
 * Records that fail a filter are never delivered, so a mistake in one loses
 * them silently.  We therefore refuse the mistakes that no record could pass.
 *
 * What a path looks at is read from the text that jsonpath_out makes of it.
 * That text quotes every name and spaces every operator in one way, and unlike
 * the tree of items it does not gain new shapes with each major version.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/jsonpath.h"
#include "utils/memutils.h"

#include "group/filter.h"
#include "group/filter_document.h"
#include "group/filter_precheck.h"

#define FILTER_EXAMPLE "$.value.type == \"paid\""

struct RecordFilter
{
	const char	 *source;
	MemoryContext record_context; /* NULL until the filter has been parsed */
	Datum		  path;
	DocumentParts parts;
	Precheck	 *precheck;
};

static void
refuse(const char *source, const char *detail, const char *hint)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid value for setting \"filter\": \"%s\"", source),
					errdetail_internal("%s", detail), errhint("%s", hint)));
}

/* Moves past the prefix, if the text starts with it. */
static bool
skip_prefix(const char **text, const char *prefix)
{
	size_t length = strlen(prefix);

	if (strncmp(*text, prefix, length) != 0)
		return false;
	*text += length;
	return true;
}

/* Returns what follows the quoted string that starts at "quote". */
static const char *
skip_string(const char *quote)
{
	const char *next = quote + 1;

	Assert(*quote == '"');
	while (*next != '"')
		next += *next == '\\' ? 2 : 1;
	return next + 1;
}

/* Whether the text from "start" to "end" ends in a number or a boolean, and then a comparison. */
static bool
ends_in_compared_number(const char *start, const char *end)
{
	const char *before = end;

	while (before > start && strchr(" =!<>", before[-1]) != NULL)
		before--;
	return before > start && end - before > 2 && strchr("0123456789e", before[-1]) != NULL;
}

/* "rest" follows a key or a header, which is always a string. */
static void
check_use_of_string(const char *source, bool after_number, const char *rest)
{
	size_t operator_length = rest[0] == ' ' ? strspn(rest + 1, "=!<>") : 0;

	if ((after_number && (rest[0] == ' ' || rest[0] == ')')) ||
		(operator_length > 0 && strchr("-0123456789tf", rest[operator_length + 2]) != NULL))
		refuse(source, "Keys and headers are strings, and never equal a number or a boolean.",
			   "Put it in double quotes, as in $.key == \"42\".");
}

/* Notes which field of the record is meant by a "$" that "rest" follows. */
static void
note_field(RecordFilter *filter, bool after_number, const char *rest)
{
	DocumentParts *parts = &filter->parts;

	if (skip_prefix(&rest, ".\"value\""))
		parts->value = true;
	else if (skip_prefix(&rest, ".\"key\""))
	{
		parts->key = true;
		if (rest[0] == '.' && rest[1] == '"')
			refuse(filter->source, "A key is a string, and has no fields.",
				   "Match it with ==, starts with or like_regex.");
		check_use_of_string(filter->source, after_number, rest);
	}
	else if (skip_prefix(&rest, ".\"headers\""))
	{
		parts->headers = true;
		if (rest[0] == '.' && rest[1] == '"')
			check_use_of_string(filter->source, after_number, skip_string(rest + 1));
	}
	else if (rest[0] == '.' && rest[1] == '"')
		refuse(filter->source, "A record has only the fields key, value and headers.",
			   "Start a field of the value with $.value, as in " FILTER_EXAMPLE ".");
	else if (rest[0] == '"')
		refuse(filter->source, "A filter has no variables.",
			   "Start each path with $.key, $.value or $.headers.");
	else
		parts->key = parts->value = parts->headers = true;
}

static void
note_name(DocumentParts *parts, const char *start, const char *end)
{
	Bytes *name = palloc(sizeof(Bytes));

	*name = bytes_from_string(start, (int) (end - start));
	parts->names = lappend(parts->names, name);

	/* Names are compared as they are spelt, which an escape would defeat. */
	parts->all_names |= memchr(start, '\\', end - start) != NULL;
}

static void
find_parts(RecordFilter *filter)
{
	const char *text = DatumGetCString(DirectFunctionCall1(jsonpath_out, filter->path));
	const char *next = text;

	while (*next != '\0')
	{
		if (skip_prefix(&next, ".*") || skip_prefix(&next, ".keyvalue"))
			filter->parts.all_names = true;
		else if (next[0] == '.' && next[1] == '"')
		{
			const char *start = next + 2;

			next = skip_string(next + 1);
			note_name(&filter->parts, start, next - 1);
		}
		else if (*next == '"')
			next = skip_string(next);
		else if (*next++ == '$')
			note_field(filter, ends_in_compared_number(text, next - 1), next);
	}
}

static bool
is_predicate(const JsonPathItem *top)
{
	switch (top->type)
	{
		case jpiBool:
		case jpiAnd:
		case jpiOr:
		case jpiNot:
		case jpiIsUnknown:
		case jpiEqual:
		case jpiNotEqual:
		case jpiLess:
		case jpiGreater:
		case jpiLessOrEqual:
		case jpiGreaterOrEqual:
		case jpiExists:
		case jpiStartsWith:
		case jpiLikeRegex:
			return !jspHasNext(top);
		default:
			return false;
	}
}

static void
parse_filter(RecordFilter *filter)
{
	JsonPathItem top;

	filter->path = DirectFunctionCall1(jsonpath_in, CStringGetDatum(filter->source));
	jspInit(&top, DatumGetJsonPathP(filter->path));
	if (!is_predicate(&top))
		refuse(filter->source, "It selects items, and is not true or false.",
			   "Write a comparison such as " FILTER_EXAMPLE ", or put the path in exists().");
	find_parts(filter);
	filter->precheck = precheck_create(&top);
}

static void
describe_syntax(void *arg)
{
	errcontext("setting \"filter\", which is a jsonpath predicate such as %s", FILTER_EXAMPLE);
}

void
filter_check(const char *source)
{
	ErrorContextCallback callback = {error_context_stack, describe_syntax};

	error_context_stack = &callback;
	parse_filter(filter_create(source));
	error_context_stack = callback.previous;
}

RecordFilter *
filter_create(const char *source)
{
	RecordFilter *filter = palloc0(sizeof(RecordFilter));

	filter->source = source;
	return filter;
}

static void
describe_record(void *record)
{
	errcontext("applying a group's filter to the record at offset " INT64_FORMAT,
			   ((const Record *) record)->offset);
}

/* As "document @@ path IS TRUE", which takes a missing field or a wrong type for false. */
static bool
matches(Jsonb *document, Datum path)
{
	LOCAL_FCINFO(fcinfo, 2);
	Datum result;

	InitFunctionCallInfoData(*fcinfo, NULL, 2, InvalidOid, NULL, NULL);
	fcinfo->args[0] = (NullableDatum){JsonbPGetDatum(document), false};
	fcinfo->args[1] = (NullableDatum){path, false};
	result = jsonb_path_match_opr(fcinfo);
	return !fcinfo->isnull && DatumGetBool(result);
}

bool
filter_passes(RecordFilter *filter, const Record *record)
{
	ErrorContextCallback callback = {error_context_stack, describe_record, (void *) record};
	MemoryContext		 caller = CurrentMemoryContext;
	bool				 passes;

	CHECK_FOR_INTERRUPTS();
	if (unlikely(filter->record_context == NULL))
	{
		MemoryContextSwitchTo(GetMemoryChunkContext(filter));
		parse_filter(filter);
		filter->record_context =
			AllocSetContextCreate(CurrentMemoryContext, "pg_topics filter", ALLOCSET_DEFAULT_SIZES);
		MemoryContextSwitchTo(caller);
	}
	if (!precheck_allows(filter->precheck, record))
		return false;

	MemoryContextSwitchTo(filter->record_context);
	error_context_stack = &callback;
	passes = matches(filter_document(record, &filter->parts), filter->path);
	error_context_stack = callback.previous;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(filter->record_context);
	return passes;
}
