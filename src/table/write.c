/*
 * write.c
 *	  INSERT and COPY into a topic's table, and the refusal of other changes.
 *
 * Rows come one at a time, which is enough: produce_record does the batching.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "batch/headers_json.h"
#include "meta/tables.h"
#include "table/topic_table.h"
#include "table/wrapper.h"
#include "write/produce.h"

typedef struct TableInsert
{
	const Topic *topic;
	uint64		 found_at; /* catalog_changes then; the statement may resize the topic */
} TableInsert;

static void
begin_insert(ModifyTableState *modify, ResultRelInfo *target)
{
	TableInsert *insert = palloc(sizeof(TableInsert));

	insert->found_at = catalog_changes;
	insert->topic = topic_of_table(target->ri_RelationDesc);
	target->ri_FdwState = insert;
}

static void
begin_modify(ModifyTableState *modify, ResultRelInfo *target, List *items, int subplan, int eflags)
{
	begin_insert(modify, target);
}

static inline Bytes
column_bytes(TupleTableSlot *row, RecordColumn column, Oid type)
{
	return row->tts_isnull[column] ? NULL_BYTES : bytes_from_datum(row->tts_values[column], type);
}

static int
produce_row(const Topic *topic, TupleTableSlot *row, Record *record)
{
	int partition = ANY_PARTITION;

	if (!row->tts_isnull[COLUMN_OFFSET])
		ereport(ERROR, (errcode(ERRCODE_GENERATED_ALWAYS),
						errmsg("cannot insert into column \"offset\" of topic \"%s\"", topic->name),
						errdetail("A record gets its offset when its transaction commits."),
						errhint("List the columns, as in (key, value), and leave this one out.")));
	if (!row->tts_isnull[COLUMN_PARTITION])
	{
		partition = DatumGetInt32(row->tts_values[COLUMN_PARTITION]);
		topic_check_partition(topic, partition, topic->layout.partitions);
	}
	record->key = column_bytes(row, COLUMN_KEY, topic->key_type);
	record->value = column_bytes(row, COLUMN_VALUE, topic->value_type);
	if (!row->tts_isnull[COLUMN_HEADERS])
		record->headers = headers_from_jsonb(DatumGetJsonbP(row->tts_values[COLUMN_HEADERS]));
	record->timestamp = record_timestamp(row->tts_isnull[COLUMN_TS]
											 ? GetCurrentTimestamp()
											 : DatumGetTimestampTz(row->tts_values[COLUMN_TS]));
	return produce_record(topic, record, topic->key_type, topic->value_type, partition);
}

/* The row as it will be read, as far as that is known before the commit. */
static TupleTableSlot *
stored_row(TupleTableSlot *result, TupleTableSlot *row, const Topic *topic, int partition,
		   const Record *record)
{
	ExecClearTuple(result);
	memcpy(result->tts_values, row->tts_values, sizeof(Datum) * RECORD_COLUMNS);
	memcpy(result->tts_isnull, row->tts_isnull, sizeof(bool) * RECORD_COLUMNS);
	result->tts_values[COLUMN_PARTITION] = Int32GetDatum(partition);
	result->tts_isnull[COLUMN_PARTITION] = false;
	result->tts_isnull[COLUMN_HEADERS] = record->headers.len <= 0;
	result->tts_values[COLUMN_TS] = TimestampTzGetDatum(timestamp_from_millis(record->timestamp));
	result->tts_isnull[COLUMN_TS] = topic->config.append_time != 0;
	return ExecStoreVirtualTuple(result);
}

static TupleTableSlot *
insert_row(EState *estate, ResultRelInfo *target, TupleTableSlot *row, TupleTableSlot *plan_row)
{
	TableInsert	 *insert = target->ri_FdwState;
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	Record		  record = {0};
	int			  partition;

	if (unlikely(insert->found_at != catalog_changes))
	{
		insert->found_at = catalog_changes;
		insert->topic = topic_of_table(target->ri_RelationDesc);
	}
	slot_getallattrs(row);
	partition = produce_row(insert->topic, row, &record);
	MemoryContextSwitchTo(caller);

	if (target->ri_projectReturning == NULL && target->ri_WithCheckOptions == NIL)
		return row;
	return stored_row(ExecGetReturningSlot(estate, target), row, insert->topic, partition, &record);
}

static void
refuse_change(Relation table, const char *action, const char *hint)
{
	ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("cannot %s topic \"%s\"", action, topic_of_table(table)->name),
					errdetail("Records can only be added."), errhint("%s", hint)));
}

/* The planner calls this for UPDATE and DELETE.  The executor would refuse with no hint. */
static void
refuse_update_or_delete(PlannerInfo *root, Index index, RangeTblEntry *entry, Relation table)
{
	if (root->parse->commandType == CMD_DELETE)
		refuse_change(table, "delete from",
					  "Remove old records with topics.delete_records() or a retention. On a "
					  "compacted topic, insert the key with a null value.");
	refuse_change(table, "update", "Insert a new record with the same key.");
}

static void
refuse_truncate(List *tables, DropBehavior behavior, bool restart_sequences)
{
	refuse_change(linitial(tables), "truncate",
				  "Remove each partition's records with topics.delete_records().");
}

void
add_write_routines(FdwRoutine *routine)
{
	routine->BeginForeignModify = begin_modify;
	routine->BeginForeignInsert = begin_insert;
	routine->ExecForeignInsert = insert_row;
	routine->AddForeignUpdateTargets = refuse_update_or_delete;
	routine->ExecForeignTruncate = refuse_truncate;
}
