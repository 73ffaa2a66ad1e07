/*
 * dead_letter.c
 *	  Copying a record that a group gives up on to another topic.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "batch/headers.h"
#include "group/dead_letter.h"
#include "group/redriven_store.h"
#include "meta/placement.h"
#include "meta/tables.h"
#include "read/reader.h"
#include "write/produce.h"

/* The group's owner chose the topic, so it is that role's privilege that counts. */
static Topic *
find_destination(const ConsumerGroup *group)
{
	Topic *destination = topic_find(group->config.dead_letter_topic);

	if (destination == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("dead-letter topic \"%s\" of group \"%s\" does not exist",
							   group->config.dead_letter_topic, group->name),
						errhint("Create it, or name another with topics.configure_group().")));
	topic_check_access(destination, group->owner, TOPIC_WRITE);
	return destination;
}

static Topic *
lock_destination(const ConsumerGroup *group, LOCKMODE mode)
{
	Topic *locked = NULL;

	while (locked == NULL)
		locked = topic_lock(find_destination(group), mode, true);
	return locked;
}

/* The lock makes a concurrent drop wait, and then see this group. */
void
dead_letter_check(const Topic *topic, const ConsumerGroup *group)
{
	Topic *destination;

	if (group->config.dead_letter_topic == NULL)
		return;
	destination = lock_destination(group, AccessShareLock);
	if (destination->id == topic->id)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("topic \"%s\" cannot be its own dead-letter topic", topic->name),
						errhint("Create another topic for dead letters.")));
	if (topic_is_distributed(topic) && !topic_is_distributed(destination))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("dead-letter topic \"%s\" of distributed topic \"%s\" is on one node only",
						destination->name, topic->name),
				 errhint("First call topics.distribute_topic() for the dead-letter topic.")));
	if (!type_holds(destination->key_type, topic->key_type) ||
		!type_holds(destination->value_type, topic->value_type))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("dead-letter topic \"%s\" cannot hold every record of topic \"%s\"",
						destination->name, topic->name),
				 errhint("Give it the key type %s and the value type %s.",
						 format_type_be(topic->key_type), format_type_be(topic->value_type))));
}

/* The join with pg_class leaves out a group whose own topic goes in the same command. */
void
dead_letter_check_unused(const Topic *topic)
{
	List	 *ids = catalog_query_ids("SELECT g.id FROM topics_data.consumer_group g"
										  " JOIN topics_data.topic t ON t.id = g.topic_id"
										  " JOIN pg_class c ON c.relname = t.relation::name"
										  "  AND c.relnamespace = to_regnamespace('" TOPIC_SCHEMA "')"
										  " WHERE g.config ->> 'dead_letter_topic' = $1 ORDER BY g.id",
									  SQL_ARGS(TEXT_ARG(topic->name)));
	ListCell *cell;

	foreach (cell, ids)
	{
		ConsumerGroup *group = group_find_by_id(lfirst_int(cell));
		Topic		  *source = group != NULL ? topic_find_by_id(group->topic_id) : NULL;

		if (source != NULL)
			ereport(
				ERROR,
				(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				 errmsg("cannot drop topic \"%s\" because it is a dead-letter topic", topic->name),
				 errdetail("Group \"%s\" of topic \"%s\" sends its dead letters there.",
						   group->name, source->name),
				 errhint("Change that group's dead_letter_topic with topics.configure_group(), "
						 "or drop the group first.")));
	}
}

bool
dead_letter_is_possible(const ConsumerGroup *group, const LanePosition *position, char **error)
{
	const char *name = group->config.dead_letter_topic;
	Topic	   *destination = topic_find(name);

	if (destination != NULL && topic_allows(destination, group->owner, TOPIC_WRITE))
		return true;

	if (destination == NULL)
		*error = psprintf("dead-letter topic \"%s\" does not exist", name);
	else
		*error = psprintf("the group's owner may not insert into dead-letter topic \"%s\"", name);
	ereport(
		WARNING,
		(errcode(destination == NULL ? ERRCODE_UNDEFINED_OBJECT : ERRCODE_INSUFFICIENT_PRIVILEGE),
		 errmsg("group \"%s\" cannot give up on a record: %s", group->name, *error),
		 errdetail("The record stays in lane %d of partition %d.", position->lane,
				   real_partition(position->partition)),
		 errhint("Put that right, or name another topic with topics.configure_group().")));
	return false;
}

bool
dead_letter_try_lock(const ConsumerGroup *group)
{
	Topic *destination = topic_find(group->config.dead_letter_topic);

	return object_lock(LOCK_ERASURE, group->topic_id, 0, ShareLock, false) &&
		   (destination == NULL || topic_lock(destination, RowExclusiveLock, false) != NULL);
}

