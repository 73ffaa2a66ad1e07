/*
 * capture_options.c
 *	  What a capture publishes, as its config says and as its row trigger's arguments keep it.
 */
#include "postgres.h"

#include "nodes/value.h"
#include "parser/parse_relation.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/rel.h"

#include "meta/options.h"
#include "table/capture_options.h"
#include "table/row_json.h"

/* The view topics_data.capture reads these too. */
#define NO_OLD		 "old=false"
#define NO_UNCHANGED "unchanged=false"
#define SOME_COLUMNS "all_columns=false"
#define COLUMN		 "column="
#define EXCLUDED	 "exclude="

typedef struct Config
{
	char *list; /* the lists are read apart, and named here for the sake of error messages */
	int64 old;
	int64 unchanged;
	int64 snapshot;
} Config;

static const Option config_options[] = {
	{"columns", OPTION_STRING, offsetof(Config, list)},
	{"exclude", OPTION_STRING, offsetof(Config, list)},
	{"old", OPTION_BOOL, offsetof(Config, old), "true"},
	{"unchanged", OPTION_BOOL, offsetof(Config, unchanged), "true"},
	{"snapshot", OPTION_BOOL, offsetof(Config, snapshot), "false"},
	{NULL},
};

String *
capture_column_name(Relation table, const char *name, const char *argument)
{
	int column = attnameAttNum(table, name, false);

	if (column <= 0)
		column = attnameAttNum(table, asc_tolower(name, strlen(name)), false);
	if (column <= 0 || !column_is_stored(TupleDescAttr(RelationGetDescr(table), column - 1)))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
						errmsg("table \"%s\" has no stored column \"%s\"",
							   RelationGetRelationName(table), name),
						errhint("Give one column in each element of %s.", argument)));
	return makeString(pstrdup(NameStr(*attnumAttName(table, column))));
}

static void
refuse_list(const char *setting)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("setting \"%s\" must be a list of column names", setting),
					errhint("Write it as '{\"%s\": [\"a\", \"b\"]}'.", setting)));
}

/* Removes the setting from *config.  Returns false if it was not given. */
static bool
take_columns(Relation table, Jsonb **config, const char *setting, List **names)
{
	JsonbValue *list;

	if (*config == NULL || !JB_ROOT_IS_OBJECT(*config))
		return false;
	list = getKeyJsonValueFromContainer(&(*config)->root, setting, (int) strlen(setting), NULL);
	if (list == NULL || list->type == jbvNull)
		return false;
	if (list->type != jbvBinary || !JsonContainerIsArray(list->val.binary.data))
		refuse_list(setting);
	for (uint32 i = 0; i < JsonContainerSize(list->val.binary.data); i++)
	{
		JsonbValue *item = getIthJsonbValueFromContainer(list->val.binary.data, i);

		if (item->type != jbvString)
			refuse_list(setting);
		*names = list_append_unique(
			*names, capture_column_name(table, pnstrdup(item->val.string.val, item->val.string.len),
										setting));
	}
	*config = DatumGetJsonbP(
		DirectFunctionCall2(jsonb_delete, JsonbPGetDatum(*config), CStringGetTextDatum(setting)));
	return true;
}

/* In the table's order. */
static void
list_published(CaptureOptions *options, Relation table)
{
	TupleDesc desc = RelationGetDescr(table);
	List	 *published = NIL;

	for (int i = 0; i < desc->natts && !options->all_columns; i++)
	{
		String *name = makeString(pstrdup(NameStr(TupleDescAttr(desc, i)->attname)));

		if (column_is_stored(TupleDescAttr(desc, i)) && !list_member(options->excluded, name) &&
			(options->excluded != NIL || list_member(options->columns, name)))
			published = lappend(published, name);
	}
	options->columns = published;
}

