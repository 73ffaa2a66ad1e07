/*
 * redrive_call.c
 *	  Giving a group's dead letters back to it.
 *
 * They are copied to a table that only the group's lanes read, so they need
 * neither the source's records nor a place in its log.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "cluster/request.h"
#include "group/dead_letter.h"
#include "group/lane_scan.h"
#include "group/redrive.h"
#include "group/redriven_store.h"
#include "meta/placement.h"
#include "table/cluster_scan.h"
#include "table/scan_pages.h"
#include "util/args.h"
#include "write/validate.h"

/* Records for other nodes are sent once they take this much memory. */
#define MAX_UNSENT_BYTES (4 * 1024 * 1024)

typedef struct Redrive
{
	const Topic	  *topic;
	ConsumerGroup *group;
	ClusterScan	  *letters;
	int64		  *next_offsets; /* in the dead-letter topic */
	bool		  *has_new;		 /* by partition of the group's topic */
	int			   count;
	int			   limit;
	int64		   unfit;
	MemoryContext  scratch;
	MemoryContext  context;
	StringInfo	  *unsent; /* by partition of the group's topic */
	int64		   unsent_bytes;
} Redrive;

static void
take_offset(HeapTuple row, TupleDesc desc, void *context)
{
	Datum values[2];
	bool  nulls[2];

	heap_deform_tuple(row, desc, values, nulls);
	((int64 *) context)[DatumGetInt64(values[1]) - 1] = DatumGetInt64(values[0]);
}

/* The coordinator keeps a distributed topic's position, so that all nodes go by one. */
static bool
is_kept_elsewhere(const Topic *topic)
{
	return topic_is_distributed(topic) && topic->layout.local_node != COORDINATOR_NODE;
}

/*
 * These run here or on the coordinator, with the names of the topic, the group and its
 * dead-letter topic in $1.  In a function they would see only the transaction's snapshot.
 */
#define GROUP_ID \
	"(SELECT g.id FROM topics_data.topic t JOIN topics_data.consumer_group g ON g.topic_id = t.id" \
	" WHERE t.name = $1[1] AND g.name = $1[2])"
#define POSITION_ROW \
	"FROM topics_data.redrive_position WHERE group_id = " GROUP_ID " AND dead_letter_topic = $1[3]"
#define SELECT_POSITION "SELECT next_offsets::text " POSITION_ROW
#define DELETE_POSITION "DELETE " POSITION_ROW
#define INSERT_POSITION \
	"INSERT INTO topics_data.redrive_position VALUES (" GROUP_ID ", $1[3], $1[4]::bigint[])"

static SqlArg
position_arguments(const Redrive *redrive, const char *offsets)
{
	Datum texts[] = {CStringGetTextDatum(redrive->topic->name),
					 CStringGetTextDatum(redrive->group->name),
					 CStringGetTextDatum(redrive->group->config.dead_letter_topic),
					 CStringGetTextDatum(offsets)};

	return (SqlArg){TEXTARRAYOID, PointerGetDatum(construct_array(texts, lengthof(texts), TEXTOID,
																  -1, false, TYPALIGN_INT))};
}

static void
run_where_kept(const Redrive *redrive, const char *command, SqlArg arguments)
{
	if (is_kept_elsewhere(redrive->topic))
		catalog_execute("SELECT topics_data.on_node($1, $2, $3, '')", INT4_ARG(COORDINATOR_NODE),
						TEXT_ARG(command), arguments);
	else
		catalog_execute(command, arguments);
}

static int64 *
load_position(const Redrive *redrive)
{
	int64 *offsets = palloc0(sizeof(int64) * MAX_PARTITIONS);
	SqlArg arguments = position_arguments(redrive, "");

	if (!is_kept_elsewhere(redrive->topic))
	{
		catalog_query("SELECT * FROM unnest(((" SELECT_POSITION
					  ")::bigint[])[:$2]) WITH ORDINALITY",
					  SQL_ARGS(arguments, INT4_ARG(MAX_PARTITIONS)), take_offset, offsets);
		return offsets;
	}

	/* The group's lock there makes calls on different nodes take turns. */
	run_where_kept(redrive, "SELECT topics_data.take_letters($1[1], $1[2], 0, $2)", arguments);
	catalog_query("SELECT o.* FROM topics_data.ask_node($1, $2, $3) a,"
				  " unnest((a::bigint[])[:$4]) WITH ORDINALITY o",
				  SQL_ARGS(INT4_ARG(COORDINATOR_NODE), TEXT_ARG(SELECT_POSITION), arguments,
						   INT4_ARG(MAX_PARTITIONS)),
				  take_offset, offsets);
	return offsets;
}

