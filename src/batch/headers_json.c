/*
 * headers_json.c
 *	  Headers as a JSON object.
 */
#include "postgres.h"

#include "common/base64.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "batch/headers_json.h"

#define BASE64_KEY "base64"

typedef struct HeaderList
{
	Header *items;
	int		count;
	int		capacity;
} HeaderList;

/* The bytes of {"base64": "..."}; NULL bytes for any other container. */
static Bytes
decode_binary_value(JsonbContainer *container)
{
	JsonbValue encoded;

	if (!JsonContainerIsObject(container) || JsonContainerSize(container) != 1 ||
		!getKeyJsonValueFromContainer(container, BASE64_KEY, strlen(BASE64_KEY), &encoded) ||
		encoded.type != jbvString)
		return NULL_BYTES;

	/* Unlike pg_b64_decode, this takes the line breaks that encode() writes. */
	return bytes_from_bytea(DirectFunctionCall2(
		binary_decode,
		PointerGetDatum(cstring_to_text_with_len(encoded.val.string.val, encoded.val.string.len)),
		CStringGetTextDatum("base64")));
}

static void
add_header(HeaderList *list, const JsonbValue *name, const JsonbValue *value)
{
	Bytes bytes = NULL_BYTES;

	CHECK_FOR_INTERRUPTS();
	if (value->type == jbvString)
		bytes = bytes_from_string(value->val.string.val, value->val.string.len);
	else if (value->type == jbvBinary)
		bytes = decode_binary_value(value->val.binary.data);

	if (bytes_is_null(bytes) && value->type != jbvNull)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("value of header \"%s\" is not a string",
					   pnstrdup(name->val.string.val, name->val.string.len)),
				errhint("Use a string, null or {\"base64\": \"...\"}, or an array of those to "
						"repeat the header."));

	if (list->count == list->capacity)
	{
		list->capacity *= 2;
		list->items = repalloc(list->items, sizeof(Header) * list->capacity);
	}
	list->items[list->count++] =
		(Header){bytes_from_string(name->val.string.val, name->val.string.len), bytes};
}

static void
add_headers_named(HeaderList *list, const JsonbValue *name, const JsonbValue *value)
{
	JsonbContainer *array = value->type == jbvBinary ? value->val.binary.data : NULL;

	if (array == NULL || !JsonContainerIsArray(array) || JsonContainerSize(array) == 0)
		add_header(list, name, value);
	else
	{
		for (uint32 i = 0; i < JsonContainerSize(array); i++)
			add_header(list, name, getIthJsonbValueFromContainer(array, i));
	}
}

Bytes
headers_from_jsonb(Jsonb *object)
{
	HeaderList		   list = {.capacity = 8};
	JsonbIterator	  *iterator;
	JsonbIteratorToken token;
	JsonbValue		   name;
	JsonbValue		   value;
	Bytes			   encoded;

	if (!JB_ROOT_IS_OBJECT(object))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("headers must be a JSON object"),
				errhint("For example: {\"trace-id\": \"4bf92f35\"}."));

	list.items = palloc(sizeof(Header) * list.capacity);
	iterator = JsonbIteratorInit(&object->root);
	while ((token = JsonbIteratorNext(&iterator, &name, true)) != WJB_DONE)
	{
		if (token != WJB_KEY)
			continue;
		JsonbIteratorNext(&iterator, &value, true);
		add_headers_named(&list, &name, &value);
	}
	encoded = headers_encode(list.items, list.count);
	pfree(list.items);
	return encoded;
}

static void
push_string(JsonbParseState **state, JsonbIteratorToken token, const char *string, size_t len)
{
	JsonbValue value = {.type = jbvString};

	value.val.string.val = (char *) string;
	value.val.string.len = (int) len;
	pushJsonbValue(state, token, &value);
}

/* Returns false, pushing nothing, unless the bytes are text. */
static bool
push_text(JsonbParseState **state, JsonbIteratorToken token, Bytes bytes)
{
	text *string = bytes_to_text(bytes);

	if (string != NULL)
		push_string(state, token, VARDATA(string), VARSIZE(string) - VARHDRSZ);
	return string != NULL;
}

static void
push_base64(JsonbParseState **state, JsonbIteratorToken token, const char *prefix, Bytes bytes)
{
	int	  capacity = pg_b64_enc_len(bytes.len);
	char *string = palloc(strlen(prefix) + capacity + 1);
	char *digits = stpcpy(string, prefix);

	digits += pg_b64_encode((const void *) bytes.data, bytes.len, digits, capacity);
	push_string(state, token, string, digits - string);
}

static void
push_header_value(JsonbParseState **state, JsonbIteratorToken token, Bytes bytes)
{
	JsonbValue null = {.type = jbvNull};

	if (bytes_is_null(bytes))
		pushJsonbValue(state, token, &null);
	else if (!push_text(state, token, bytes))
	{
		pushJsonbValue(state, WJB_BEGIN_OBJECT, NULL);
		push_string(state, WJB_KEY, BASE64_KEY, strlen(BASE64_KEY));
		push_base64(state, WJB_VALUE, "", bytes);
		pushJsonbValue(state, WJB_END_OBJECT, NULL);
	}
}

static int
compare_names(const Header *a, const Header *b)
{
	if (a->name.len != b->name.len)
		return a->name.len < b->name.len ? -1 : 1;
	return memcmp(a->name.data, b->name.data, a->name.len);
}

/* By name, then by position in the record. */
static int
compare_headers(const void *left, const void *right)
{
	const Header *a = left;
	const Header *b = right;
	int			  order = compare_names(a, b);

	return order != 0 ? order : (a->name.data > b->name.data) - (a->name.data < b->name.data);
}

Jsonb *
headers_to_jsonb(Bytes headers)
{
	JsonbParseState *state = NULL;
	HeaderReader	 reader;
	Header			*sorted;
	int				 count = 0;

	header_reader_open(&reader, headers);
	sorted = palloc(sizeof(Header) * (reader.remaining + 1));
	while (header_reader_next(&reader, &sorted[count]))
		count++;
	qsort(sorted, count, sizeof(Header), compare_headers);

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (int first = 0, end = 0; first < count; first = end)
	{
		CHECK_FOR_INTERRUPTS();
		while (end < count && compare_names(&sorted[first], &sorted[end]) == 0)
			end++;

		if (!push_text(&state, WJB_KEY, sorted[first].name))
			push_base64(&state, WJB_KEY, BASE64_KEY ":", sorted[first].name);
		if (end - first == 1)
			push_header_value(&state, WJB_VALUE, sorted[first].value);
		else
		{
			pushJsonbValue(&state, WJB_BEGIN_ARRAY, NULL);
			for (int i = first; i < end; i++)
				push_header_value(&state, WJB_ELEM, sorted[i].value);
			pushJsonbValue(&state, WJB_END_ARRAY, NULL);
		}
	}
	pfree(sorted);
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}
