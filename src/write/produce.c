/*
 * produce.c
 *	  Checking a record and buffering it, and the SQL functions that do so.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "batch/headers_json.h"
#include "meta/placement.h"
#include "meta/tables.h"
#include "util/args.h"
#include "util/millis.h"
#include "write/buffer.h"
#include "write/deferral.h"
#include "write/flush.h"
#include "write/named_producer.h"
#include "write/produce.h"
#include "write/record_check.h"

/* The arguments of produce and append. */
enum
{
	ARG_TOPIC,
	ARG_KEY,
	ARG_VALUE,
	ARG_HEADERS,
	ARG_PARTITION,
	ARG_TS,
	ARG_PRODUCER,
	ARG_SEQUENCE
};

/* The starts of the years 1 and 10000, counted from that of 2000. */
#define MIN_RECORD_TIME (-730119 * USECS_PER_DAY)
#define END_RECORD_TIME (2921940 * USECS_PER_DAY)

int64
record_timestamp(TimestampTz ts)
{
	if (ts < MIN_RECORD_TIME || ts >= END_RECORD_TIME)
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("a record's ts must be in the years 1 to 9999"),
			 errdetail("Many drivers could not read the record."),
			 errhint(
				 "Leave it null to use the current time. Note that to_timestamp() takes seconds.")));
	return timestamp_to_millis(ts);
}

static pg_noinline void
refuse_record(const Topic *topic, const Record *record, RecordFault fault, const char *reason)
{
	bool bad_key = fault == RECORD_BAD_KEY;

	if (fault == RECORD_TOO_LARGE)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("record of " INT64_FORMAT " bytes is too large for topic \"%s\"",
						record_content_bytes(record), topic->name),
				 errdetail("The limit is " INT64_FORMAT " bytes.", topic->config.max_record_bytes),
				 errhint("Raise max_record_bytes with topics.configure(), up to 64MB.")));
	if (fault == RECORD_NEEDS_KEY)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("a record of compacted topic \"%s\" must have a key", topic->name),
						errhint("Compaction keeps the latest record of each key. Pass a key.")));
	Assert(fault == RECORD_BAD_KEY || fault == RECORD_BAD_VALUE);
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("%s is not of type %s, as topic \"%s\" requires", bad_key ? "key" : "value",
					format_type_be(bad_key ? topic->key_type : topic->value_type), topic->name),
			 errdetail("The reason is that %s.", reason),
			 errhint("Correct it, or change the topic's types with topics.set_types().")));
}

void
record_require(const Topic *topic, const Record *record, Oid key_type, Oid value_type)
{
	const char *reason;
	RecordFault fault = record_check(topic, record, key_type, value_type, &reason);

	if (fault != RECORD_OK)
		refuse_record(topic, record, fault, reason);
}

static int
check_and_buffer(const Topic *topic, const Record *record, Oid key_type, Oid value_type,
				 int partition)
{
	BufferedRecord buffered = {*record, partition, false};

	record_require(topic, record, key_type, value_type);
	if (partition != ANY_PARTITION)
	{
		topic_check_partition(topic, partition, topic->layout.partitions);
		buffered.stray = record_is_stray(topic, record, partition);
	}
	else if (!bytes_is_null(record->key))
		buffered.partition = record_key_partition(topic, record);
	else
		buffered.partition = buffer_sticky_partition(topic, (int) record_content_bytes(record));

	if (record->timestamp == CURRENT_TIME)
		buffered.record.timestamp = timestamp_to_millis(GetCurrentTimestamp());
	buffer_add(topic, &buffered);
	return buffered.partition;
}

int
produce_record(const Topic *topic, const Record *record, Oid key_type, Oid value_type,
			   int partition)
{
	partition = check_and_buffer(topic, record, key_type, value_type, partition);
	if (unlikely(!can_defer_to_commit()))
		buffer_flush(topic->id, partition);
	return partition;
}

/* Returns false if the call repeats a named producer's earlier one. */
static bool
accept_sequence(FunctionCallInfo fcinfo, const Topic *topic)
{
	if (PG_ARGISNULL(ARG_PRODUCER) && PG_ARGISNULL(ARG_SEQUENCE))
		return true;
	if (PG_ARGISNULL(ARG_PRODUCER) || PG_ARGISNULL(ARG_SEQUENCE) ||
		PG_GETARG_INT64(ARG_SEQUENCE) < 0)
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("a producer needs a sequence of 0 or more, and a sequence needs a producer"),
			 errhint(
				 "Pass both or neither. Each producer numbers its records 0, 1, 2 and so on.")));
	if (topic_is_distributed(topic))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot name a producer for distributed topic \"%s\"", topic->name),
						errdetail("A retry through another node would not be recognized."),
						errhint("Keep the sequence in a table, in the same transaction.")));
	return producer_accept(topic, name_arg(fcinfo, ARG_PRODUCER, "producer"),
						   PG_GETARG_INT64(ARG_SEQUENCE));
}

static inline Bytes
bytes_arg(FunctionCallInfo fcinfo, int n, Oid type)
{
	return PG_ARGISNULL(n) ? NULL_BYTES : bytes_from_datum(PG_GETARG_DATUM(n), type);
}

