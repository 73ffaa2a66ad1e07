/*
 * arrays.c
 *	  Between bigint[] and arrays in C.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"

#include "util/arrays.h"

Datum
int64_array(const int64 *values, int count)
{
	Datum *datums = palloc(sizeof(Datum) * count);

	for (int i = 0; i < count; i++)
		datums[i] = Int64GetDatum(values[i]);
	return PointerGetDatum(
		construct_array(datums, count, INT8OID, sizeof(int64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

int
array_count(Datum array)
{
	ArrayType *values = DatumGetArrayTypeP(array);

	return ArrayGetNItems(ARR_NDIM(values), ARR_DIMS(values));
}

int64 *
int64_array_values(Datum array, int count)
{
	ArrayType *values = DatumGetArrayTypeP(array);
	int		   present = array_count(PointerGetDatum(values));
	int64	  *result = palloc0(sizeof(int64) * count);

	if (ARR_HASNULL(values) || ARR_ELEMTYPE(values) != INT8OID)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("the catalog of pg_topics holds a malformed array of offsets"),
						errhint("Restore the database from a backup.")));
	memcpy(result, ARR_DATA_PTR(values), sizeof(int64) * Min(count, present));
	if (PointerGetDatum(values) != array)
		pfree(values);
	return result;
}
