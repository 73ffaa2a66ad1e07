/*
 * options.c
 *	  The JSON configuration of topics and groups, driven by a table.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "meta/options.h"
#include "util/args.h"

#define DIGITS "0123456789"

#define NO_FLAGS "none"

#define MAX_OBJECT_BYTES 65536

static void invalid_value(const Option *option, const char *value, const char *hint)
	__attribute__((noreturn));

static void
invalid_value(const Option *option, const char *value, const char *hint)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid value for setting \"%s\": \"%s\"", option->name, value),
					errhint("%s", hint)));
}

static int
parse_choice(const Option *option, const char *value)
{
	StringInfoData hint;

	for (int i = 0; option->choices[i] != NULL; i++)
	{
		if (pg_strcasecmp(value, option->choices[i]) == 0)
			return i;
	}
	initStringInfo(&hint);
	for (int i = 0; option->choices[i] != NULL; i++)
		appendStringInfo(&hint, "%s%s", i == 0 ? "Valid values are " : ", ", option->choices[i]);
	appendStringInfoString(&hint, option->type == OPTION_FLAGS ? ", " NO_FLAGS "." : ".");
	invalid_value(option, value, hint.data);
}

static int64
parse_flags(const Option *option, const char *value)
{
	List	 *words;
	ListCell *cell;
	int64	  flags = 0;

	if (pg_strcasecmp(value, NO_FLAGS) == 0)
		return 0;
	if (!SplitGUCList(pstrdup(value), ',', &words) || words == NIL)
		return parse_choice(option, value);
	foreach (cell, words)
		flags |= INT64CONST(1) << parse_choice(option, lfirst(cell));
	return flags;
}

static const char *
type_hint(const Option *option)
{
	switch (option->type)
	{
		case OPTION_BOOL:
			return "Use true or false.";
		case OPTION_BYTES:
			return "Give a size such as \"512kB\" or \"10GB\".";
		case OPTION_DURATION:
			return "Give a time with its unit, such as \"30s\" or \"7 days\".";
		default:
			return "Give a whole number.";
	}
}

static Datum
number_input(const Option *option, const char *value)
{
	Datum interval;

	if (option->type == OPTION_INT)
		return DirectFunctionCall1(int8in, CStringGetDatum(value));
	if (option->type == OPTION_BYTES)
		return DirectFunctionCall1(pg_size_bytes, CStringGetTextDatum(value));
	if (option->type == OPTION_BOOL)
		return Int64GetDatum(DatumGetBool(DirectFunctionCall1(boolin, CStringGetDatum(value))));
	interval = DirectFunctionCall3(interval_in, CStringGetDatum(value),
								   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	return Int64GetDatum(interval_to_usecs(DatumGetIntervalP(interval)));
}

/*
 * These input functions hold no resources, so their errors need no subtransaction.
 * That lets the postmaster check a server setting that has options in it.
 */
static bool
is_number(const Option *option, const char *value)
{
	MemoryContext context = CurrentMemoryContext;
	volatile bool valid = true;

	PG_TRY();
	{
		number_input(option, value);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION)
			PG_RE_THROW();
		FlushErrorState();
		valid = false;
	}
	PG_END_TRY();
	return valid;
}

/* The value has been checked, so this raises no error. */
static int64
parse_number(const Option *option, const char *value)
{
	if (option->type == OPTION_CHOICE)
		return parse_choice(option, value);
	if (option->type == OPTION_FLAGS)
		return parse_flags(option, value);
	return DatumGetInt64(number_input(option, value));
}