static void
save_position(const Redrive *redrive, int width)
{
	SqlArg arguments = position_arguments(
		redrive, OidOutputFunctionCall(F_ARRAY_OUT, int64_array(redrive->next_offsets, width)));

	run_where_kept(redrive, DELETE_POSITION, arguments);
	run_where_kept(redrive, INSERT_POSITION, arguments);
}

static void
send_to_owners(Redrive *redrive)
{
	for (int partition = 0; partition < redrive->topic->layout.width; partition++)
	{
		StringInfo records = redrive->unsent[partition];

		if (records == NULL)
			continue;
		catalog_execute(
			"SELECT topics_data.on_node($1,"
			" 'SELECT topics_data.take_letters($1[1], $1[2], $1[3]::int, $2)',"
			" ARRAY[$2, $3, $4::text], $5)",
			INT4_ARG(redrive->topic->layout.owners[partition]), TEXT_ARG(redrive->topic->name),
			TEXT_ARG(redrive->group->name), INT4_ARG(partition),
			((SqlArg){BYTEAOID,
					  PointerGetDatum(bytes_to_bytea((Bytes){records->data, records->len}))}));
		pfree(records->data);
		pfree(records);
		redrive->unsent[partition] = NULL;
	}
	redrive->unsent_bytes = 0;
}

static void
keep_for_owner(Redrive *redrive, int partition, const Record *record)
{
	MemoryContext caller = MemoryContextSwitchTo(redrive->context);

	if (redrive->unsent[partition] == NULL)
		redrive->unsent[partition] = makeStringInfo();
	MemoryContextSwitchTo(caller);
	redrive->unsent_bytes -= redrive->unsent[partition]->len;
	page_add_record(redrive->unsent[partition], record, ALL_COLUMNS);
	redrive->unsent_bytes += redrive->unsent[partition]->len;
	redrive->count++;
	if (redrive->unsent_bytes >= MAX_UNSENT_BYTES)
		send_to_owners(redrive);
}

/* The topic's types may have become stricter since, and anyone who can produce can write a letter. */
static void
take_letter(Redrive *redrive, const Record *letter)
{
	const Topic *topic = redrive->topic;
	Record		 record;
	int			 partition;

	if (!dead_letter_unpack(topic, redrive->group, letter, &partition, &record))
		return;
	if (check_type(record.key, topic->key_type) != NULL ||
		check_type(record.value, topic->value_type) != NULL)
		redrive->unfit++;
	else if (!layout_owns(&topic->layout, partition))
		keep_for_owner(redrive, partition, &record);
	else if (redriven_add(redrive->group, partition, &record))
	{
		redrive->has_new[partition] = true;
		redrive->count++;
	}
}

static void
read_letters(Redrive *redrive, const Topic *dead_letters, int partition, int64 end)
{
	Selection selection;
	Record	  letter;

	if (redrive->next_offsets[partition] >= end || redrive->count == redrive->limit)
		return;
	selection_init(&selection, dead_letters);
	selection.partitions = (IntSet){.min = partition, .max = partition};
	selection.offsets = (IntSet){.min = redrive->next_offsets[partition], .max = end - 1};
	cluster_scan_start(redrive->letters, &selection);
	while (redrive->count < redrive->limit && cluster_scan_next(redrive->letters, &letter))
	{
		MemoryContext caller = MemoryContextSwitchTo(redrive->scratch);

		CHECK_FOR_INTERRUPTS();
		take_letter(redrive, &letter);
		redrive->next_offsets[partition] = letter.offset + 1;
		MemoryContextSwitchTo(caller);
		MemoryContextReset(redrive->scratch);
	}
}