CaptureOptions
capture_options_from_config(Relation table, char *topic, List *keys, Jsonb *config)
{
	CaptureOptions options = {topic, keys};
	bool		   lists = take_columns(table, &config, "columns", &options.columns);
	bool		   excludes = take_columns(table, &config, "exclude", &options.excluded);
	List		  *excluded_keys = list_intersection(keys, options.excluded);
	Config		   flags;

	options_parse(config_options, options_merge(config_options, NULL, config), &flags);
	if (lists && excludes)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("settings \"columns\" and \"exclude\" cannot be used together"),
				 errhint("\"columns\" already leaves out every column that it does not name.")));
	if (lists && options.columns == NIL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("setting \"columns\" must not be empty"),
						errhint("Leave it out to publish every column.")));
	if (excluded_keys != NIL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("cannot exclude column \"%s\", which is part of each record's key",
							   strVal(linitial(excluded_keys))),
						errhint("Name other columns in key_columns.")));

	options.all_columns = !lists && options.excluded == NIL;
	options.old = flags.old;
	options.unchanged = flags.unchanged;
	options.snapshot = flags.snapshot;
	list_published(&options, table);
	return options;
}

static List *
add_if_prefixed(List *names, const char *argument, const char *prefix)
{
	if (strncmp(argument, prefix, strlen(prefix)) != 0)
		return names;
	return lappend(names, makeString(pstrdup(argument + strlen(prefix))));
}

CaptureOptions
capture_options_of(const Trigger *trigger)
{
	CaptureOptions options = {pstrdup(trigger->tgargs[0]), .all_columns = true, .old = true,
							  .unchanged = true};
	int			   i = 1;

	/* The first is a key's whatever it is, so that a trigger made by hand has one. */
	do
		options.keys = lappend(options.keys, makeString(pstrdup(trigger->tgargs[i])));
	while (++i < trigger->tgnargs && trigger->tgargs[i][0] != '\0');

	for (; i < trigger->tgnargs; i++)
	{
		const char *argument = trigger->tgargs[i];

		options.old &= strcmp(argument, NO_OLD) != 0;
		options.unchanged &= strcmp(argument, NO_UNCHANGED) != 0;
		options.all_columns &= strcmp(argument, SOME_COLUMNS) != 0;
		options.columns = add_if_prefixed(options.columns, argument, COLUMN);
		options.excluded = add_if_prefixed(options.excluded, argument, EXCLUDED);
	}
	return options;
}

static List *
add_names(List *arguments, const char *prefix, List *names)
{
	ListCell *cell;

	foreach (cell, names)
		arguments = lappend(arguments, makeString(psprintf("%s%s", prefix, strVal(lfirst(cell)))));
	return arguments;
}

List *
capture_arguments(const CaptureOptions *options)
{
	List *arguments = lcons(makeString(options->topic), list_copy(options->keys));
	List *settings = NIL;

	if (!options->old)
		settings = lappend(settings, makeString(NO_OLD));
	if (!options->unchanged)
		settings = lappend(settings, makeString(NO_UNCHANGED));
	if (!options->all_columns)
		settings = lappend(settings, makeString(SOME_COLUMNS));
	settings =
		add_names(add_names(settings, COLUMN, options->columns), EXCLUDED, options->excluded);
	return settings == NIL ? arguments : list_concat(lappend(arguments, makeString("")), settings);
}

Bitmapset *
capture_withheld_columns(const CaptureOptions *options, TupleDesc desc)
{
	Bitmapset *withheld = NULL;
	int		   count = list_length(options->columns);
	int		   next = 0;

	/* The list is in the captured table's order, so the search nearly always ends at once. */
	for (int i = 0; i < desc->natts && !options->all_columns; i++)
	{
		int tried = 0;

		while (tried < count && strcmp(NameStr(TupleDescAttr(desc, i)->attname),
									   strVal(list_nth(options->columns, next++ % count))) != 0)
			tried++;
		if (tried == count)
			withheld = bms_add_member(withheld, i);
	}
	return withheld;
}