/* Refuses the spellings that an interval would read as something that they may not mean. */
static void
check_duration_is_plain(const Option *option, const char *value)
{
	/* In ISO 8601's form, each number has one meaning. */
	if (value[0] == 'P' || strcmp(value, "0") == 0)
		return;
	for (const char *at = strpbrk(value, DIGITS); at != NULL; at = strpbrk(at, DIGITS))
	{
		size_t length = strspn(at, DIGITS ".:");
		bool   is_clock_time = memchr(at, ':', length) != NULL;

		at += length + strspn(at + length, " ");
		if (at[0] == 'M' && !isalpha((unsigned char) at[1]))
			invalid_value(option, value,
						  "\"M\" could mean minutes or months. Write \"min\" or \"months\".");
		if (at[0] == ',' && isdigit((unsigned char) at[1]))
			invalid_value(option, value,
						  "Write a number without commas, as in \"1500 ms\" or \"1.5 days\".");

		/* A bare number would be seconds here and milliseconds in Kafka. */
		if (!is_clock_time && !isalpha((unsigned char) at[0]))
			invalid_value(option, value, type_hint(option));
	}
}

static void
check_value(const Option *option, const char *value)
{
	const char *min = option->min != NULL ? option->min : "0";
	int64		number;

	if (option->type == OPTION_STRING)
		return;
	if (option->type == OPTION_DURATION)
		check_duration_is_plain(option, value);
	if (option->choices == NULL && !is_number(option, value))
		invalid_value(option, value, type_hint(option));
	number = parse_number(option, value);
	if (option->choices != NULL || option->type == OPTION_BOOL)
		return;
	if (number < parse_number(option, min))
		invalid_value(option, value,
					  psprintf("It must be at least %s. A JSON null restores the default.", min));
	if (option->max != NULL && number > parse_number(option, option->max))
		invalid_value(option, value, psprintf("It must be at most %s.", option->max));
}

static char *
value_string(const Option *option, const JsonbValue *value)
{
	switch (value->type)
	{
		case jbvString:
			return pnstrdup(value->val.string.val, value->val.string.len);
		case jbvNumeric:
			return numeric_normalize(value->val.numeric);
		case jbvBool:
			return value->val.boolean ? "true" : "false";
		default:
			invalid_value(option, JsonbToCString(NULL, value->val.binary.data, 0),
						  "A setting is a string, a number or a boolean.");
	}
}

static JsonbValue *
stored_value(const Option *option, Jsonb *stored)
{
	if (stored == NULL)
		return NULL;
	return getKeyJsonValueFromContainer(&stored->root, option->name, (int) strlen(option->name),
										NULL);
}

char *
options_stored_text(Jsonb *stored, const char *name)
{
	Option		option = {name};
	JsonbValue *value = stored_value(&option, stored);

	return value != NULL && value->type != jbvNull ? value_string(&option, value) : NULL;
}

static JsonbValue *
checked_object(const Option *option, const JsonbValue *value)
{
	bool valid = value->type == jbvBinary && JsonContainerIsObject(value->val.binary.data) &&
				 value->val.binary.len <= MAX_OBJECT_BYTES;
	JsonbIterator *iterator = valid ? JsonbIteratorInit(value->val.binary.data) : NULL;
	JsonbValue	   item;

	for (JsonbIteratorToken token;
		 valid && (token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE;)
		valid = token != WJB_VALUE || item.type == jbvString;
	if (!valid)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("invalid value for setting \"%s\"", option->name),
						errhint("Give a JSON object of strings, of at most 64 kB.")));
	return memcpy(palloc(sizeof(JsonbValue)), value, sizeof(JsonbValue));
}

static JsonbValue
json_string(const char *string)
{
	JsonbValue value = {.type = jbvString};

	value.val.string.val = (char *) string;
	value.val.string.len = (int) strlen(string);
	return value;
}

static int
find_option(const Option *options, const JsonbValue *key)
{
	char		  *name = pnstrdup(key->val.string.val, key->val.string.len);
	StringInfoData names;

	initStringInfo(&names);
	for (int i = 0; options[i].name != NULL; i++)
	{
		if (pg_strcasecmp(name, options[i].name) == 0)
			return i;
		appendStringInfo(&names, "%s%s", i == 0 ? "" : ", ", options[i].name);
	}
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown setting \"%s\"", name),
			 errhint("Valid settings are %s.", names.data)));
}

static int
count_options(const Option *options)
{
	int count = 0;

	while (options[count].name != NULL)
		count++;
	return count;
}

