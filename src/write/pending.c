/*
 * pending.c
 *	  Showing a transaction the records that it has buffered.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "read/result.h"
#include "write/buffer.h"

typedef struct PendingRows
{
	RecordResult result;
	const Topic *topic;
	Datum		 topic_name;
} PendingRows;

static void
put_pending(const BufferedRecord *buffered, void *context)
{
	PendingRows *rows = context;

	result_put(&rows->result, rows->topic, buffered->partition, &buffered->record,
			   rows->topic_name);
}

PG_FUNCTION_INFO_V1(topics_pending);
Datum
topics_pending(PG_FUNCTION_ARGS)
{
	PendingRows rows;
	ListCell   *cell;

	result_begin(&rows.result, fcinfo, "pending_bytes");
	foreach (cell, buffer_topic_ids())
	{
		/* What a SECURITY DEFINER function produced is not for its caller to see. */
		rows.topic = topic_find_by_id(lfirst_int(cell));
		if (rows.topic == NULL || (buffer_role(rows.topic->id) != GetUserId() &&
								   !topic_allows(rows.topic, GetUserId(), TOPIC_READ)))
			continue;
		rows.topic_name = CStringGetTextDatum(rows.topic->name);
		buffer_visit(rows.topic->id, put_pending, NULL, &rows);
	}
	result_end(&rows.result);
	return 0;
}
