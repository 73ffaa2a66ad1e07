/*
 * copy_waiting.c
 *	  Copying the records that wait outside the log: scheduled ones and redriven ones.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"

#include "admin/mirror/copy_waiting.h"
#include "batch/headers.h"
#include "group/redrive.h"
#include "group/redriven_store.h"
#include "pipeline/scheduled_hold.h"
#include "pipeline/scheduled_store.h"
#include "store/maintenance_request.h"
#include "write/record_check.h"

void
scheduled_check_unused(const MirrorStep *step, bool is_first_step)
{
	if (is_first_step
			? catalog_execute("SELECT FROM topics_data.scheduled WHERE topic_id = $1 LIMIT 1",
							  INT4_ARG(step->topic->id)) > 0
			: !hold_exists(step->topic))
		refuse_target(step, "Records have been scheduled or unscheduled here.");
}

void
scheduled_clear(const MirrorStep *step)
{
	catalog_execute("DELETE FROM topics_data.scheduled WHERE topic_id = $1",
					INT4_ARG(step->topic->id));

	/* An erasure takes redriven records and moves no position, so the groups must come again too. */
	catalog_execute("UPDATE topics_data.mirror_group SET source_digest = '' WHERE group_id IN"
					" (SELECT id FROM topics_data.consumer_group WHERE topic_id = $1)",
					INT4_ARG(step->topic->id));
}

static void
take_scheduled(Jsonb *fields, Bytes unused, void *context)
{
	const MirrorStep *step = context;

	if (fields == NULL || catalog_execute("SELECT WHERE topics_data.import_scheduled($1, $2)",
										  INT4_ARG(step->topic->id), JSONB_ARG(fields)) == 0)
		bad_field("scheduled");
	maintenance_note_version();
}

/* The source delivers in one transaction, so a complete step finds a record here or in the log. */
void
scheduled_copy(const MirrorStep *step)
{
	if (step_is_complete(step))
	{
		source_ask(
			&step->source, "scheduled",
			FIELDS("'digests', topics_data.scheduled_digests($1)", INT4_ARG(step->topic->id)),
			take_scheduled, (void *) step);
		scheduled_were_loaded(step->topic);
	}
	hold_set(step->topic, step->source.server, step->end_offsets);
}

typedef struct RedrivenCopy
{
	const Topic			*topic;
	const ConsumerGroup *group;
	bool				*has_records; /* by partition */
} RedrivenCopy;

static Bytes
bytes_field(Jsonb *fields, const char *name)
{
	char *string = field_optional_string(fields, name);

	return string == NULL ? NULL_BYTES
						  : bytes_from_bytea(DirectFunctionCall1(byteain, CStringGetDatum(string)));
}

static void
take_redriven(Jsonb *fields, Bytes unused, void *context)
{
	RedrivenCopy *copy = context;
	char		 *dead_letters = field_optional_string(fields, "dead_letter_topic");
	Record		  record;
	int			  partition;

	if (dead_letters != NULL)
	{
		int count;

		field_numbers(fields, "next_offsets", &count);
		catalog_execute(
			"INSERT INTO topics_data.redrive_position VALUES ($1, $2, $3)",
			INT4_ARG(copy->group->id), TEXT_ARG(dead_letters),
			INT8S_ARG(field_offsets(fields, "next_offsets"), Min(count, MAX_PARTITIONS)));
		return;
	}

	partition = (int) field_number(fields, "partition", 0, copy->topic->layout.width - 1);
	record =
		(Record){field_number(fields, "record_offset", 0, MAX_MIRRORED_OFFSET),
				 field_number(fields, "ts", PG_INT64_MIN, PG_INT64_MAX), bytes_field(fields, "key"),
				 bytes_field(fields, "value"), bytes_field(fields, "headers")};
	record.headers.len = Max(record.headers.len, 0);
	if (headers_check(record.headers) != NULL ||
		record_content_bytes(&record) > MAX_BATCH_RAW_BYTES)
		bad_field("headers");
	redriven_add(copy->group, partition, &record);
	copy->has_records[partition] = true;
}

void
redriven_copy(const MirrorStep *step, const ConsumerGroup *group)
{
	int			   width = step->topic->layout.width;
	RedrivenCopy   copy = {step->topic, group, palloc0(sizeof(bool) * width)};
	PositionStore *store;

	source_ask(&step->source, "redriven", FIELDS("'group', $1", TEXT_ARG(group->name)),
			   take_redriven, &copy);
	store = positions_open(step->topic, group, true);
	for (int partition = 0; partition < width; partition++)
	{
		if (copy.has_records[partition])
			redrive_restart_lanes(store, partition);
	}
	positions_close(store);
	CommandCounterIncrement();
}
