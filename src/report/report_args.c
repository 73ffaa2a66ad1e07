/*
 * report_args.c
 *	  Checking the arguments of the reports that are written in SQL.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "meta/topic.h"
#include "util/args.h"

PG_FUNCTION_INFO_V1(topics_report_subject);
Datum
topics_report_subject(PG_FUNCTION_ARGS)
{
	Topic	 *topic = topic_open_arg(fcinfo, 0, TOPIC_READ);
	int		  partitions = topic_layout(topic, GetActiveSnapshot())->partitions;
	int		  proposed = partitions;
	TupleDesc desc;
	Datum	  values[3];
	bool	  nulls[3] = {0};

	if (!PG_ARGISNULL(1) || DatumGetBool(required_arg(fcinfo, 2, "required")))
		proposed = partition_count_arg(fcinfo, 1, "partitions");

	values[0] = CStringGetTextDatum(topic->name);
	values[1] = Int32GetDatum(partitions);
	values[2] = Int32GetDatum(proposed);
	get_call_result_type(fcinfo, NULL, &desc);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, nulls));
}

PG_FUNCTION_INFO_V1(topics_positive);
Datum
topics_positive(PG_FUNCTION_ARGS)
{
	char *name = required_string(fcinfo, 1, "name");
	int32 value = DatumGetInt32(required_arg(fcinfo, 0, name));

	if (value < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"%s\" is out of range: %d", name, value),
				errhint("It must be at least 1."));
	PG_RETURN_INT32(value);
}
