/*
 * waiting_records.c
 *	  The metrics of scheduled records that are overdue.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "meta/tables.h"
#include "report/status_rows.h"

static void
put_overdue(HeapTuple row, TupleDesc desc, void *status)
{
	bool isnull;

	status_add(status, heap_getattr(row, 1, desc, &isnull));
	status_add(status, heap_getattr(row, 2, desc, &isnull));
	status_put_row(status);
}

PG_FUNCTION_INFO_V1(topics_overdue_status);
Datum
topics_overdue_status(PG_FUNCTION_ARGS)
{
	Topic *topic = topic_find(text_to_cstring(PG_GETARG_TEXT_PP(0)));
	Status status;

	if (!status_begin(&status, fcinfo, topic != NULL ? topic->id : 0))
		return 0;
	catalog_query("SELECT count(*), coalesce(min(due_at), 'infinity') FROM topics_data.scheduled"
				  " WHERE topic_id = $1 AND due_at < $2",
				  SQL_ARGS(INT4_ARG(status.topic->id), TIME_ARG(GetCurrentTimestamp())),
				  put_overdue, &status);
	status_end(&status);
	return 0;
}
