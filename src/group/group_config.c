/*
 * group_config.c
 *	  Checking the settings that a user gives for a group.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/varlena.h"

#include "group/dead_letter.h"
#include "group/filter.h"
#include "group/group_config.h"

/* The exact name comes first.  Failing that it is read as SQL would, which regrole prints. */
static Oid
find_role(const char *name)
{
	Oid	  role = get_role_oid(name, true);
	List *identifiers;

	if (!OidIsValid(role) && SplitIdentifierString(pstrdup(name), '.', &identifiers) &&
		list_length(identifiers) == 1)
		role = get_role_oid(linitial(identifiers), true);
	if (!OidIsValid(role))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("role \"%s\" does not exist", name),
				 errhint("Create the role, or leave out the setting \"owner\".")));
	return role;
}

static void
change_owner(const Topic *topic, ConsumerGroup *group, const char *name)
{
	Oid role = find_role(name);

	if (!has_privs_of_role(GetUserId(), role) && !topic_allows(topic, GetUserId(), TOPIC_ADMIN))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied to give group \"%s\" to role \"%s\"", group->name, name),
				 errhint("It takes the topic's owner, or a member of that role.")));
	if (!topic_allows(topic, role, TOPIC_READ))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("role \"%s\" cannot read topic \"%s\"", name, topic->name),
						errhint("First grant it SELECT on the topic's table.")));
	group->owner = role;
}

bool
may_run_as(Oid role)
{
	return member_can_set_role(GetUserId(), role);
}

void
group_check_may_run_as_owner(const ConsumerGroup *group)
{
	if (!may_run_as(group->owner))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied to run a handler as role \"%s\"",
						GetUserNameFromId(group->owner, false)),
				 errdetail("The handler of group \"%s\" runs as the group's owner.", group->name),
				 errhint("It takes a role that can SET ROLE to that one.")));
}

Jsonb *
group_config_with(Jsonb *config, const char *name, const char *value)
{
	JsonbParseState *state = NULL;
	JsonbValue		 key = {.type = jbvString, .val.string = {(int) strlen(name), pstrdup(name)}};
	JsonbValue		 item = {.type = jbvNull};

	if (value != NULL)
		item = (JsonbValue){.type = jbvString, .val.string = {(int) strlen(value), pstrdup(value)}};
	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	pushJsonbValue(&state, WJB_KEY, &key);
	pushJsonbValue(&state, WJB_VALUE, &item);
	return options_merge(group_options, config,
						 JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL)));
}

void
group_set(ConsumerGroup *group, const char *name, const char *value)
{
	group->stored_config = group_config_with(group->stored_config, name, value);
	options_parse(group_options, group->stored_config, &group->config);
}

static bool
is_same_string(const char *a, const char *b)
{
	return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

void
group_change_config(const Topic *topic, ConsumerGroup *group, Jsonb *changes)
{
	ConsumerGroup before = *group;
	Jsonb		 *merged;

	/* The first merge only refuses the settings that a user may not give. */
	options_merge(options_of_group(group), NULL, changes);
	merged = options_merge(defined_group_options, group->stored_config, changes);
	options_parse(defined_group_options, merged, &group->config);
	group->stored_config = options_merge(group_options, merged, NULL);
	if (group->config.owner != NULL)
		change_owner(topic, group, group->config.owner);
	if (group->owner != before.owner && group->config.handler != NULL &&
		group->config.suspended == SUSPENDED_NO)
		group_check_may_run_as_owner(group);

	if (!is_same_string(group->config.filter, before.config.filter))
	{
		group->filter = NULL;
		if (group->config.filter != NULL)
		{
			filter_check(group->config.filter);
			group->filter = filter_create(group->config.filter);
		}

		/* Backends remember how far the old filter rejected every record. */
		group->generation++;
	}

	/*
	 * Dead letters are written with the owner's privileges.  Someone who could
	 * choose both the owner and the destination could write as any role.
	 */
	dead_letter_check(topic, group);
	if (group->config.dead_letter_topic != NULL &&
		(group->owner != before.owner ||
		 !is_same_string(group->config.dead_letter_topic, before.config.dead_letter_topic)))
		topic_get(group->config.dead_letter_topic, GetUserId(), TOPIC_WRITE);
}
