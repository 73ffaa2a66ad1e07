/*
 * options.h
 *	  The JSON configuration of topics and groups, driven by a table.
 */
#ifndef TOPICS_OPTIONS_H
#define TOPICS_OPTIONS_H

#include "utils/jsonb.h"

/* A string goes to a char * field, everything else to an int64. */
typedef enum OptionType
{
	OPTION_INT,
	OPTION_BOOL,
	OPTION_BYTES,
	OPTION_DURATION, /* in microseconds */
	OPTION_CHOICE,	 /* the index of one choice */
	OPTION_FLAGS,	 /* a bit for each of several choices, or "none" */
	OPTION_STRING,
	OPTION_OBJECT /* of strings; it has no field */
} OptionType;

/* What a number without a default is, until it is set. */
#define OPTION_UNSET (-1)

/* As a field: the setting is read only with options_stored_text. */
#define OPTION_NO_FIELD SIZE_MAX

/* A table of these ends with a null name. */
typedef struct Option
{
	const char		  *name;
	OptionType		   type;
	size_t			   field;
	const char		  *default_value;
	const char		  *min; /* written as a user would; NULL for 0 */
	const char		  *max; /* NULL for no limit */
	const char *const *choices;
} Option;

/* Checks "changes" and lays them over "stored".  A JSON null removes one. */
extern Jsonb *options_merge(const Option *options, Jsonb *stored, Jsonb *changes);

/* Fills in every field of the struct.  "stored" may be NULL. */
extern void options_parse(const Option *options, Jsonb *stored, void *config);

/* The text of a string, number or boolean in a stored object, or NULL.  That may be NULL too. */
extern char *options_stored_text(Jsonb *stored, const char *name);

/* "stored" with the defaults filled in, for display. */
extern Jsonb *options_with_defaults(const Option *options, Jsonb *stored);

#endif