static Datum
position_datum(FunctionCallInfo fcinfo, int partition, int64 offset)
{
	Datum	  values[] = {Int32GetDatum(partition), Int64GetDatum(offset)};
	bool	  nulls[] = {false, false};
	TupleDesc desc;

	get_call_result_type(fcinfo, NULL, &desc);
	return HeapTupleGetDatum(heap_form_tuple(desc, values, nulls));
}

static inline Datum
produce_call(FunctionCallInfo fcinfo, Oid value_type, bool append)
{
	Oid	   key_type = value_type == BYTEAOID ? BYTEAOID : TEXTOID;
	Record record = {.timestamp = CURRENT_TIME};
	int	   partition = ANY_PARTITION;
	Topic *topic;

	prevent_if_read_only(append ? "topics.append()" : "topics.produce()");
	topic = topic_open_arg(fcinfo, ARG_TOPIC, TOPIC_WRITE);
	record.key = bytes_arg(fcinfo, ARG_KEY, key_type);
	record.value = bytes_arg(fcinfo, ARG_VALUE, value_type);
	if (!PG_ARGISNULL(ARG_HEADERS))
		record.headers = headers_from_jsonb(PG_GETARG_JSONB_P(ARG_HEADERS));
	if (!PG_ARGISNULL(ARG_TS))
		record.timestamp = record_timestamp(PG_GETARG_TIMESTAMPTZ(ARG_TS));
	if (!accept_sequence(fcinfo, topic))
		PG_RETURN_NULL();
	if (!PG_ARGISNULL(ARG_PARTITION))
	{
		partition = PG_GETARG_INT32(ARG_PARTITION);
		topic_check_partition(topic, partition, topic->layout.partitions);
	}

	if (!append)
		PG_RETURN_INT32(produce_record(topic, &record, key_type, value_type, partition));
	partition = check_and_buffer(topic, &record, key_type, value_type, partition);
	return position_datum(fcinfo, partition, buffer_flush(topic->id, partition));
}

#define PRODUCE_FUNCTION(name, value_type, append) \
	PG_FUNCTION_INFO_V1(name); \
	Datum name(PG_FUNCTION_ARGS) \
	{ \
		return produce_call(fcinfo, value_type, append); \
	} \
	extern int no_such_variable

PRODUCE_FUNCTION(topics_produce_text, TEXTOID, false);
PRODUCE_FUNCTION(topics_produce_json, JSONOID, false);
PRODUCE_FUNCTION(topics_produce_jsonb, JSONBOID, false);
PRODUCE_FUNCTION(topics_produce_bytes, BYTEAOID, false);
PRODUCE_FUNCTION(topics_append_text, TEXTOID, true);
PRODUCE_FUNCTION(topics_append_json, JSONOID, true);
PRODUCE_FUNCTION(topics_append_jsonb, JSONBOID, true);
PRODUCE_FUNCTION(topics_append_bytes, BYTEAOID, true);

static inline Bytes
next_text(ArrayIterator iterator)
{
	Datum value;
	bool  isnull = true;

	if (iterator != NULL)
		array_iterate(iterator, &value, &isnull);
	return isnull ? NULL_BYTES : bytes_from_text(value);
}

PG_FUNCTION_INFO_V1(topics_produce_batch);
Datum
topics_produce_batch(PG_FUNCTION_ARGS)
{
	ArrayType	 *payloads = DatumGetArrayTypeP(required_arg(fcinfo, 2, "payloads"));
	int			  count = array_count(PointerGetDatum(payloads));
	ArrayIterator values = array_create_iterator(payloads, 0, NULL);
	ArrayIterator keys = NULL;
	Record		  record = {.timestamp = timestamp_to_millis(GetCurrentTimestamp())};
	Topic		 *topic;

	prevent_if_read_only("topics.produce_batch()");
	topic = topic_open_arg(fcinfo, 0, TOPIC_WRITE);
	if (!PG_ARGISNULL(1))
	{
		ArrayType *array = PG_GETARG_ARRAYTYPE_P(1);
		int		   nkeys = array_count(PointerGetDatum(array));

		if (nkeys != count)
			ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
							errmsg("there are %d keys for %d payloads", nkeys, count),
							errhint("Pass arrays of equal length, or null for no keys.")));
		keys = array_create_iterator(array, 0, NULL);
	}

	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		record.key = next_text(keys);
		record.value = next_text(values);
		produce_record(topic, &record, TEXTOID, TEXTOID, ANY_PARTITION);
	}
	PG_RETURN_INT32(count);
}

PG_FUNCTION_INFO_V1(topics_last_sequence);
Datum
topics_last_sequence(PG_FUNCTION_ARGS)
{
	Topic *topic = topic_open_arg(fcinfo, 0, TOPIC_DESCRIBE);
	int64  sequence;

	topic_check_access(topic, GetUserId(), TOPIC_WRITE);
	sequence = producer_last_sequence(topic, name_arg(fcinfo, 1, "producer"));
	if (sequence < 0)
		PG_RETURN_NULL();
	PG_RETURN_INT64(sequence);
}
