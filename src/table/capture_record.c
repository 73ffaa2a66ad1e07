/*
 * capture_record.c
 *	  The records that describe a captured table's changes.
 *
 * An error here fails the application's own write.  So the records adapt to the
 * topic's type and settings as they are now, and the only row that is refused is
 * a new one that no record could hold.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "miscadmin.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "cluster/shards.h"
#include "pipeline/relay.h"
#include "table/capture.h"
#include "table/capture_record.h"
#include "table/capture_text.h"
#include "write/produce.h"

/* A compacted topic needs a key.  This is how a key of several columns shows a null. */
#define NULL_KEY "[null]"

/* Below these, JSON is neither too large nor too deeply nested for jsonb. */
#define SAFE_JSONB_BYTES	  (4 * 1024 * 1024)
#define SAFE_JSONB_CONTAINERS 2048

typedef struct Change
{
	const char	   *operation;
	Bytes			key;
	TupleTableSlot *old;
	TupleTableSlot *new;
	bool only_key;
} Change;

void
change_writer_begin(ChangeWriter *writer, Relation table, Relation source,
					const CaptureOptions *options)
{
	TupleDesc desc = RelationGetDescr(table);

	*writer =
		(ChangeWriter){.topic_name = options->topic,
					   .source_name = get_rel_name(citus_table(RelationGetRelid(source)).relid),
					   .old = options->old,
					   .unchanged = options->unchanged};
	writer->rows =
		row_writer_create(desc, capture_key_columns(table, options), list_length(options->keys),
						  capture_withheld_columns(options, desc));
	initStringInfo(&writer->value);
	appendStringInfoString(&writer->value, "\"schema\":");
	escape_json(&writer->value, get_namespace_name(RelationGetNamespace(source)));
	appendStringInfoString(&writer->value, ",\"table\":");
	escape_json(&writer->value, writer->source_name);
	writer->source_fields = pstrdup(writer->value.data);
}

void
change_writer_error_context(void *argument)
{
	const ChangeWriter *writer = argument;

	errcontext("capture of table \"%s\" to topic \"%s\"", writer->source_name, writer->topic_name);
}

static Bytes
key_of(const ChangeWriter *writer, TupleTableSlot *row)
{
	const char *key = row_key(writer->rows, row);

	if (key == NULL && topic_is_compacted(writer->topic))
		key = NULL_KEY;
	return key == NULL ? NULL_BYTES : captured_text_to_utf8(key, (int) strlen(key), false);
}

static bool
keys_are_equal(Bytes a, Bytes b)
{
	return a.len == b.len && (a.len <= 0 || memcmp(a.data, b.data, a.len) == 0);
}

bool
rows_have_same_key(const ChangeWriter *writer, TupleTableSlot *a, TupleTableSlot *b)
{
	return keys_are_equal(key_of(writer, a), key_of(writer, b));
}

static bool
append_row(ChangeWriter *writer, const Change *change, TupleTableSlot *row, RowForm form)
{
	if (row != NULL)
		return row_append_json(writer->rows, row, form, change->only_key, &writer->value);
	appendStringInfoString(&writer->value, "null");
	return true;
}

/* Returns NULL bytes if the record would be too large. */
static Bytes
change_json(ChangeWriter *writer, const Change *change, RowForm form)
{
	StringInfo json = &writer->value;
	Bytes	   value;

	resetStringInfo(json);
	appendStringInfoString(json, "{\"op\":\"");
	appendStringInfoString(json, change->operation);
	appendStringInfoString(json, "\",");
	appendStringInfoString(json, writer->source_fields);
	appendStringInfoString(json, ",\"old\":");
	if (!append_row(writer, change, change->old, form))
		return NULL_BYTES;
	appendStringInfoString(json, ",\"new\":");
	if (!append_row(writer, change, change->new, form))
		return NULL_BYTES;
	appendStringInfoChar(json, '}');
	value = captured_text_to_utf8(json->data, json->len, true);
	return (int64) Max(change->key.len, 0) + value.len <= MAX_RECORD_BYTES ? value : NULL_BYTES;
}

