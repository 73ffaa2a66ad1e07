/*
 * capture_options.h
 *	  What a capture publishes, as its config says and as its row trigger's arguments keep it.
 *
 * The arguments are the topic and the key's columns.  If any option is set, an
 * empty string follows, which no column is named, and then "name=value" for each.
 */
#ifndef TOPICS_CAPTURE_OPTIONS_H
#define TOPICS_CAPTURE_OPTIONS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"
#include "utils/relcache.h"
#include "utils/reltrigger.h"

/*
 * The lists hold String nodes.  A capture with exclusions lists its published
 * columns too.  So a column that is renamed without our knowledge is left out,
 * and never published by mistake.
 */
typedef struct CaptureOptions
{
	char *topic;
	List *keys;
	bool  all_columns;
	List *columns; /* unless all_columns */
	List *excluded;
	bool  old;
	bool  unchanged;
	bool  snapshot; /* not kept, or a restore would publish the rows again */
} CaptureOptions;

/* Takes a name as it is spelt, else as SQL would read it without quotes. */
extern String *capture_column_name(Relation table, const char *name, const char *argument);

extern CaptureOptions capture_options_from_config(Relation table, char *topic, List *keys,
												  Jsonb *config);
extern CaptureOptions capture_options_of(const Trigger *trigger);
extern List			 *capture_arguments(const CaptureOptions *options);

/* The indexes of the table's columns that are not published. */
extern Bitmapset *capture_withheld_columns(const CaptureOptions *options, TupleDesc desc);

#endif
