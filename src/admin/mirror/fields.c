/*
 * fields.c
 *	  The JSON objects that a mirror and its source exchange.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "admin/mirror/fields.h"
#include "partitioner/partitioner.h"

static void
take_value(HeapTuple row, TupleDesc desc, void *result)
{
	bool  isnull;
	Datum value = heap_getattr(row, 1, desc, &isnull);

	*(Jsonb **) result = isnull ? NULL : DatumGetJsonbPCopy(value);
}

Jsonb *
fields_query(const char *sql, const SqlArg *args, int nargs)
{
	Jsonb *result = NULL;

	catalog_query(sql, args, nargs, take_value, &result);
	return result;
}

Jsonb *
fields_build(const char *pairs, const SqlArg *args, int nargs)
{
	return fields_query(psprintf("SELECT jsonb_build_object(%s)", pairs), args, nargs);
}

void
bad_field(const char *name)
{
	ereport(ERROR, (errcode(ERRCODE_PROTOCOL_VIOLATION),
					errmsg("a mirror and its source disagree about \"%s\"", name),
					errhint("Both servers need the same version of pg_topics.")));
}

static JsonbValue *
require_type(JsonbValue *value, const char *name, enum jbvType type)
{
	if (value == NULL || value->type != type)
		bad_field(name);
	return value;
}

static JsonbValue *
find_field(Jsonb *fields, const char *name, enum jbvType type)
{
	JsonbValue *value;

	if (fields == NULL || !JB_ROOT_IS_OBJECT(fields))
		bad_field(name);
	value = getKeyJsonValueFromContainer(&fields->root, name, (int) strlen(name), NULL);
	return value == NULL || value->type == jbvNull ? NULL : require_type(value, name, type);
}

/* NULL if it is missing. */
static JsonbContainer *
find_array(Jsonb *fields, const char *name, int *count)
{
	JsonbValue *array = find_field(fields, name, jbvBinary);

	if (array != NULL && !JsonContainerIsArray(array->val.binary.data))
		bad_field(name);
	*count = array != NULL ? (int) JsonContainerSize(array->val.binary.data) : 0;
	return array != NULL ? array->val.binary.data : NULL;
}

static JsonbValue *
element_of(JsonbContainer *array, const char *name, int index, enum jbvType type)
{
	return require_type(array != NULL ? getIthJsonbValueFromContainer(array, index) : NULL, name,
						type);
}

static int64
number_of(const JsonbValue *value)
{
	return DatumGetInt64(DirectFunctionCall1(numeric_int8, NumericGetDatum(value->val.numeric)));
}

char *
field_optional_string(Jsonb *fields, const char *name)
{
	JsonbValue *value = find_field(fields, name, jbvString);

	return value != NULL ? pnstrdup(value->val.string.val, value->val.string.len) : NULL;
}

char *
field_string(Jsonb *fields, const char *name)
{
	char *value = field_optional_string(fields, name);

	if (value == NULL)
		bad_field(name);
	return value;
}

Jsonb *
field_container(Jsonb *fields, const char *name)
{
	return JsonbValueToJsonb(require_type(find_field(fields, name, jbvBinary), name, jbvBinary));
}

bool
field_flag(Jsonb *fields, const char *name)
{
	JsonbValue *value = find_field(fields, name, jbvBool);

	return value != NULL && value->val.boolean;
}

int64
field_number(Jsonb *fields, const char *name, int64 min, int64 max)
{
	JsonbValue *value = find_field(fields, name, jbvNumeric);
	int64		number = value != NULL ? number_of(value) : 0;

	if (number < min || number > max)
		bad_field(name);
	return number;
}

TimestampTz
field_time(Jsonb *fields, const char *name)
{
	char *text = field_optional_string(fields, name);

	if (text == NULL)
		return 0;
	return DatumGetTimestampTz(DirectFunctionCall3(
		timestamptz_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}

int64 *
field_numbers(Jsonb *fields, const char *name, int *count)
{
	JsonbContainer *array = find_array(fields, name, count);
	int64		   *numbers = palloc(sizeof(int64) * *count);

	for (int i = 0; i < *count; i++)
		numbers[i] = number_of(element_of(array, name, i, jbvNumeric));
	return numbers;
}

int64 *
field_offsets(Jsonb *fields, const char *name)
{
	int	   count;
	int64 *numbers = field_numbers(fields, name, &count);
	int64 *offsets = palloc0(sizeof(int64) * MAX_PARTITIONS);

	for (int i = 0; i < count; i++)
	{
		if (i == MAX_PARTITIONS || numbers[i] < 0 || numbers[i] > MAX_MIRRORED_OFFSET)
			bad_field(name);
		offsets[i] = numbers[i];
	}
	return offsets;
}

Datum
field_text_array(Jsonb *fields, const char *name)
{
	int				count;
	JsonbContainer *array = find_array(fields, name, &count);
	Datum		   *strings = palloc(sizeof(Datum) * count);

	for (int i = 0; i < count; i++)
	{
		JsonbValue *value = element_of(array, name, i, jbvString);

		strings[i] =
			PointerGetDatum(cstring_to_text_with_len(value->val.string.val, value->val.string.len));
	}
	return PointerGetDatum(construct_array(strings, count, TEXTOID, -1, false, TYPALIGN_INT));
}

Jsonb *
field_element(Jsonb *fields, const char *name, int index)
{
	int count;

	return JsonbValueToJsonb(element_of(find_array(fields, name, &count), name, index, jbvBinary));
}
