/*
 * dead_letter.c
 *	  Copying a record that a group gives up on to another topic.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "batch/headers.h"
#include "group/dead_letter.h"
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

void
dead_letter_check(const Topic *topic, const ConsumerGroup *group)
{
	Topic *destination;

	if (group->config.dead_letter_topic == NULL)
		return;
	destination = find_destination(group);
	if (destination->id == topic->id)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("topic \"%s\" cannot be its own dead-letter topic", topic->name),
						errhint("Create another topic for dead letters.")));
	if (!type_holds(destination->key_type, topic->key_type) ||
		!type_holds(destination->value_type, topic->value_type))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("dead-letter topic \"%s\" cannot hold every record of topic \"%s\"",
						destination->name, topic->name),
				 errhint("Give it the key type %s and the value type %s.",
						 format_type_be(topic->key_type), format_type_be(topic->value_type))));
}

static void
add_header(Record *letter, const char *name, const char *value)
{
	letter->headers =
		headers_append(letter->headers, name,
					   value != NULL ? bytes_from_text(CStringGetTextDatum(value)) : NULL_BYTES);
}

void
dead_letter_send(const Topic *topic, const ConsumerGroup *group, int partition,
				 const Record *record, int attempts, const char *reason)
{
	Record letter = *record;
	Topic *locked = NULL;
	Topic  destination;

	while (locked == NULL)
		locked = topic_lock(find_destination(group), RowExclusiveLock, true);

	/* A size limit must not leave the lane stuck. */
	destination = *locked;
	destination.config.max_record_bytes = MAX_BATCH_RAW_BYTES - 1024;

	add_header(&letter, "dead_letter.topic", topic->name);
	add_header(&letter, "dead_letter.partition", psprintf("%d", partition));
	add_header(&letter, "dead_letter.offset", psprintf(INT64_FORMAT, record->offset));
	add_header(&letter, "dead_letter.group", group->name);
	add_header(&letter, "dead_letter.attempts", psprintf("%d", attempts));
	add_header(&letter, "dead_letter.reason", reason);
	produce_record(&destination, &letter, topic->key_type, topic->value_type, ANY_PARTITION);
}
