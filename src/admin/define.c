/*
 * define.c
 *	  Making a topic for a new table on our foreign server, from its options.
 *
 * This is how a schema's dump brings its topics; see meta/definition.h.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "admin/admin.h"
#include "admin/define.h"
#include "group/filter.h"
#include "group/group_config.h"
#include "group/lane_limit.h"
#include "maintenance/sealed_tablespace.h"
#include "meta/definition.h"
#include "meta/tables.h"
#include "read/record_values.h"
#include "util/args.h"

static void bad_definition(Relation table, const char *problem) __attribute__((noreturn));

static void
bad_definition(Relation table, const char *problem)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("foreign table \"%s\" does not define a topic", RelationGetRelationName(table)),
			 errdetail_internal("%s", problem), errhint("Call topics.create_topic() instead.")));
}

static Jsonb *
object_option(Relation table, const DefElem *option)
{
	Jsonb *value =
		DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(strVal(option->arg))));

	if (!JB_ROOT_IS_OBJECT(value))
		bad_definition(table, psprintf("Option \"%s\" is not a JSON object.", option->defname));
	return value;
}

/* Dead letters are written with the owner's privileges, which the caller must not gain. */
static bool
may_give_group(const char *name, const GroupConfig *given, Oid owner)
{
	const Topic *destination;

	if (given->dead_letter_topic == NULL || has_privs_of_role(GetUserId(), owner))
		return true;
	destination = topic_find(given->dead_letter_topic);
	if (destination != NULL && topic_allows(destination, GetUserId(), TOPIC_WRITE))
		return true;
	ereport(WARNING,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg("group \"%s\" was not given to role \"%s\"", name, given->owner),
			 errdetail(
				 "Its dead-letter topic \"%s\" does not exist yet, or you may not insert into it.",
				 given->dead_letter_topic),
			 errhint("Set its \"owner\" later, with topics.configure_group().")));
	return false;
}

static void
suspend_subscription(ConsumerGroup *group, const char *owner)
{
	group_set(group, "suspended", "owner");
	ereport(
		WARNING,
		(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
		 errmsg("the subscription of group \"%s\" is suspended", group->name),
		 errdetail("Role \"%s\" does not exist, or you may not run a handler as that role.", owner),
		 errhint("Call topics.subscribe() as the role that is to run it.")));
}

/*
 * Other topics, roles and grants may come later in the dump, or never.  So the
 * dead-letter topic need not exist, and the topic's owner stands in for a missing one.
 */
static void
define_group(Relation table, const Topic *topic, const char *name, Jsonb *settings)
{
	ConsumerGroup *group = group_new(topic, name);
	GroupConfig	   given;
	Oid			   owner;

	if (name[0] == '\0' || strlen(name) > MAX_NAME_BYTES)
		bad_definition(table, "A group's name is empty or too long.");
	settings = options_merge(defined_group_options, NULL, settings);
	options_parse(defined_group_options, settings, &given);
	owner = given.owner != NULL ? get_role_oid(given.owner, true) : InvalidOid;
	if (OidIsValid(owner) && may_give_group(name, &given, owner))
		group->owner = owner;
	if (given.filter != NULL)
		filter_check(given.filter);
	group->stored_config = options_merge(group_options, settings, NULL);
	group->config = given;
	group->declared = true;

	/* Nobody gets to run code as another role, nor does a stand-in run what that role chose. */
	if (given.handler != NULL && given.owner != NULL &&
		(group->owner != owner || !may_run_as(owner)))
		suspend_subscription(group, given.owner);

	/* A dump turns this setting off, and may have a larger group that 0.1.0 made. */
	if (check_function_bodies)
		lane_limit_check(group, topic->layout.width);
	group_insert(group);
}

