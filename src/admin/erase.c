/*
 * erase.c
 *	  topics.erase(): making a key's records unreadable.
 *
 * It lists their offsets, which the reader then leaves out, until maintenance has
 * rewritten their segments.  Only offsets that are given out for good can be
 * listed.  So the records of other open transactions count as later ones.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/heap.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/relcache.h"
#include "utils/snapmgr.h"

#include "admin/erase.h"
#include "batch/headers.h"
#include "cluster/call.h"
#include "group/dead_letter.h"
#include "group/forget_erased.h"
#include "group/redriven_store.h"
#include "maintenance/staged.h"
#include "meta/tables.h"
#include "pipeline/scheduled_store.h"
#include "read/stored_search.h"
#include "store/maintenance_request.h"
#include "util/args.h"
#include "write/buffer.h"
#include "write/flush.h"
#include "write/validate.h"

typedef struct Erasure
{
	Bytes		 key;
	const Topic *topic;
	int64		 found;
	int64		 found_in_own; /* less those in a copy of another node's partition */

	/* In a dead-letter topic: the erasure in the topic that the letters must have come from. */
	const struct Erasure *origin;
	ErasedList			  erased;
	ErasedList			  erased_in_origin;
	List				 *groups; /* its own, which may have redriven a letter */
	bool				  is_buffered;
} Erasure;

static void erase_in_topic(Erasure *erasure);

static int64
number_in_header(const Record *letter, const char *name)
{
	Bytes digits = headers_find(letter->headers, name);

	return digits.len > 0 ? strtoi64(pnstrdup(digits.data, digits.len), NULL, 10) : -1;
}

/*
 * A dead-letter topic may serve many topics.  A letter that has failed again names
 * only the last, so it goes if the letter that it is a copy of does.
 */
static bool
is_target(Erasure *erasure, const Record *record)
{
	const Erasure *origin = erasure->origin;

	if (origin == NULL)
		return bytes_equal(record->key, erasure->key);
	if (!dead_letter_has_key(record, erasure->key) || !dead_letter_is_from(record, origin->topic))
		return false;
	return origin->origin == NULL ||
		   is_erased(&erasure->erased_in_origin,
					 (int) number_in_header(record, "dead_letter.partition"),
					 number_in_header(record, "dead_letter.offset"));
}

static void
note_if_buffered(const BufferedRecord *buffered, void *context)
{
	Erasure *erasure = context;

	erasure->is_buffered |= dead_letter_has_key(&buffered->record, erasure->key);
}

/* What this transaction has produced is among the records so far, and needs its offsets now. */
static void
write_own_records(Erasure *erasure)
{
	if (!list_member_int(buffer_topic_ids(), erasure->topic->id))
		return;
	buffer_visit(erasure->topic->id, note_if_buffered, NULL, erasure);
	if (erasure->is_buffered)
		buffer_flush(erasure->topic->id, 0);
}

static void
list_if_target(int partition, const Record *record, void *context)
{
	Erasure	 *erasure = context;
	ListCell *cell;

	if (!is_target(erasure, record) || is_erased(&erasure->erased, partition, record->offset))
		return;
	erased_add(erasure->topic->id, partition, record->offset, erasure->topic->layout.erasures + 1);
	erasure->found++;
	erasure->found_in_own += layout_owns(&erasure->topic->layout, partition);

	/* Such a copy has lost the headers that say where its letter came from. */
	foreach (cell, erasure->groups)
		redriven_remove(lfirst(cell), partition, ANY_LANE, record->offset, record->offset + 1);
}

static void
list_records(Erasure *erasure)
{
	Snapshot snapshot = register_latest_snapshot();
	Reader	*reader = reader_open(erasure->topic, snapshot);

	erasure->erased = erased_list(erasure->topic->id, snapshot);
	if (erasure->origin != NULL)
		erasure->erased_in_origin = erased_list(erasure->origin->topic->id, snapshot);

	/* A dead letter may carry its key in a header, so all of those are looked at. */
	stored_search(reader, erasure->origin == NULL ? erasure->key : NULL_BYTES, list_if_target,
				  erasure);
	reader_close(reader);
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();
}

/* They have samples of keys and values.  Our lock on the table keeps ANALYZE out. */
static void
remove_statistics(const Topic *topic)
{
	Relation  table = table_open(topic->relid, NoLock);
	ListCell *cell;

	RemoveStatistics(topic->relid, 0);
	foreach (cell, RelationGetStatExtList(table))
		RemoveStatisticsDataById(lfirst_oid(cell), false);
	table_close(table, NoLock);
}