/* Parsing costs more than writing, so it is left out where the answer is plain. */
static bool
suits_topic(const ChangeWriter *writer, Bytes value)
{
	int containers = 0;

	if (writer->topic->value_type != JSONBOID)
		return true;
	if (!writer->rows->valid_jsonb || value.len > SAFE_JSONB_BYTES)
		return check_type(value, JSONBOID) == NULL;
	for (int i = 0; value.len > SAFE_JSONB_CONTAINERS && i < value.len; i++)
		containers += value.data[i] == '[' || value.data[i] == '{';
	return containers <= SAFE_JSONB_CONTAINERS || check_type(value, JSONBOID) == NULL;
}

/* The value is of the topic's type.  The table, not max_record_bytes, decides its size. */
static void
produce(const ChangeWriter *writer, Bytes key, Bytes value, int partition)
{
	Record record = {.timestamp = CURRENT_TIME, .key = key, .value = value};
	Topic  topic = *writer->topic;

	topic.config.max_record_bytes = MAX_RECORD_BYTES;
	if (writer->relays)
		relay_record(&topic, &record);
	else
		produce_record(&topic, &record, TEXTOID, topic.value_type, partition);
}

/* Returns false, having produced nothing, if the change does not fit a record. */
static bool
try_publish(ChangeWriter *writer, const Change *change)
{
	for (RowForm form = ROW_AS_IS; form <= ROW_FLAT; form++)
	{
		Bytes value = change_json(writer, change, form);

		if (bytes_is_null(value))
			return false;
		if (suits_topic(writer, value))
		{
			produce(writer, change->key, value, ANY_PARTITION);
			return true;
		}
	}
	return false;
}

static void
publish(ChangeWriter *writer, const Change *change)
{
	if (!try_publish(writer, change))
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("row is too large for a record of topic \"%s\"", writer->topic->name),
				 errdetail("Its key and its JSON may take 64 MB together."),
				 errhint("Keep large values in a table that is not captured.")));
}

void
publish_read(ChangeWriter *writer, TupleTableSlot *row)
{
	publish(writer, &(Change){"read", key_of(writer, row), .new = row});
}

void
publish_insert(ChangeWriter *writer, TupleTableSlot *row)
{
	publish(writer, &(Change){"insert", key_of(writer, row), .new = row});
}

void
publish_delete(ChangeWriter *writer, TupleTableSlot *row)
{
	Change change = {"delete", key_of(writer, row), .old = row, .only_key = !writer->old};

	/* A row can be too large if it is older than the capture, or has gained a column. */
	if (!try_publish(writer, &change))
	{
		change.only_key = true;
		publish(writer, &change);
	}
	if (topic_is_compacted(writer->topic))
		produce(writer, change.key, NULL_BYTES, ANY_PARTITION);
}

/*
 * A changed key is a delete and an insert, so that each key's history is
 * complete.  So is an update whose two rows do not fit one record.
 */
void
publish_update(ChangeWriter *writer, TupleTableSlot *old, TupleTableSlot *new)
{
	Bytes old_key = key_of(writer, old);
	Bytes key = key_of(writer, new);

	if (keys_are_equal(old_key, key))
	{
		if (!writer->unchanged && rows_are_alike(writer->rows, old, new))
			return;
		if (try_publish(writer, &(Change){"update", key, writer->old ? old : NULL, new}))
			return;
	}
	publish_delete(writer, old);
	publish_insert(writer, new);
}

int64
publish_all_rows(ChangeWriter *writer, Relation table, Snapshot snapshot,
				 void (*publish_row)(ChangeWriter *, TupleTableSlot *))
{
	TableScanDesc	scan = table_beginscan(table, snapshot, 0, NULL);
	TupleTableSlot *row = table_slot_create(table, NULL);
	MemoryContext	scratch =
		AllocSetContextCreate(CurrentMemoryContext, "captured row", ALLOCSET_DEFAULT_SIZES);
	int64 count = 0;

	for (; table_scan_getnextslot(scan, ForwardScanDirection, row); count++)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		CHECK_FOR_INTERRUPTS();
		publish_row(writer, row);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	return count;
}

void
publish_truncation(ChangeWriter *writer)
{
	Bytes value = change_json(writer, &(Change){"truncate", NULL_BYTES}, ROW_AS_IS);

	Assert(!topic_is_compacted(writer->topic));
	for (int partition = 0; partition < writer->topic->layout.partitions; partition++)
		produce(writer, NULL_BYTES, value, partition);
}