static void
define_groups(Relation table, const Topic *topic, Jsonb *groups)
{
	JsonbIterator *iterator = JsonbIteratorInit(&groups->root);
	JsonbValue	   item;

	JsonbIteratorNext(&iterator, &item, true);
	while (JsonbIteratorNext(&iterator, &item, true) == WJB_KEY)
	{
		char *name = pnstrdup(item.val.string.val, item.val.string.len);

		JsonbIteratorNext(&iterator, &item, true);
		define_group(table, topic, name, JsonbValueToJsonb(&item));
	}
}

static const char *
column_type_name(Relation table, RecordColumn column)
{
	return topic_type_name(TupleDescAttr(RelationGetDescr(table), column)->atttypid,
						   column == COLUMN_KEY);
}

void
define_topic(Relation table)
{
	List		   *options = GetForeignTable(RelationGetRelid(table))->options;
	TopicDefinition topic = {.name = RelationGetRelationName(table),
							 .relation = RelationGetRelationName(table),
							 .partitions = 1,
							 .key_type = column_type_name(table, COLUMN_KEY),
							 .value_type = column_type_name(table, COLUMN_VALUE)};
	Jsonb		   *groups = NULL;
	ListCell	   *cell;
	int32			id;

	/*
	 * A dump of 0.1.0 has no options.  It loads the catalog itself, which takes a superuser.
	 * Like any dump, it turns that setting off.
	 */
	if (options == NIL && superuser() && !check_function_bodies)
		return;
	if (options == NIL)
		bad_definition(table, "It has no option \"partitions\".");

	foreach (cell, options)
	{
		DefElem *option = lfirst(cell);

		if (strcmp(option->defname, "topic") == 0)
			topic.name = defGetString(option);
		else if (strcmp(option->defname, "partitions") == 0)
			topic.partitions = pg_strtoint32(defGetString(option));
		else if (strcmp(option->defname, "config") == 0)
			topic.config = object_option(table, option);
		else if (strcmp(option->defname, "groups") == 0)
			groups = object_option(table, option);
		else
			bad_definition(table, psprintf("Option \"%s\" is unknown.", option->defname));
	}
	check_topic_name(topic.name);
	check_partition_count(topic.partitions);
	if (!topic_table_name_fits(topic.relation, topic.name))
		bad_definition(table, psprintf("It is not named after topic \"%s\".", topic.name));
	topic.config = options_merge(topic_options, NULL, topic.config);
	sealed_tablespace_check(topic.config, RelationGetRelid(table), WARNING);

	/* The row of a topic whose table was dropped behind our back would now seem to be ours. */
	topic_delete_remains(topic.name, topic.relation);
	topic_reserve_name(topic.name, false);

	/* The groups go first, so that the options are never rewritten without them. */
	id = topic_next_id();
	if (groups != NULL)
		define_groups(table, &(Topic){.id = id, .layout.width = topic.partitions}, groups);
	topic_insert(id, &topic);
}

/*
 * A restore makes the table as one role and then gives it to its owner.  The groups
 * whose definition names no owner that exists go with it, if they are still unused.
 * Outside a restore a subscription stays, or its handler would gain the new owner's rights.
 */
void
definition_owner_changed(const Topic *topic)
{
	catalog_execute(
		"UPDATE topics_data.consumer_group g SET owner = c.relowner"
		" FROM pg_class c JOIN pg_foreign_table f ON f.ftrelid = c.oid, pg_options_to_table(f.ftoptions) o"
		" WHERE c.oid = $2 AND g.topic_id = $1 AND g.declared AND o.option_name = 'groups'"
		" AND NOT EXISTS (SELECT FROM pg_roles WHERE rolname = CASE o.option_name"
		"  WHEN 'groups' THEN o.option_value::jsonb -> g.name ->> 'owner' END)"
		" AND NOT (g.config ? 'handler' AND $3)"
		" AND NOT EXISTS (SELECT FROM topics_data.cursor WHERE group_id = g.id)"
		" AND NOT EXISTS (SELECT FROM topics_data.roster WHERE group_id = g.id)",
		INT4_ARG(topic->id), OID_ARG(topic->relid), BOOL_ARG(check_function_bodies));
	definition_store(topic->id);
}