void
note_erasure(const Topic *topic)
{
	remove_statistics(topic);
	if (topic_is_distributed(topic))
		staged_abandon_all(topic->id);
	catalog_execute("UPDATE topics_data.topic SET erasures = $2,"
					" erasing_since = coalesce(erasing_since, clock_timestamp()) WHERE id = $1",
					INT4_ARG(topic->id), INT8_ARG(topic->layout.erasures + 1));
	topic_changed(topic);
	maintenance_at_commit(topic->id, topic->relid);
}

static List *
dead_letter_topic_ids(const Topic *topic)
{
	return catalog_query_ids(
		"SELECT DISTINCT t.id FROM topics_data.consumer_group g"
		" JOIN topics_data.topic t ON t.name = g.config ->> 'dead_letter_topic'"
		" WHERE g.topic_id = $1 ORDER BY t.id",
		SQL_ARGS(INT4_ARG(topic->id)));
}

/* Other nodes take no part in a local topic's erasure, nor know which letters we have erased. */
static void
check_letters_are_in_reach(const Erasure *origin, const Topic *dead_letters)
{
	if (topic_is_distributed(dead_letters) &&
		(!topic_is_distributed(origin->topic) || dead_letter_topic_ids(dead_letters) != NIL))
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg(
				 "cannot follow the dead letters of topic \"%s\" through distributed topic \"%s\"",
				 origin->topic->name, dead_letters->name),
			 errhint(
				 "Distribute both topics, and give the groups of the second no dead-letter topic.")));
}

/* The caller needs no privilege there, as only letters of its own topic go. */
static void
erase_dead_letters(const Erasure *origin)
{
	ListCell *cell;

	foreach (cell, dead_letter_topic_ids(origin->topic))
	{
		Erasure erasure = {
			.key = origin->key, .topic = topic_find_by_id(lfirst_int(cell)), .origin = origin};

		if (erasure.topic != NULL)
			erasure.topic = topic_lock(erasure.topic, ShareUpdateExclusiveLock, true);
		if (erasure.topic == NULL)
			continue;
		check_letters_are_in_reach(origin, erasure.topic);
		erase_in_topic(&erasure);
	}
}

static void
erase_in_topic(Erasure *erasure)
{
	check_stack_depth();

	/* Whoever is copying records elsewhere ends first, so that we find the copies. */
	dead_letter_exclude_senders(erasure->topic);
	if (erasure->origin == NULL)
	{
		redriven_erase(erasure->topic, erasure->key);
		scheduled_erase(erasure->topic, erasure->key);
	}
	else
	{
		object_lock(LOCK_REDRIVE, erasure->topic->id, 0, ExclusiveLock, true);
		erasure->groups = group_list(erasure->topic);
	}
	write_own_records(erasure);
	list_records(erasure);

	/* With no record left here, a mirror, a rolled-back row or a sample may still have the key. */
	if (erasure->found == 0 && erasure->origin != NULL)
		return;
	note_erasure(erasure->topic);
	groups_forget_erased(erasure->topic);
	erase_dead_letters(erasure);
}

/*
 * A node may send a dead letter to one that has already had its turn.  After the
 * first round no node can send any, so a second finds them all.
 */
static Datum
erase_on_all_nodes(Erasure *erasure, FunctionCallInfo fcinfo)
{
	const char *total = "SELECT sum(result)::bigint AS result FROM parts";
	int64		found;

	write_own_records(erasure);
	found = DatumGetInt64(call_all_nodes(erasure->topic, fcinfo, CALL_WRITES, total));
	if (dead_letter_topic_ids(erasure->topic) != NIL)
		found += DatumGetInt64(call_all_nodes(erasure->topic, fcinfo, CALL_WRITES, total));
	PG_RETURN_INT64(found);
}

PG_FUNCTION_INFO_V1(topics_erase);
Datum
topics_erase(PG_FUNCTION_ARGS)
{
	Oid		key_type = get_fn_expr_argtype(fcinfo->flinfo, 1) == BYTEAOID ? BYTEAOID : TEXTOID;
	Erasure erasure = {0};

	prevent_if_read_only("topics.erase()");
	erasure.key = bytes_from_datum(required_arg(fcinfo, 1, "key"), key_type);
	erasure.topic = topic_open_arg(fcinfo, 0, TOPIC_ADMIN);
	if (call_spans_nodes(erasure.topic))
		return erase_on_all_nodes(&erasure, fcinfo);
	erase_in_topic(&erasure);
	PG_RETURN_INT64(erasure.found_in_own);
}
