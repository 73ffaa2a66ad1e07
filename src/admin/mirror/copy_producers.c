/*
 * copy_producers.c
 *	  Copying the sequences of named producers and of Kafka's idempotent ones.
 */
#include "postgres.h"

#include "admin/mirror/step.h"
#include "store/maintenance_request.h"

static void
take_producers(Jsonb *fields, Bytes unused, void *context)
{
	const MirrorStep *step = context;

	if (fields == NULL || catalog_execute("SELECT WHERE topics_data.import_producers($1, $2)",
										  INT4_ARG(step->topic->id), JSONB_ARG(fields)) == 0)
		bad_field("producers");
	maintenance_note_version();
}

void
producers_copy(const MirrorStep *step, int64 since)
{
	source_ask(&step->source, "producers", FIELDS("'since', $1", INT8_ARG(since)), take_producers,
			   (void *) step);
}
