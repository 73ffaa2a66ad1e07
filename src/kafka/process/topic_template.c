/*
 * topic_template.c
 *	  pg_topics.kafka_auto_create_config: what the topics that Kafka clients make start with.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "kafka/process/topic_template.h"
#include "meta/topic.h"

static char *template_text;

static const char *const key_types[] = {"bytea", "text", NULL};
static const char *const value_types[] = {"bytea", "text", "json", "jsonb", NULL};

static const Option type_options[] = {{"key_type", OPTION_CHOICE, .choices = key_types},
									  {"value_type", OPTION_CHOICE, .choices = value_types},
									  {NULL}};

/* The two types, and then a topic's settings. */
static const Option *
template_options(void)
{
	int		types = lengthof(type_options) - 1;
	int		settings = 0;
	Option *options;

	while (topic_options[settings].name != NULL)
		settings++;
	options = palloc((types + settings + 1) * sizeof(Option));
	memcpy(options, type_options, types * sizeof(Option));
	memcpy(options + types, topic_options, (settings + 1) * sizeof(Option));
	return options;
}

static TopicTemplate
parse_template(const char *text)
{
	Datum  given = DirectFunctionCall1(jsonb_in, CStringGetDatum(text[0] != '\0' ? text : "{}"));
	Jsonb *checked = options_merge(template_options(), NULL, DatumGetJsonbP(given));
	const char *key_type = options_stored_text(checked, "key_type");
	const char *value_type = options_stored_text(checked, "value_type");

	return (TopicTemplate){key_type != NULL ? key_type : "bytea",
						   value_type != NULL ? value_type : "bytea",
						   options_merge(topic_options, checked, NULL)};
}

TopicTemplate
topic_template(void)
{
	return parse_template(template_text);
}

/* The postmaster runs this too, and has no transactions.  Parsing holds nothing but memory. */
static bool
check_template(char **value, void **extra, GucSource source)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_topics template", ALLOCSET_SMALL_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	uint32		  holdoff = InterruptHoldoffCount;
	volatile bool valid = true;

	/* A cancel must not pass for a fault of the value. */
	HOLD_INTERRUPTS();
	PG_TRY();
	{
		parse_template(*value);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		GUC_check_errdetail("%s%s%s", error->message, error->detail != NULL ? ": " : "",
							error->detail != NULL ? error->detail : "");
		if (error->hint != NULL)
			GUC_check_errhint("%s", error->hint);
		valid = false;
	}
	PG_END_TRY();

	/* An error sets the count to 0. */
	InterruptHoldoffCount = holdoff;
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	return valid;
}

void
topic_template_define_setting(void)
{
	DefineCustomStringVariable("pg_topics.kafka_auto_create_config",
							   "Types and settings of the topics that Kafka clients create.",
							   "A JSON object with key_type, value_type and any topic settings.",
							   &template_text, "{}", PGC_SIGHUP, 0, check_template, NULL, NULL);
}