/* It goes by epochs, so that a call with a limit takes each key's oldest letters. */
static void
copy_letters(Redrive *redrive, const Topic *dead_letters)
{
	Snapshot	  snapshot = register_latest_snapshot();
	int64		 *before = load_position(redrive);
	PrunedScan	 *pruned = pruned_scan_open(dead_letters, snapshot);
	const Layout *layout = pruned->reader->layout;

	redrive->letters = cluster_scan_open(pruned, ALL_COLUMNS);
	redrive->next_offsets =
		memcpy(palloc(sizeof(int64) * layout->width), before, sizeof(int64) * layout->width);
	for (int epoch = 0; epoch <= layout->nresizes; epoch++)
	{
		for (int p = 0; p < layout->width; p++)
			read_letters(redrive, dead_letters, p,
						 epoch < layout->nresizes ? layout->resizes[epoch].end_offsets[p]
												  : END_OF_LOG);
	}
	send_to_owners(redrive);
	if (memcmp(before, redrive->next_offsets, sizeof(int64) * layout->width) != 0)
		save_position(redrive, layout->width);
	cluster_scan_close(redrive->letters);
	pruned_scan_close(pruned);
	UnregisterSnapshot(snapshot);
}

static void
wake_lanes(const Redrive *redrive)
{
	PositionStore *store;

	redrive->group->generation++;
	group_update(redrive->group);
	store = positions_open(redrive->topic, redrive->group, true);
	for (int partition = 0; partition < redrive->topic->layout.width; partition++)
	{
		if (redrive->has_new[partition])
			redrive_restart_lanes(store, partition);
	}
	positions_close(store);
	wakeup_at_end(redrive->topic->id);
}

static void
begin_redrive(Redrive *redrive, const Topic *topic, const char *group)
{
	/* An erasure would not see our copies, so we take turns with it. */
	object_lock(LOCK_REDRIVE, topic->id, 0, ShareLock, true);
	redrive->group = group_open(topic, group, ExclusiveLock);
	redrive->topic = topic_latest(topic);
	member_list_refuse_external(redrive->topic, redrive->group, member_list_read(redrive->group));
	redrive->has_new = palloc0(sizeof(bool) * redrive->topic->layout.width);
}

/* With no records, it only takes the locks. */
PG_FUNCTION_INFO_V1(topics_take_letters);
Datum
topics_take_letters(PG_FUNCTION_ARGS)
{
	int		partition = PG_GETARG_INT32(2);
	Bytes	records = bytes_from_bytea(PG_GETARG_DATUM(3));
	Redrive redrive = {0};

	begin_redrive(&redrive, request_topic(fcinfo, TOPIC_READ),
				  TextDatumGetCString(PG_GETARG_DATUM(1)));
	if (records.len == 0)
		PG_RETURN_VOID();
	topic_check_partition(redrive.topic, partition, redrive.topic->layout.width);
	topic_check_owner(redrive.topic, partition);
	while (records.len > 0)
	{
		Record record;

		page_take_record(&records, &record);
		redrive.has_new[partition] |= redriven_add(redrive.group, partition, &record);
	}
	wake_lanes(&redrive);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(topics_redrive);
Datum
topics_redrive(PG_FUNCTION_ARGS)
{
	char   *name = name_arg(fcinfo, 1, "group_name");
	Redrive redrive = {.limit = PG_ARGISNULL(2) ? PG_INT32_MAX : max_records_arg(fcinfo, 2)};
	Topic  *topic;

	prevent_if_read_only("topics.redrive()");
	topic = topic_open_arg(fcinfo, 0, TOPIC_READ);

	begin_redrive(&redrive, topic, name);
	if (redrive.group->config.dead_letter_topic == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("group \"%s\" of topic \"%s\" has no dead-letter topic", name, topic->name),
				 errhint("Set its dead_letter_topic with topics.configure_group().")));

	redrive.unsent = palloc0(sizeof(StringInfo) * redrive.topic->layout.width);
	redrive.context = CurrentMemoryContext;
	redrive.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics letter", ALLOCSET_DEFAULT_SIZES);
	copy_letters(&redrive, topic_open(redrive.group->config.dead_letter_topic, TOPIC_READ));
	MemoryContextDelete(redrive.scratch);
	if (redrive.count > 0)
		wake_lanes(&redrive);
	if (redrive.unfit > 0)
		ereport(WARNING,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("passed over dead letters that are not of the types of topic \"%s\"",
						topic->name),
				 errdetail("Their number is " INT64_FORMAT ". They stay in topic \"%s\".",
						   redrive.unfit, redrive.group->config.dead_letter_topic),
				 errhint("Read them there, and produce them in a form that fits.")));
	PG_RETURN_INT32(redrive.count);
}
