/*
 * schedule.c
 *	  The SQL functions schedule and unschedule.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/timestamp.h"

#include "batch/headers_json.h"
#include "cluster/call.h"
#include "cluster/citus.h"
#include "pipeline/scheduled_hold.h"
#include "pipeline/scheduled_store.h"
#include "store/maintenance_request.h"
#include "util/args.h"
#include "write/produce.h"

enum
{
	ARG_TOPIC,
	ARG_KEY,
	ARG_VALUE,
	ARG_DELIVER_AT,
	ARG_HEADERS,
	ARG_ID
};

static Topic *
open_topic(FunctionCallInfo fcinfo, const char *command)
{
	Topic *topic;

	prevent_if_read_only(command);
	topic = topic_open_arg(fcinfo, ARG_TOPIC, TOPIC_WRITE);
	maintenance_note_read(topic);
	hold_release(topic);
	return topic;
}

/* One node keeps a topic's waiting records, so that an id means the same on all. */
static bool
is_kept_elsewhere(const Topic *topic)
{
	return topic_is_distributed(topic) && topic->layout.local_node != COORDINATOR_NODE;
}

static Datum
schedule_call(FunctionCallInfo fcinfo, Oid value_type)
{
	Oid			key_type = value_type == BYTEAOID ? BYTEAOID : TEXTOID;
	TimestampTz deliver_at =
		DatumGetTimestampTz(required_arg(fcinfo, ARG_DELIVER_AT, "deliver_at"));
	char  *id = PG_ARGISNULL(ARG_ID) ? NULL : name_arg(fcinfo, ARG_ID, "id");
	Topic *topic = open_topic(fcinfo, "topics.schedule()");
	Record record = {.key = NULL_BYTES, .value = NULL_BYTES};

	/* A trigger on a shard cannot reach the coordinator, and nobody will look this record up. */
	if (is_kept_elsewhere(topic) &&
		!(citus_is_participant() && id == NULL && deliver_at <= GetCurrentTimestamp()))
		return call_node(topic, fcinfo, CALL_WRITES, COORDINATOR_NODE);
	if (!PG_ARGISNULL(ARG_KEY))
		record.key = bytes_from_datum(PG_GETARG_DATUM(ARG_KEY), key_type);
	if (!PG_ARGISNULL(ARG_VALUE))
		record.value = bytes_from_datum(PG_GETARG_DATUM(ARG_VALUE), value_type);
	if (!PG_ARGISNULL(ARG_HEADERS))
		record.headers = headers_from_jsonb(PG_GETARG_JSONB_P(ARG_HEADERS));
	record_require(topic, &record, key_type, value_type);
	maintenance_before_write();
	PG_RETURN_TEXT_P(cstring_to_text(scheduled_add(topic, id, deliver_at, &record)));
}

#define SCHEDULE_FUNCTION(name, value_type) \
	PG_FUNCTION_INFO_V1(name); \
	Datum name(PG_FUNCTION_ARGS) \
	{ \
		return schedule_call(fcinfo, value_type); \
	} \
	extern int no_such_variable

SCHEDULE_FUNCTION(topics_schedule_text, TEXTOID);
SCHEDULE_FUNCTION(topics_schedule_json, JSONOID);
SCHEDULE_FUNCTION(topics_schedule_jsonb, JSONBOID);
SCHEDULE_FUNCTION(topics_schedule_bytes, BYTEAOID);

PG_FUNCTION_INFO_V1(topics_unschedule);
Datum
topics_unschedule(PG_FUNCTION_ARGS)
{
	char  *id = name_arg(fcinfo, 1, "id");
	Topic *topic = open_topic(fcinfo, "topics.unschedule()");

	if (is_kept_elsewhere(topic))
		return call_node(topic, fcinfo, CALL_WRITES, COORDINATOR_NODE);
	PG_RETURN_BOOL(scheduled_remove(topic, id));
}