static Bytes
string_bytes(const char *string)
{
	return string != NULL ? (Bytes){string, (int32) strlen(string)} : NULL_BYTES;
}

/* An SQL_ASCII database has strings that are not UTF-8, and a header can hold those as they are. */
static Bytes
header_value(const char *string)
{
	if (string == NULL || GetDatabaseEncoding() == PG_SQL_ASCII)
		return string_bytes(string);
	return bytes_from_string(string, (int) strlen(string));
}

static bool
has_name_of_any(const Header *header, const Header *others, int count)
{
	for (int i = 0; i < count; i++)
	{
		if (bytes_equal(header->name, others[i].name))
			return true;
	}
	return false;
}

/* Adds headers in place of any that have their names, as when a dead letter fails again. */
static Bytes
replace_headers(Bytes encoded, const Header *added, int nadded)
{
	HeaderReader reader;
	Header		 header;
	Header		*headers;
	int			 count = 0;

	header_reader_open(&reader, encoded);
	headers = palloc_extended(sizeof(Header) * ((Size) reader.remaining + nadded), MCXT_ALLOC_HUGE);
	while (header_reader_next(&reader, &header))
	{
		if (!has_name_of_any(&header, added, nadded))
			headers[count++] = header;
	}
	memcpy(headers + count, added, sizeof(Header) * nadded);
	return headers_encode(headers, count + nadded);
}

static bool
fits_type(Bytes field, Oid known, Oid wanted)
{
	return type_holds(wanted, known) || check_type(field, wanted) == NULL;
}

static void
move_to_header(Record *letter, Bytes *field, const char *name, const char *substitute)
{
	letter->headers = headers_append(letter->headers, name, *field);
	*field = string_bytes(substitute);
}

/*
 * Either topic may have changed since dead_letter_check, and a refusal would
 * block the lane.  So what the destination cannot take travels in a header.
 */
static void
make_acceptable(Record *letter, const Topic *source, int partition, const Topic *destination)
{
	if (!fits_type(letter->key, source->key_type, destination->key_type) ||
		(bytes_is_null(letter->key) && (destination->config.cleanup & CLEANUP_COMPACT)))
		move_to_header(letter, &letter->key, "dead_letter.key",
					   psprintf("%s/%d/" INT64_FORMAT, source->name, partition, letter->offset));

	/* This substitute is of every type, and unlike a null value it is no tombstone. */
	if (!fits_type(letter->value, source->value_type, destination->value_type))
		move_to_header(letter, &letter->value, "dead_letter.value", "null");
}

void
dead_letter_exclude_senders(const Topic *topic)
{
	object_lock(LOCK_ERASURE, topic->id, 0, ExclusiveLock, true);
}

bool
dead_letter_is_from(const Record *letter, const Topic *topic)
{
	return bytes_equal(headers_find(letter->headers, "dead_letter.topic"),
					   header_value(topic->name));
}

bool
dead_letter_has_key(const Record *letter, Bytes key)
{
	return bytes_equal(letter->key, key) ||
		   bytes_equal(headers_find(letter->headers, "dead_letter.key"), key);
}

/* With the lock, an erasure has either committed, or will wait for us and find our letter. */
static bool
lock_unless_erased(const Topic *topic, const ConsumerGroup *group, const LanePosition *position,
				   int64 offset)
{
	int		 partition = real_partition(position->partition);
	Snapshot snapshot;
	Reader	*reader;
	Record	 record;
	bool	 found;

	object_lock(LOCK_ERASURE, topic->id, 0, ShareLock, true);
	if (topic_latest(topic)->layout.erasures == 0)
		return true;
	if (partition != position->partition)
		return redriven_find(group, partition, position->lane, offset, &record) &&
			   record.offset == offset;
	snapshot = register_latest_snapshot();
	reader = reader_open(topic, snapshot);
	reader_resume(reader, partition, offset, offset + 1);
	found = reader_next(reader, &record);
	reader_close(reader);
	UnregisterSnapshot(snapshot);
	return found;
}

