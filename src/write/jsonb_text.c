/*
 * jsonb_text.c
 *	  Writing a jsonb value as text.
 *
 * PostgreSQL's own function copies each string and then appends it a byte at a
 * time, which took as long as all the rest of producing a record.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "write/jsonb_text.h"

static inline void
append_bytes(StringInfo out, const char *bytes, int length)
{
	if (unlikely(out->len + length >= out->maxlen))
		enlargeStringInfo(out, length);
	memcpy(out->data + out->len, bytes, length);
	out->len += length;
}

#define append_literal(out, literal) append_bytes(out, literal, sizeof(literal) - 1)

#define EACH_BYTE(value) (UINT64CONST(0x0101010101010101) * (value))

/* Tests eight bytes at once: subtracting borrows from the top bit of one that is too small. */
static inline bool
needs_escapes(const char *string, int length)
{
	uint64 found = 0;
	int	   at = 0;

	for (; at + 8 <= length; at += 8)
	{
		uint64 word;

		memcpy(&word, string + at, sizeof(word));
		found |= ~word & ((word - EACH_BYTE(' ')) | ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
						  ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1)));
	}
	found &= EACH_BYTE(0x80);
	for (; at < length; at++)
		found |= (unsigned char) string[at] < ' ' || string[at] == '"' || string[at] == '\\';
	return found != 0;
}

static void
append_scalar(StringInfo out, const JsonbValue *value)
{
	char *text;

	if (value->type == jbvNull)
		append_literal(out, "null");
	else if (value->type == jbvBool)
		appendStringInfoString(out, value->val.boolean ? "true" : "false");
	else if (value->type == jbvNumeric)
	{
		text =
			DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(value->val.numeric)));
		append_bytes(out, text, (int) strlen(text));
		pfree(text);
	}
	else if (needs_escapes(value->val.string.val, value->val.string.len))
	{
		text = pnstrdup(value->val.string.val, value->val.string.len);
		escape_json(out, text);
		pfree(text);
	}
	else
	{
		append_literal(out, "\"");
		append_bytes(out, value->val.string.val, value->val.string.len);
		append_literal(out, "\"");
	}
}

void
append_jsonb(StringInfo out, Jsonb *jsonb)
{
	JsonbIterator	  *iterator = JsonbIteratorInit(&jsonb->root);
	bool			   needs_comma = false;
	JsonbIteratorToken token;
	JsonbValue		   value;

	enlargeStringInfo(out, (int) VARSIZE(jsonb));
	while ((token = JsonbIteratorNext(&iterator, &value, false)) != WJB_DONE)
	{
		bool begins = token == WJB_BEGIN_ARRAY || token == WJB_BEGIN_OBJECT;
		bool ends = token == WJB_END_ARRAY || token == WJB_END_OBJECT;

		CHECK_FOR_INTERRUPTS();
		if (needs_comma && !ends)
			append_literal(out, ", ");
		needs_comma = !begins && token != WJB_KEY;

		/* A lone scalar is stored as an array of one. */
		if (!begins && !ends)
			append_scalar(out, &value);
		else if (token == WJB_BEGIN_OBJECT || token == WJB_END_OBJECT)
			append_bytes(out, begins ? "{" : "}", 1);
		else if (!JB_ROOT_IS_SCALAR(jsonb))
			append_bytes(out, begins ? "[" : "]", 1);
		if (token == WJB_KEY)
			append_literal(out, ": ");
	}
	out->data[out->len] = '\0';
}