/* The object of the options whose value is not NULL. */
static Jsonb *
build_object(const Option *options, JsonbValue **values)
{
	JsonbParseState *state = NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (int i = 0; options[i].name != NULL; i++)
	{
		JsonbValue key = json_string(options[i].name);

		if (values[i] == NULL)
			continue;
		pushJsonbValue(&state, WJB_KEY, &key);
		pushJsonbValue(&state, WJB_VALUE, values[i]);
	}
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}

static JsonbValue **
stored_values(const Option *options, Jsonb *stored)
{
	JsonbValue **values = palloc(sizeof(JsonbValue *) * count_options(options));

	for (int i = 0; options[i].name != NULL; i++)
		values[i] = stored_value(&options[i], stored);
	return values;
}

static int
count_choices(const Option *option)
{
	int count = 0;

	while (option->choices[count] != NULL)
		count++;
	return count;
}

/* One spelling for each value, so that SQL can compare what is stored. */
static JsonbValue *
canonical_value(const Option *option, const char *value)
{
	JsonbValue	  *result = palloc(sizeof(JsonbValue));
	StringInfoData words;

	*result = json_string(value);
	switch (option->type)
	{
		case OPTION_INT:
			result->type = jbvNumeric;
			result->val.numeric = int64_to_numeric(parse_number(option, value));
			break;
		case OPTION_BOOL:
			result->type = jbvBool;
			result->val.boolean = parse_number(option, value) != 0;
			break;
		case OPTION_CHOICE:
			*result = json_string(option->choices[parse_choice(option, value)]);
			break;
		case OPTION_FLAGS:
			initStringInfo(&words);
			for (int i = count_choices(option) - 1; i >= 0; i--)
			{
				if (parse_flags(option, value) & (INT64CONST(1) << i))
					appendStringInfo(&words, "%s%s", words.len > 0 ? "," : "", option->choices[i]);
			}
			*result = json_string(words.len > 0 ? words.data : NO_FLAGS);
			break;
		default:
			break;
	}
	return result;
}

Jsonb *
options_merge(const Option *options, Jsonb *stored, Jsonb *changes)
{
	JsonbValue	 **values = stored_values(options, stored);
	JsonbIterator *iterator;
	JsonbValue	   item;

	if (changes == NULL)
		return build_object(options, values);
	if (!JB_ROOT_IS_OBJECT(changes))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("config must be a JSON object"),
				 errhint("Write it as '{\"setting\": \"value\"}'.")));

	iterator = JsonbIteratorInit(&changes->root);
	JsonbIteratorNext(&iterator, &item, true);
	while (JsonbIteratorNext(&iterator, &item, true) == WJB_KEY)
	{
		int i = find_option(options, &item);

		JsonbIteratorNext(&iterator, &item, true);
		values[i] = NULL;
		if (item.type != jbvNull && options[i].type == OPTION_OBJECT)
			values[i] = checked_object(&options[i], &item);
		else if (item.type != jbvNull)
		{
			char *value = value_string(&options[i], &item);

			check_value(&options[i], value);
			values[i] = canonical_value(&options[i], value);
		}
	}
	return build_object(options, values);
}

void
options_parse(const Option *options, Jsonb *stored, void *config)
{
	for (const Option *option = options; option->name != NULL; option++)
	{
		void	   *field;
		const char *string;

		if (option->type == OPTION_OBJECT || option->field == OPTION_NO_FIELD)
			continue;
		field = (char *) config + option->field;
		string = options_stored_text(stored, option->name);
		if (string == NULL)
			string = option->default_value;
		if (option->type == OPTION_STRING)
			*(const char **) field = string;
		else
			*(int64 *) field = string != NULL ? parse_number(option, string) : OPTION_UNSET;
	}
}

Jsonb *
options_with_defaults(const Option *options, Jsonb *stored)
{
	JsonbValue **values = stored_values(options, stored);
	JsonbValue	 null = {.type = jbvNull};

	for (int i = 0; options[i].name != NULL; i++)
	{
		if (values[i] == NULL && options[i].default_value != NULL)
			values[i] = canonical_value(&options[i], options[i].default_value);
		else if (values[i] == NULL)
			values[i] = &null;
	}
	return build_object(options, values);
}