void
dead_letter_send(const Topic *topic, const ConsumerGroup *group, LanePosition *position,
				 const Record *record, int attempts, const char *reason)
{
	int	   partition = real_partition(position->partition);
	Header origin[] = {
		{string_bytes("dead_letter.topic"), header_value(topic->name)},
		{string_bytes("dead_letter.partition"), string_bytes(psprintf("%d", partition))},
		{string_bytes("dead_letter.offset"), string_bytes(psprintf(INT64_FORMAT, record->offset))},
		{string_bytes("dead_letter.group"), header_value(group->name)},
		{string_bytes("dead_letter.attempts"), string_bytes(psprintf("%d", attempts))},
		{string_bytes("dead_letter.reason"), header_value(reason)}};
	Record letter = *record;
	Topic  destination = *lock_destination(group, RowExclusiveLock);

	if (!lock_unless_erased(topic, group, position, record->offset))
		return;

	/* The largest record with our headers added is far below this, so none is refused. */
	destination.config.max_record_bytes = MAX_BATCH_RAW_BYTES - 1024;

	letter.headers = replace_headers(letter.headers, origin, lengthof(origin));
	make_acceptable(&letter, topic, partition, &destination);
	produce_record(&destination, &letter, destination.key_type, destination.value_type,
				   ANY_PARTITION);
	position->dead_letters++;
}

/* A letter's headers, from which ours are taken off in the reverse order of their adding. */
typedef struct LetterHeaders
{
	Header *items;
	int		count;
} LetterHeaders;

static bool
take_header(LetterHeaders *headers, const char *name, Bytes *value)
{
	if (headers->count == 0 ||
		!bytes_equal(headers->items[headers->count - 1].name, string_bytes(name)))
		return false;
	*value = headers->items[--headers->count].value;
	return true;
}

/* Returns -1 unless the header is a number below the limit. */
static int64
take_number(LetterHeaders *headers, const char *name, int64 limit)
{
	Bytes digits;
	int64 number = 0;

	if (!take_header(headers, name, &digits) || digits.len < 1 || digits.len > 18)
		return -1;
	for (int i = 0; i < digits.len; i++)
	{
		if (!isdigit((unsigned char) digits.data[i]))
			return -1;
		number = number * 10 + (digits.data[i] - '0');
	}
	return number < limit ? number : -1;
}

static bool
take_name(LetterHeaders *headers, const char *name, const char *wanted)
{
	Bytes value;

	return take_header(headers, name, &value) && bytes_equal(value, header_value(wanted));
}

bool
dead_letter_unpack(const Topic *topic, const ConsumerGroup *group, const Record *letter,
				   int *partition, Record *record)
{
	HeaderReader  reader;
	LetterHeaders headers = {0};
	Bytes		  unused;

	header_reader_open(&reader, letter->headers);
	headers.items =
		palloc_extended(sizeof(Header) * ((Size) reader.remaining + 1), MCXT_ALLOC_HUGE);
	while (header_reader_next(&reader, &headers.items[headers.count]))
		headers.count++;

	*record = *letter;
	take_header(&headers, "dead_letter.value", &record->value);
	take_header(&headers, "dead_letter.key", &record->key);
	if (!take_header(&headers, "dead_letter.reason", &unused) ||
		!take_header(&headers, "dead_letter.attempts", &unused) ||
		!take_name(&headers, "dead_letter.group", group->name) ||
		(record->offset = take_number(&headers, "dead_letter.offset", PG_INT64_MAX)) < 0 ||
		(*partition = (int) take_number(&headers, "dead_letter.partition", topic->layout.width)) <
			0 ||
		!take_name(&headers, "dead_letter.topic", topic->name))
		return false;
	record->headers = headers_encode(headers.items, headers.count);
	return true;
}

static void
add_count(HeapTuple row, TupleDesc desc, void *total)
{
	bool isnull;

	*(int64 *) total += DatumGetInt64(heap_getattr(row, 1, desc, &isnull));
}

/* Each lane counts its own, so that lanes never wait for each other. */
int64
dead_letter_count(PositionStore *store, const Topic *topic)
{
	const ConsumerGroup *group = store->group;
	int64				 total = 0;

	for (int slot = 0; slot < topic->layout.width * group->lanes; slot++)
	{
		LanePosition position;

		position_read(store, slot / group->lanes, slot % group->lanes, &position);
		if (layout_owns(&topic->layout, slot / group->lanes))
			total += position.dead_letters;
	}

	/* A change to fewer lanes leaves positions behind, and a redrive adds some.  Both start a generation. */
	if (group->generation > 0)
		catalog_query(
			"SELECT max(dead_letters) FROM topics_data.cursor"
			" WHERE group_id = $1 AND (lane >= $2 OR partition >= $3) AND dead_letters > 0"
			" GROUP BY partition, lane",
			SQL_ARGS(INT4_ARG(group->id), INT4_ARG(group->lanes), INT4_ARG(MAX_PARTITIONS)),
			add_count, &total);
	return total;
}
